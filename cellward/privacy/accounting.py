"""The privacy cost of plans, its ε, and the noise that a budget calls for, by Opacus's analyses."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.privacy import prv
from cellward.privacy.analyses import analysis
from cellward.privacy.plan import Budget, Plan

# Ledgers store a divergence for each of these orders, so a change to them is a change of format.
_ORDERS = sorted({round(order) for order in np.geomspace(2, 1024, 60)} | {1.25, 1.5, 1.75, 2.5})
# Beyond this μ, ε is in the hundreds and outside the bracket that Opacus searches.
_LARGEST_MU = 20.0
_LEAST_NOISE = 0.01
_SLACK = 1e-3
"""The share of δ that is always set aside for the PRV accountant, before any plan is known."""


@dataclass(frozen=True, eq=False)
class Cost:
    """The privacy loss of some releases, in terms that add up under composition."""

    terms: Doubles = field(default_factory=lambda: np.zeros(2 + len(_ORDERS)))
    """The squared μ of Gaussian DP, a δ on top of that, and the Rényi divergence at each order."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.terms + other.terms)

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.terms * times)

    def __bool__(self) -> bool:
        return bool(self.terms.any())

    @property
    def mu_squared(self) -> float:
        return float(self.terms[0])

    def beyond(self, other: "Cost") -> "Cost":
        """The part of this cost that `other` does not cover, apart from rounding."""
        return Cost(np.where(self.terms > other.terms * (1 + 1e-9), self.terms - other.terms, 0))

    def with_gaussian_bound(self, of: "Cost") -> "Cost":
        """These Rényi divergences, and the μ and δ of another cost."""
        return Cost(np.concatenate([of.terms[:2], self.terms[2:]]))

    def epsilon(self, delta: float) -> float:
        """The smaller of the Gaussian bound and the Rényi bound."""
        if not self or not np.isfinite(self.terms).all():
            return math.inf if self else 0.0
        rest = delta - max(float(self.terms[1]), _SLACK * delta)
        renyi = float((self.terms[2:] + _conversion(delta)).min())
        return max(min(_gaussian(math.sqrt(self.mu_squared), rest), renyi), 0.0)

    def share_of(self, epsilon: float, delta: float) -> float:
        """How much of an (ε, δ) cap this uses up: 1 is all of it, and shares add up.

        This is the Rényi filter of Feldman and Zrnic (2021). Its order follows from the cap alone,
        so it holds however each plan was chosen from the releases before it.
        """
        room = epsilon - _conversion(delta)
        order = int(np.argmax(room / _ORDERS))
        return float(self.terms[2 + order] / max(room[order], 1e-300))


def cost(plan: Plan) -> Cost:
    """Of a plan that may be followed by any other. Only its Rényi bound gains from sampling."""
    if plan.noise_multiplier < _LEAST_NOISE:
        return Cost(Cost().terms + math.inf)
    renyi = _renyi(plan.sample_rate, plan.noise_multiplier)
    return Cost(np.concatenate([[plan.noise_multiplier**-2, 0], renyi])) * plan.steps


@lru_cache(maxsize=64)  # Every edge of a study asks the same.
def fixed_cost(plan: Plan, delta: float, edges: int = 1) -> Cost:
    """Of all steps of a plan that is fixed before the first, at one of `edges` that share `delta`.

    With sampling, the PRV accountant gives a Gaussian bound that is tighter than the Rényi bound.
    """
    loose, slack = cost(plan), _SLACK * delta / edges
    if plan.sample_rate == 1:
        return loose
    mu = prv.dominating_mu(plan, slack, loose.epsilon(slack / (80 * plan.steps)))
    if mu**2 >= loose.mu_squared:
        return loose
    return Cost(np.concatenate([[mu**2, slack], loose.terms[2:]]))


def gaussian_cost(epsilon: float, delta: float) -> Cost:
    """Of the Gaussian mechanism that has this ε."""
    from scipy.optimize import brentq

    def excess(mu: float) -> float:
        return float(analysis("gdp").delta_eps_mu(eps=min(epsilon, 500), mu=mu)) - delta

    mu = brentq(excess, 1e-12, 1 / _LEAST_NOISE)
    return Cost(np.concatenate([[mu**2, 0], mu**2 / 2 * np.array(_ORDERS)]))


def epsilon(plans: Iterable[Plan], delta: float) -> float:
    """An upper bound on the ε of all `plans` together. Without sampling it is exact."""
    return sum(map(cost, plans), Cost()).epsilon(delta)


def calibrated(plan: Plan, budget: Budget, beside: Sequence[Plan] = (), edges: int = 1) -> Plan:
    """`plan` with the least noise, to 0.01%, at which it fits the budget beside other plans.

    All of them are carried out at each of `edges`, and `plan` is fixed before its first step.
    """
    return _calibrated(plan, budget, tuple(beside), edges)


@lru_cache(maxsize=64)  # Studies train many models under one plan.
def _calibrated(plan: Plan, budget: Budget, beside: tuple[Plan, ...], edges: int) -> Plan:
    from scipy.optimize import brentq

    others = sum(map(cost, beside), Cost())

    def excess(log_noise: float, tight: bool = True) -> float:
        trial = plan.changed(noise_multiplier=math.exp(log_noise))
        own = fixed_cost(trial, budget.delta, edges) if tight else cost(trial)
        return min(((others + own) * edges).epsilon(budget.delta) / budget.epsilon, 2) - 1

    low, high = math.log(0.1), math.log(1e6)
    if excess(high, tight=False) > 0:
        raise CellwardError(f"No amount of noise fits {budget}: allow a larger ε.")
    # The PRV accountant is slow, so it only searches a little below what the other bounds need.
    for tight in (False, True):
        high = brentq(excess, low, high, (tight,), xtol=1e-5) if excess(low, tight) > 0 else low
        high += 2e-5
        while excess(high, tight) > -1e-7:
            high += 1e-4
        low = max(low, high - 0.3)
    return plan.changed(noise_multiplier=math.exp(high))


@lru_cache(maxsize=1024)  # Every edge of a study spends the same.
def _gaussian(mu: float, delta: float) -> float:
    gdp = analysis("gdp")
    if delta <= 0 or mu >= _LARGEST_MU:
        return math.inf
    if mu == 0 or gdp.delta_eps_mu(eps=0, mu=mu) <= delta:
        return 0.0
    return float(gdp.eps_from_mu(mu=mu, delta=delta))


@lru_cache(maxsize=256)
def _renyi(sample_rate: float, noise_multiplier: float) -> Doubles:
    rdp = analysis("rdp")
    curve = rdp.compute_rdp(
        q=sample_rate, noise_multiplier=noise_multiplier, steps=1, orders=_ORDERS
    )
    return np.asarray(np.maximum(curve, 0))


@lru_cache(maxsize=64)
def _conversion(delta: float) -> Doubles:
    """(orders,) what is added to a Rényi divergence to give an ε."""
    spent = analysis("rdp").get_privacy_spent
    with warnings.catch_warnings(action="ignore"):  # It warns of an outermost order.
        return np.array([spent(orders=order, rdp=0.0, delta=delta)[0] for order in _ORDERS])
