import math

import pytest
from opacus.accountants import PRVAccountant

from cellward.errors import CellwardError
from cellward.privacy.accounting import calibrated, epsilon
from cellward.privacy.plan import Budget, Plan


def plan(noise, rate=1.0, steps=1):
    return Plan(unit="subscriber", clip=1, noise_multiplier=noise, sample_rate=rate, steps=steps)


def test_one_gaussian_sum_costs_what_the_analytic_mechanism_says():
    assert epsilon([plan(3.7306)], 1e-5) == pytest.approx(1, abs=1e-4)
    assert epsilon([plan(37.306, steps=100)], 1e-5) == pytest.approx(1, abs=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("history", [[(2.0, 0.05, 100)], [(18.0, 1.0, 1), (9.0, 0.3, 60)]])
def test_sampled_plans_cost_no_less_than_the_tight_accountant_says(history):
    tight = PRVAccountant()
    tight.history = history
    reference = tight.get_epsilon(1e-5)
    assert reference <= epsilon([plan(*entry) for entry in history], 1e-5) <= 1.15 * reference


@pytest.mark.parametrize("target", [0.01, 1, 100])
@pytest.mark.parametrize("rate", [0.01, 1])
def test_calibration_spends_the_budget_and_no_more(target, rate):
    fitted = calibrated(plan(0, rate, 50), Budget(epsilon=target))
    assert 0.98 * target < epsilon([fitted], 1e-5) <= target


def test_no_noise_costs_everything_and_no_release_costs_nothing():
    assert epsilon([plan(5), plan(0)], 1e-5) == math.inf
    assert epsilon([], 1e-5) == 0


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_a_budget_is_positive_and_finite(value):
    with pytest.raises(CellwardError, match="epsilon"):
        Budget.checked(epsilon=value)
