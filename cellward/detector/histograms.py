"""A ROC threshold from noisy histograms of scores, for edges that have no labels of their own."""

from collections.abc import Callable

import numpy as np

from cellward.arrays import Doubles, Flags, Floats, Indices

PASSES = 2
_BORDERS = 12
_WIDEST = (0.02, 80.0)
"""Holds the scores of every model that Cellward ships."""


def histograms(
    scores: Floats, attack: Flags, owner: Indices, borders: tuple[float, ...]
) -> Doubles:
    """(2 * bins,) benign bins, then attack bins, of (windows,) scores, between rising `borders`.

    Each owner adds shares that sum to 1, which bounds its L2 norm. One that has attack windows
    adds only those, since attackers are scarce.
    """
    counted = attack | ~np.isin(owner, owner[attack])
    owner, bins = owner[counted], len(borders) + 1
    place = np.searchsorted(borders, scores[counted]) + bins * attack[counted]
    return np.bincount(place, 1 / np.bincount(owner)[owner], 2 * bins).astype(np.float64)


def shared_threshold(ask: Callable[[tuple[float, ...]], Floats], deviation: float) -> float | None:
    """Youden's point, found in a coarse pass and a fine one; None if noise hides the attacks.

    `ask` gives the (2 * bins,) histograms for some borders, with noise of this `deviation`.
    """
    low, high = _WIDEST
    for _ in range(PASSES):
        borders = np.geomspace(low, high, _BORDERS)
        counts = ask(tuple(borders.tolist())).reshape(2, -1)
        # Most bins are empty, and their noise would add up along the curve.
        counts = np.where(counts > 2.5 * deviation + 0.01, counts, 0)
        if counts.sum(axis=1).min() <= 5 * deviation:
            return None
        benign, attack = (counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True))[:, :-1]
        best = np.flatnonzero(benign - attack >= (benign - attack).max() - 1e-6)
        threshold, ratio = float(borders[best[len(best) // 2]]), borders[1] / borders[0]
        low, high = threshold / ratio, threshold * ratio
    return threshold
