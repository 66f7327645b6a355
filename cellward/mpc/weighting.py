"""Weighted means in which no edge shows its weight. The weight travels as one more value."""

import math

import numpy as np

from cellward.arrays import Doubles, Floats, Ring
from cellward.errors import CellwardError
from cellward.federation.binding import Weighting
from cellward.mpc.encoding import NORM_BITS, encode
from cellward.mpc.refusals import RoundAborted

LIGHTEST = 1 / 256
LEAST_WEIGHT = 2**11
"""In fixed point, a little under what LIGHTEST comes to."""
ROUNDING = 1200
"""The most that rounding lifts an encoded update's norm above its encoded weight."""


def encode_weighted(update: Floats | Doubles, weight: float, bound: float) -> Ring:
    """The values (size + 1,) for `update` (size,) of norm at most `bound`, and its `weight`."""
    if not LIGHTEST <= weight <= 1:
        raise CellwardError(f"A weight must lie between {LIGHTEST} and 1.")
    return encode(weight * np.append(update, bound), bound * math.sqrt(2))


def weighted_mean(total: Ring, bound: float, weighting: Weighting) -> Floats:
    """The mean (size,) from what the trustees released (size + 1,)."""
    signed = total.view(np.int64)
    weight = 2**NORM_BITS if weighting == "secret" else int(signed[-1])
    if weight < LEAST_WEIGHT:
        raise RoundAborted("The total weight is too small: an edge or a trustee is at fault.")
    return (signed[:-1] * (bound / weight)).astype(np.float32)
