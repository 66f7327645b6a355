"""KPI importance as a private release: what an edge adds up, and what the noisy sum says."""

import math
from itertools import pairwise

import numpy as np

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.explain.expectation import cut
from cellward.detector.explain.shares import shares_of
from cellward.detector.model import Model

_UNITS_AT_ONCE = 1024


def summed_shares(model: Model, values: Floats, ends: Indices, offsets: Indices) -> Doubles:
    """(features,) the sum over units of the KPIs' shares in each one's highest-scoring window.

    Unit u owns `ends[offsets[u]:offsets[u + 1]]` of the (rows, features) real `values`. Whatever
    the model's weights, it adds a vector of L2 norm at most 1 that no other unit affects.
    """
    scores, total = model.score(values, ends), np.zeros(len(model.features))
    highest = ends[[first + int(scores[first:stop].argmax()) for first, stop in pairwise(offsets)]]
    with np.errstate(all="ignore"):
        for start in range(0, len(highest), _UNITS_AT_ONCE):
            windows = cut(
                values, highest[start : start + _UNITS_AT_ONCE], model.architecture.window
            )
            for shares in shares_of(model, windows):
                if np.isfinite(shares.kpis).all():
                    total += shares.kpis / max(float(np.linalg.norm(shares.kpis)), 1)
    return total


def released_shares(mean: Floats, deviation: float) -> tuple[list[float], float]:
    """Shares and their noise, from the edges' (features,) mean with `deviation` on each entry."""
    # A total that the noise could explain must not blow the shares up.
    total = max(float(mean.sum()), 2 * deviation * math.sqrt(len(mean)), 1e-9)
    return (mean.astype(np.float64) / total).tolist(), deviation / total
