"""A whole federation in one process: the services' own apps, on a local Grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cellward.aggregator.app import server_app
from cellward.aggregator.job import Job
from cellward.aggregator.rounds import Rounds
from cellward.arrays import Flags
from cellward.detector.model import Model
from cellward.detector.optimiser import Optimiser
from cellward.edge.app import client_app
from cellward.edge.holdout import benign
from cellward.edge.site import Site
from cellward.federation.audit import AuditLog
from cellward.federation.grid import LocalGrid
from cellward.mpc.embedded import FEDERATION, embedded_federation
from cellward.privacy.balance import Limits
from cellward.privacy.ledger import Ledger
from cellward.studies.dealing import Deal
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import ledger_path
from cellward.telemetry.table import Telemetry


def open_sites(
    telemetry: Telemetry, usable: Flags, deal: Deal, job: Job, folder: Path, device: str = "cpu"
) -> list[Site]:
    """An edge for each part of `deal`, with its ledger in `folder`. `usable` is (rows,)."""
    sites, limits = [], Limits(edges=job.overlap)
    # A window must not join the rows before and after a visit to another edge.
    joined = np.append(True, (np.diff(deal.edge) == 0) | (np.diff(telemetry.subscriber) != 0))
    for edge in range(len(deal.names)):
        mine = deal.edge == edge
        ledger = Ledger(ledger_path(folder, edge), job.budget, limits) if job.private else None
        own = replace(telemetry, attack=None, cell=None, kind=None).take(mine)
        attacks = (~benign(telemetry) & joined)[mine]
        sites.append(Site(own, (usable & joined)[mine], ledger, device=device, attacks=attacks))
    return sites


def embedded_grid(
    sites: Sequence[Site], features: tuple[str, ...]
) -> tuple[LocalGrid, Callable[..., Rounds]]:
    """The sites on a grid, and the rounds that sum their releases through three trustees."""
    contributors, secure_sum = embedded_federation([f"edge-{n + 1}" for n in range(len(sites))])
    apps = [client_app(*edge) for edge in zip(sites, contributors.values(), strict=True)]
    rounds = partial(Rounds, secure_sum=secure_sum, federation=FEDERATION, features=features)
    return LocalGrid(apps), rounds


def federate(
    job: Job,
    sites: Sequence[Site],
    progress: Progress = SILENT,
    calibrated: Callable[[float | None], None] = lambda _: None,
    log: Path | None = None,
) -> Model:
    """Train `job` over `sites`, through three trustees, with the rounds in the audit `log`."""
    latest: list[Optimiser] = []

    def stepped(optimiser: Optimiser) -> None:
        latest[:] = [optimiser]
        progress.stage("Training", optimiser.steps, job.recipe.rounds)

    progress.stage("Training", 0, job.recipe.rounds)
    grid, rounds = embedded_grid(sites, job.features)
    if log is not None:
        log.parent.mkdir(exist_ok=True)
        rounds = partial(rounds, record=AuditLog(log).append)
    grid.serve(server_app(job, rounds, stepped, calibrated))
    return Model(job.features, job.architecture, latest[0].average)


def spent(job: Job, folder: Path) -> float | None:
    """The federation's ε, by the ledger of the edge that spent most."""
    ledgers = [Ledger(ledger_path(folder, edge)) for edge in range(job.edges) if job.private]
    return max((ledger.spent() for ledger in ledgers), default=None)
