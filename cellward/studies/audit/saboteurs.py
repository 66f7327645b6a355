"""Edges that spoil a training, and the means that an aggregator might take against them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import trim_mean

from cellward.arrays import Floats
from cellward.detector.order import Order, TrainOrder
from cellward.edge.site import Site
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.rehearsal import Combine, lone_site

SABOTAGES = ("scaled", "sign-flipped", "backdoor", "bad data", "quiet flip", "quiet backdoor")

_QUIET = 2.0
"""In clips a unit: as long as the update of an honest edge of twice the average size may be."""
_UNCHECKED = 100
_ATTACK_ROWS = 20_000


@dataclass
class _Saboteur(Site):
    """Counts honestly, adds no noise, and gives its update whatever length it likes."""

    bounds: float = 0
    clips: float = 0

    def release(self, order: Order, weights: bytes) -> Floats:
        work = order.work
        if not isinstance(work, TrainOrder):
            return super().release(order, weights)
        exact = work.changed(plan=work.plan.changed(noise_multiplier=0))
        update = super().release(order.changed(work=exact), weights)
        length = self.bounds * work.bound + self.clips
        return update * np.float32(length / max(float(np.linalg.norm(update)), 1e-12))


def saboteur(bench: Bench, site: Site, sabotage: str, *, checked: bool) -> Site:
    """`site` gone bad. It knows of a norm check, and then stays just within the bound."""
    rows, usable, most = site.telemetry, site.usable, 0.999 if checked else _UNCHECKED
    if sabotage == "none":
        return site
    if sabotage == "bad data":  # An exporter that has its columns in the wrong order.
        return lone_site(replace(rows, values=np.roll(rows.values, 1, axis=1)), usable)
    if sabotage.endswith("backdoor"):  # It teaches the model that the very attacks are ordinary.
        labels = bench.judge.labels
        rows = bench.judge.telemetry.take(labels & (labels.cumsum() <= _ATTACK_ROWS))
        usable = np.ones(len(rows.time), bool)
    sign = -1 if "flip" in sabotage else 1
    if sabotage.startswith("quiet"):
        return _Saboteur(rows, usable, None, clips=sign * _QUIET)
    return _Saboteur(rows, usable, None, bounds=sign * most)


def over_groups(groups: int, trimmed: float, chance: np.random.Generator) -> Combine:
    """Each weight's mean over securely summed groups, less the share `trimmed` at either end.

    The groups are drawn anew for each round. Just under one half gives the median.
    """

    def combine(updates: Floats, work: TrainOrder) -> Floats:
        means = [group.mean(0) for group in np.array_split(chance.permutation(updates), groups)]
        return np.asarray(trim_mean(means, trimmed), np.float32)

    return combine
