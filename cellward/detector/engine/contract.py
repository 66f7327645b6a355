"""What every engine checks before it starts, and the rule by which it clips."""

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture

CLIP_MARGIN = 1 - 2.0**-20
"""Gradients are clipped to this share of the clip. The rest absorbs float64 rounding."""


def check_windows(architecture: Architecture, weights: Floats, rows: Floats, ends: Indices) -> None:
    """Compiled kernels check no bounds, so nothing reaches them without passing here."""
    if weights.shape != (architecture.size,):
        raise ValueError(f"the model has {architecture.size} weights, not {weights.shape}")
    if rows.shape[1:] != (architecture.features,):
        raise ValueError(f"rows must be (rows, {architecture.features}), not {rows.shape}")
    if ends.ndim != 1 or ends.dtype.kind not in "iu":
        raise ValueError("ends must be a vector of row numbers")
    if len(ends) and (ends.min() < architecture.window - 1 or ends.max() >= len(rows)):
        raise ValueError("a window reaches outside the rows")


def check_units(
    weights: Floats, ends: Indices, units: Indices, clip: float, scale: Floats | None
) -> None:
    if units.ndim != 1 or units.dtype.kind not in "iu" or not len(units):
        raise ValueError("units must be a vector of offsets into ends")
    if units[0] != 0 or units[-1] != len(ends) or np.any(units[1:] < units[:-1]):
        raise ValueError("units must rise from 0 to the number of windows")
    if not clip > 0:
        raise ValueError("the clip must be positive")
    if scale is not None and scale.shape != weights.shape:
        raise ValueError("scale must have one factor for each weight")
