"""The ε of a sequence of plans, and the noise that a budget calls for, by Opacus's analyses."""

import importlib.util
import math
import warnings
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.privacy.plan import Budget, Plan

_ORDERS = sorted({round(order) for order in np.geomspace(2, 1024, 60)} | {1.25, 1.5, 1.75, 2.5})
# Beyond this μ, ε is in the hundreds and outside the bracket that Opacus searches.
_LARGEST_MU = 20.0


def epsilon(plans: Iterable[Plan], delta: float) -> float:
    """An upper bound on the ε of all `plans` together.

    Gaussian sums over all units compose exactly (Gaussian DP). With sampling, the Rényi bound is
    used where it is smaller. Neither needs the PRV accountant's grid, which can exhaust memory.
    """
    plans, rdp = list(plans), _analysis("rdp")
    if any(plan.noise_multiplier < 0.01 for plan in plans):
        return math.inf
    mu = math.sqrt(sum(plan.steps / plan.noise_multiplier**2 for plan in plans))
    if (bound := _gaussian(mu, delta)) == 0:
        return 0.0
    if math.isinf(bound) or any(plan.sample_rate < 1 for plan in plans):
        curve = sum(plan.steps * _renyi(plan.sample_rate, plan.noise_multiplier) for plan in plans)
        with warnings.catch_warnings(action="ignore"):  # An outermost order is loose, but sound.
            bound = min(bound, rdp.get_privacy_spent(orders=_ORDERS, rdp=curve, delta=delta)[0])
    return max(float(bound), 0.0)


def calibrated(plan: Plan, budget: Budget, beside: Sequence[Plan] = ()) -> Plan:
    """`plan` with the least noise, to 0.01%, at which it fits the budget beside other plans."""
    return _calibrated(plan, budget, tuple(beside))


@lru_cache(maxsize=64)  # Studies train many models under one plan.
def _calibrated(plan: Plan, budget: Budget, beside: tuple[Plan, ...]) -> Plan:
    low, high = 0.1, 1e6

    def fits(noise_multiplier: float) -> bool:
        trial = plan.changed(noise_multiplier=noise_multiplier)
        return epsilon([*beside, trial], budget.delta) <= budget.epsilon

    if not fits(high):
        raise CellwardError(f"No amount of noise fits {budget}: allow a larger ε.")
    while high > 1.0001 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fits(middle) else (middle, high)
    return plan.changed(noise_multiplier=high)


@lru_cache(maxsize=1024)  # Every edge of a study spends the same.
def _gaussian(mu: float, delta: float) -> float:
    gdp = _analysis("gdp")
    if mu == 0 or gdp.delta_eps_mu(eps=0, mu=mu) <= delta:
        return 0.0
    return float(gdp.eps_from_mu(mu=mu, delta=delta)) if mu < _LARGEST_MU else math.inf


@lru_cache(maxsize=256)
def _renyi(sample_rate: float, noise_multiplier: float) -> Doubles:
    rdp = _analysis("rdp")
    return np.asarray(
        rdp.compute_rdp(q=sample_rate, noise_multiplier=noise_multiplier, steps=1, orders=_ORDERS)
    )


@cache
def _analysis(name: str) -> ModuleType:
    """One of Opacus's analyses alone: it needs SciPy, and its package 550 MB of PyTorch too."""
    package = importlib.util.find_spec("opacus")
    assert package is not None and package.origin is not None  # noqa: PT018
    path = Path(package.origin).parent / "accountants" / "analysis" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(f"opacus_{name}", path)
    assert spec is not None and spec.loader is not None  # noqa: PT018
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
