"""The array types that cross module borders, and the logarithm that tames a KPI."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Ring = NDArray[np.uint64]
Reals = TypeVar("Reals", Floats, Doubles)


def signed_log(values: Reals) -> Reals:
    """log(1 + |x|) with the sign of x, so that zero stays zero."""
    logarithms = np.abs(values)
    np.log1p(logarithms, out=logarithms)
    return np.copysign(logarithms, values, out=logarithms)


def signed_exp(logs: Doubles) -> Doubles:
    """The inverse of `signed_log`, short of float64's overflow."""
    return np.asarray(np.copysign(np.expm1(np.abs(logs).clip(max=700)), logs))
