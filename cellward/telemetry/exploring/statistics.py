"""How KPIs are distributed, and how they move together."""

from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Indices, signed_exp, signed_log
from cellward.telemetry.table import Telemetry

BINS = 48
RANKED_ROWS = 100_000
_ROWS_AT_ONCE = 50_000


class Distribution(NamedTuple):
    """Of the rows in which a KPI is not zero. Most KPIs are zero most of the time."""

    edges: Doubles
    """(BINS + 1,) evenly spaced in `signed_log`."""
    counts: dict[str, Indices]
    """(BINS,) by class: benign and attack, or all."""
    rows: dict[str, int]
    """By class, zeros included."""

    def zero_share(self, name: str) -> float:
        return 1 - float(self.counts[name].sum()) / self.rows[name]

    def ticks(self) -> Doubles:
        """Round values within the edges, or even steps where those are too few."""
        low, high = signed_exp(self.edges[[0, -1]])
        for digits in ([1], [1, 2, 5]):
            above = np.outer(10.0 ** np.arange(39), digits).ravel()
            round_ = np.concatenate([-above[::-1], [0], above])
            within = round_[(low <= round_) & (round_ <= high)]
            if len(within := within[(np.abs(within) != 1) | (high - low <= 1e4)]) >= 3:
                return np.asarray(within)
        return signed_exp(self.edges[:: BINS // 4])


def distribution(telemetry: Telemetry, feature: int) -> Distribution:
    """Counted over every row."""
    values = np.ascontiguousarray(telemetry.values[:, feature])
    if telemetry.attack is None:
        classes = {"all": values}
    else:
        classes = {"benign": values[~telemetry.attack], "attack": values[telemetry.attack]}
    low, high = signed_log(np.array([values.min(), values.max()], np.float64))
    edges = np.linspace(low, max(high, low + 0.25), BINS + 1)
    inner = signed_exp(edges)[1:-1].astype(np.float32)
    counts, rows = {}, {}
    for name, own in classes.items():
        if len(own):
            ordered = np.sort(own[own != 0])
            counts[name] = np.diff(np.searchsorted(ordered, inner), prepend=0, append=len(ordered))
            rows[name] = len(own)
    return Distribution(edges, counts, rows)


def correlations(telemetry: Telemetry, attack: bool | None = None, ranks: bool = False) -> Doubles:
    """(features, features) over the rows of one class or of both, NaN for a constant KPI.

    Pearson's takes every row. Spearman's, with `ranks`, takes a draw of `RANKED_ROWS`.
    """
    from scipy.stats import rankdata

    values = telemetry.values
    if attack is not None and telemetry.attack is not None:
        values = values[telemetry.attack == attack]
    if ranks:
        drawn = np.random.default_rng(0).choice(len(values), min(len(values), RANKED_ROWS), False)
        values = rankdata(values[drawn], axis=0)
    features = values.shape[1]
    sums, products = np.zeros(features), np.zeros((features, features))
    for start in range(0, len(values), _ROWS_AT_ONCE):
        # Measured from the first row, a constant KPI has no spread at all, whatever its size.
        part = values[start : start + _ROWS_AT_ONCE].astype(np.float64) - values[0]
        sums += np.ones(len(part)) @ part
        products += part.T @ part
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = products - np.outer(sums, sums) / len(values)
        deviation = np.sqrt(np.diag(spread))
        return np.asarray(np.clip(spread / np.outer(deviation, deviation), -1, 1))
