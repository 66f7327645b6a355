"""From an edge's update to the values that it shares, and from their sum to a weighted mean.

A private weight travels as one more value. A public one is applied by the edge itself.
"""

import math

import numpy as np

from cellward.arrays import Floats, Ring
from cellward.federation.binding import Summing
from cellward.mpc.encoding import NORM_BITS, decode, encode
from cellward.mpc.refusals import RoundAborted
from cellward.mpc.secure_sum import Opened

LEAST_WEIGHT = 2**11
"""In fixed point, a little under the lightest weight that an edge may have."""
ROUNDING = 1200
"""The most that rounding lifts an encoded update's norm above its encoded weight."""


def weighted(update: Floats, bound: float, summing: Summing, edge: str, own: float = 1.0) -> Ring:
    """What `edge` shares for `update` (size,). `own` is its weight, if that is private."""
    if summing.weighting == "public":
        return encode(update * np.float32(summing.weights.get(edge, 1)), bound)
    return encode(own * np.append(update, bound), bound * math.sqrt(2))


def weighted_mean(opened: Opened, bound: float, summing: Summing) -> Floats:
    """The mean (size,) of the updates in an opened sum."""
    if summing.weighting == "public":
        total = sum(summing.weights.get(edge, 1) for edge in opened.edges)
        return decode(opened.total, bound) / np.float32(total)
    signed = opened.total.view(np.int64)
    weight = 2**NORM_BITS if summing.weighting == "secret" else int(signed[-1])
    if weight < LEAST_WEIGHT:
        raise RoundAborted("The total weight is too small: an edge or a trustee is at fault.")
    return (signed[:-1] * (bound / weight)).astype(np.float32)
