"""Fixed point in the 64-bit ring, scaled by the round's public bound on an update's L2 norm."""

import math

import numpy as np

from cellward.arrays import Doubles, Floats, Ring
from cellward.errors import CellwardError
from cellward.federation.binding import MAX_VALUES

NORM_BITS = 20
"""An encoded update has an L2 norm below 2**NORM_BITS, which is what the trustees check."""

# Rounding adds at most sqrt(MAX_VALUES) / 2 = 2**10 to a norm, and _SLACK about a tenth of that.
_STEPS = (1 << NORM_BITS) - (1 << 11)
# An update clipped to the bound in single precision may exceed it by rounding.
_SLACK = 1e-4


def encode(update: Floats | Doubles, bound: float) -> Ring:
    """Round `update` (size,), of L2 norm at most `bound`, to steps of about `bound` / 2**20."""
    if update.ndim != 1 or not 1 <= update.size <= MAX_VALUES:
        raise CellwardError(f"An update must be a vector of 1 to {MAX_VALUES:,} values.")
    steps = np.divide(update, _step(bound), dtype=np.float64)
    if not _norm(steps) <= _STEPS * (1 + _SLACK):  # NaN fails the comparison too.
        raise CellwardError("The update is not finite or exceeds the round's bound on its norm.")
    return np.rint(steps, out=steps).astype(np.int64).view(np.uint64)


def decode(total: Ring, bound: float) -> Floats:
    """The real values (size,) of a sum of updates that were encoded with `bound`."""
    return (total.view(np.int64) * _step(bound)).astype(np.float32)


def could_be_sum(total: Ring, updates: int) -> bool:
    """Whether `total` (size,) is short enough to be the sum of so many encoded updates."""
    return _norm(total.view(np.int64).astype(np.float64)) <= updates << NORM_BITS


def _step(bound: float) -> float:
    if not 0 < bound < math.inf:
        raise CellwardError("The bound on an update's norm must be positive and finite.")
    return bound / _STEPS


def _norm(values: Doubles) -> float:
    # einsum stays on one thread; BLAS would wake a pool that costs more than the sum.
    return math.sqrt(np.einsum("i,i", values, values))
