"""The product's own rounds over bare sites: no ledger, no sealing, and a say in the mean.

No model of an audit is kept or shared, so nothing is charged. The secure sum is exact, so leaving
it out changes no figure.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from cellward.aggregator.app import server_app
from cellward.aggregator.job import Job
from cellward.aggregator.rounds import Rounds
from cellward.arrays import Flags, Floats
from cellward.detector.model import Model
from cellward.detector.optimiser import Optimiser
from cellward.detector.order import Order, TrainOrder, Work
from cellward.edge.site import Site
from cellward.federation.grid import LocalGrid
from cellward.federation.messages import weights_to_bytes
from cellward.studies.dealing import Deal
from cellward.studies.federation import open_sites
from cellward.telemetry.table import Telemetry

Combine = Callable[[Floats, TrainOrder], Floats]
"""From the (edges, size) updates of a round to the (size,) one that the aggregator takes."""


def mean(updates: Floats, work: TrainOrder) -> Floats:
    return np.asarray(updates.mean(0))


def bare_sites(telemetry: Telemetry, usable: Flags, deal: Deal, job: Job) -> list[Site]:
    return open_sites(telemetry, usable, deal, job.changed(private=False), Path())


def lone_site(telemetry: Telemetry, usable: Flags) -> Site:
    return Site(replace(telemetry, attack=None), usable, ledger=None)


def release(site: Site, work: Work, weights: Floats | None = None) -> Floats:
    """(work.size,) what `site` would seal for the trustees."""
    order = Order(federation="audit", round=0, features=site.telemetry.mapping.features, work=work)
    return site.release(order, b"" if weights is None else weights_to_bytes(weights))


def rehearse(job: Job, sites: Sequence[Site], combine: Combine = mean) -> Model:
    latest: list[Optimiser] = []
    rounds = cast(Rounds, _OpenRounds(sites, combine))
    with np.errstate(all="ignore"):  # A poisoned model may overflow.
        LocalGrid([]).serve(server_app(job, lambda _: rounds, latest.append))
    return Model(job.features, job.architecture, latest[-1].average)


@dataclass(frozen=True)
class _OpenRounds:
    sites: Sequence[Site]
    combine: Combine

    def mean(self, work: Work, weights: Floats | None = None) -> Floats:
        if weights is not None:
            weights = np.nan_to_num(weights)  # An edge refuses weights that are not finite.
        released = np.stack([release(site, work, weights) for site in self.sites])
        return self.combine(released, work) if isinstance(work, TrainOrder) else released.mean(0)
