"""A threshold for each cell, or other group, so that all have the same rate of false alarms."""

from collections.abc import Callable

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.threshold import Threshold, capped

FEWEST_WINDOWS = 1000
"""Benign ones in a cell. With fewer, a rate of 1% is ten alerts from perhaps one odd row."""
_FEWEST_ALERTS = 10
_MOST_FACTOR = 2.0
"""A cell full of unlabelled attackers must not set its own bar out of their reach."""


def fit_by_cell(
    fit: Callable[[Floats], Threshold],
    scores: Floats,
    cells: tuple[str, ...],
    cell: Indices,
    benign: int | None = None,
) -> Threshold:
    """What `fit` makes of the (windows,) `scores` once each cell's are levelled with the others'.

    `cell` is (windows,) positions in `cells`. The first `benign` windows are benign, or else all.
    """
    one, calm, place = fit(scores), scores[:benign], cell[:benign]
    counts = np.bincount(place, minlength=len(cells))
    factors = {}
    for name, own in zip(cells, np.split(calm[place.argsort()], counts.cumsum()), strict=False):
        if len(own) >= FEWEST_WINDOWS:
            telling = max(one.false_alarm_rate, _FEWEST_ALERTS / len(own))
            if usual := capped(calm, telling):
                factor = capped(own, telling) / usual
                factors[name] = min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR)
    levelled = one.changed(factors=factors).levelled(scores, cells, cell)
    return fit(levelled).changed(factors=factors)
