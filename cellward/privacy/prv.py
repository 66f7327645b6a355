"""A tight bound for sampled steps whose plan is fixed in advance, by Opacus's PRV accountant.

That accountant does not cover plans that are chosen after seeing earlier releases. So it is asked
about one fixed plan at a time, for the Gaussian mechanism that dominates that plan at every ε.
Gaussian mechanisms do compose under adaptive choice.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from cellward.arrays import Doubles
from cellward.privacy.analyses import analysis
from cellward.privacy.plan import Plan

_LARGEST_GRID = 2**19
_LARGEST_EPSILON = 30
_SMALLEST_SLACK = 1e-11
"""Below this, the rounding errors of the Fourier transform would count."""
_PRECISION = 5e-4
"""The error in ε that the grid may cause, as a share of the largest ε that matters."""
_CHECKED_POINTS = 8192


@dataclass(frozen=True)
class _AddingLoss:
    """The privacy loss of a step when a unit is added. Opacus has the one for removing it."""

    sample_rate: float
    noise_multiplier: float

    def cdf(self, loss: Doubles) -> Doubles:
        rate, noise = self.sample_rate, self.noise_multiplier
        ratio = np.maximum((np.expm1(-loss) + rate) / rate, 1e-300)
        return np.asarray(ndtr(-noise * np.log(ratio) - 0.5 / noise))


def dominating_mu(plan: Plan, slack: float, largest: float) -> float:
    """A μ such that δ(ε) of `plan` is at most that of μ-GDP plus `slack`, for every ε ≥ 0.

    `largest` bounds the plan's ε at a δ of `slack` / (80 × steps). The result is infinite where
    the accountant cannot work, as for a huge ε or a tiny δ.
    """
    if slack < _SMALLEST_SLACK or not 0 < largest <= _LARGEST_EPSILON:
        return math.inf
    prv, reach, delta_error = analysis("prv"), largest + 3, slack / 10
    # Theorem 5.5 of Gopi, Lee and Wutschitz (2021) ties the grid to the errors in ε and δ.
    errors_a_cell = math.sqrt(plan.steps * math.log(12 / delta_error) / 2)
    cell = max(_PRECISION * largest / errors_a_cell, 2 * reach / _LARGEST_GRID)
    if (epsilon_error := cell * errors_a_cell) >= 1:
        return math.inf
    grid, mus = prv.Domain.create_aligned(-reach, reach, cell), []
    for kind in (prv.PoissonSubsampledGaussianPRV, _AddingLoss):
        step = kind(plan.sample_rate, plan.noise_multiplier)
        try:
            discrete = prv.discretize(
                prv.TruncatedPrivacyRandomVariable(step, grid.t_min, grid.t_max), grid
            )
        except RuntimeError:  # The grid is too coarse for one step's loss.
            return math.inf
        whole = prv.compose_heterogeneous([discrete], [plan.steps])
        mus.append(_least_mu(whole.domain.ts, whole.pmf, epsilon_error, slack - delta_error))
    return max(mus)


def _least_mu(loss: Doubles, mass: Doubles, epsilon_error: float, slack: float) -> float:
    """From the (cells,) ascending privacy `loss` and its (cells,) probability."""
    tail, weighted = (np.cumsum(part[::-1])[::-1] for part in (mass, mass * np.exp(-loss)))
    excess = tail - np.exp(loss) * weighted - slack
    first, last = np.searchsorted(loss, -epsilon_error) - 1, np.flatnonzero(excess > 0).max() + 1
    if not first < last < len(loss):
        return math.inf
    points = np.linspace(first, last, _CHECKED_POINTS).round().astype(np.int64)
    # Both curves fall, so each point is held against the Gaussian curve at the next one.
    delta, epsilon = excess[points[:-1]], loss[points[1:]] + epsilon_error
    low, high = 0.0, 2.0 * _LARGEST_EPSILON
    while high - low > 1e-6 * high:
        mu = (low + high) / 2
        gaussian = ndtr(mu / 2 - epsilon / mu) - np.exp(epsilon) * ndtr(-mu / 2 - epsilon / mu)
        low, high = (low, mu) if np.all(gaussian >= delta) else (mu, high)
    return high
