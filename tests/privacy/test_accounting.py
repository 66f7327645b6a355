import math

import numpy as np
import pytest
from opacus.accountants import PRVAccountant
from opacus.accountants.analysis.gdp import delta_eps_mu
from scipy.stats import norm

from cellward.errors import CellwardError
from cellward.privacy.accounting import calibrated, cost, epsilon, fixed_cost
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
    assert 0.98 * target < fixed_cost(fitted, 1e-5).epsilon(1e-5) <= target


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("units", "edges"), [(2500, 1), (20_000, 1), (5000, 3)])
def test_a_fixed_plan_is_within_the_budget_by_opacus_and_wastes_under_3_percent(units, edges):
    count = plan(18.65 * math.sqrt(edges))
    fitted = calibrated(plan(0, 2048 / units, 60), Budget(), [count], edges)

    def by_opacus(noise):
        tight = PRVAccountant()
        tight.history = [(count.noise_multiplier, 1.0, edges), (noise, 2048 / units, 60 * edges)]
        return tight.get_epsilon(1e-5, eps_error=0.003) - 0.003

    assert by_opacus(fitted.noise_multiplier) <= 1 < by_opacus(0.97 * fitted.noise_multiplier)


@pytest.mark.parametrize(("noise", "rate"), [(0.8, 0.01), (2, 0.3), (30, 0.9)])
def test_the_gaussian_bound_of_a_sampled_step_holds_at_every_epsilon_both_ways(noise, rate):
    mu, slack = np.sqrt((terms := fixed_cost(plan(noise, rate), 1e-5).terms)[0]), terms[1]
    assert 0 < mu < 1 / noise
    x, step = np.linspace(-9 * noise, 9 * noise + 1, 200_001, retstep=True)
    absent = norm.pdf(x, 0, noise) * step
    present = (1 - rate) * absent + rate * norm.pdf(x, 1, noise) * step
    for loss in np.linspace(0, 8 * mu, 60):
        for one, other in ((present, absent), (absent, present)):
            exact = np.maximum(one - math.exp(loss) * other, 0).sum()
            assert exact <= delta_eps_mu(eps=loss, mu=mu) + slack


@pytest.mark.parametrize(
    "hostile", [plan(0.02, 0.5, 5), plan(1e9, 1e-9, 5_000_000), plan(1, 1e-300)]
)
def test_a_plan_beyond_the_prv_accountant_keeps_its_other_bounds(hostile):
    fixed, loose = fixed_cost(hostile, 1e-5), cost(hostile)
    assert 0 < fixed.mu_squared <= loose.mu_squared
    assert np.array_equal(fixed.terms[2:], loose.terms[2:])


def test_a_secret_sample_of_5_percent_makes_a_year_of_daily_trainings_cost_about_one():
    assert epsilon([plan(3.731, steps=365)], 1e-5) == pytest.approx(34, abs=1)
    assert 1 < epsilon([plan(3.731, 0.05, 365)], 1e-5) < 1.1


def test_no_noise_costs_everything_and_no_release_costs_nothing():
    assert epsilon([plan(5), plan(0)], 1e-5) == math.inf
    assert epsilon([], 1e-5) == 0


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_a_budget_is_positive_and_finite(value):
    with pytest.raises(CellwardError, match="epsilon"):
        Budget.checked(epsilon=value)
