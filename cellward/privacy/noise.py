"""Noise and sampling from the operating system's cryptographic generator. Nothing seeds them."""

import os

import numpy as np
from scipy.special import ndtri

from cellward.arrays import Doubles, Indices


def uniform(size: int) -> Doubles:
    """(size,) draws from the open interval (0, 1), with 52 random bits each."""
    bits = np.frombuffer(os.urandom(8 * size), dtype=np.uint64) >> np.uint64(12)
    return (bits + 0.5) * 2.0**-52


def gaussian(size: int, deviation: float) -> Doubles:
    """(size,) centred normal draws.

    They are doubles so that rounding a noisy value to float32 hides the gaps between
    floating-point draws, which could otherwise tell neighbouring inputs apart.
    """
    draws: Doubles = ndtri(uniform(size))
    return draws * deviation


def poisson_sample(population: int, rate: float) -> Indices:
    """Each of `population` units, independently with probability `rate`; possibly none."""
    return np.flatnonzero(uniform(population) < rate)
