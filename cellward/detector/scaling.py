"""Scaling that is fixed in advance, so that it costs no privacy and never drifts."""

import numpy as np

from cellward.arrays import Floats, signed_log

SPAN = 8.0


def scale(values: Floats) -> Floats:
    """(rows, features) in real units to the model's: a signed logarithm that keeps zero at zero."""
    scaled = signed_log(values)
    scaled /= SPAN
    return scaled


def unscale(scaled: Floats) -> Floats:
    """The inverse of `scale`, short of float32's overflow."""
    return np.copysign(np.expm1(np.minimum(np.abs(scaled) * SPAN, 88)), scaled)
