import numpy as np
import pytest
from scipy import stats

from cellward.privacy import locations


@pytest.mark.parametrize("place", [(38.0, 23.7), (69.6, 18.9), (90.0, 0.0), (-17.0, 180.0)])
def test_the_distance_is_gamma_everywhere_on_earth(place):
    true = np.tile(place, (20_000, 1))
    moved = locations.blurred(true, epsilon=0.5)
    assert (np.abs(moved) <= (90, 180)).all()
    assert stats.kstest(locations.distances(true, moved), "gamma", (2, 0, 2)).pvalue > 1e-6


def test_no_direction_is_favoured_far_from_the_equator():
    north, east = (locations.blurred(np.tile((60.0, 10.0), (20_000, 1)), 0.5) - (60, 10)).T
    bearing = np.arctan2(east * np.cos(np.radians(60)), north)
    assert stats.kstest(bearing, "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-6


def test_the_radius_holds_its_share_of_the_reports():
    true = np.tile((38.0, 23.7), (20_000, 1))
    within = locations.distances(true, locations.blurred(true, 2)) <= locations.radius(2, 0.95)
    assert within.mean() == pytest.approx(0.95, abs=0.01)


def test_a_trace_of_any_length_draws_no_more_reports_than_its_budget_pays():
    owner = np.repeat([0, 1, 5, 6], [1, 3, 7, 1000])
    released = locations.blurred_traces(np.tile((38.0, 23.7), (len(owner), 1)), owner, 0.01, 4)
    assert [len(np.unique(released[owner == one], axis=0)) for one in (0, 1, 5, 6)] == [1, 3, 4, 4]


def test_the_attacker_finds_raw_traces_and_averages_unbudgeted_ones_but_not_budgeted_ones():
    chance = np.random.default_rng(0)
    owner = np.repeat(np.arange(300), 600)
    true = chance.uniform(0, 0.04, (300, 2))[owner] + chance.normal(0, 1e-4, (len(owner), 2))
    raw, unbudgeted, budgeted = (
        locations.reidentified(true, seen, owner)
        for seen in (true, *(locations.blurred_traces(true, owner, 2, n) for n in (600, 5)))
    )
    assert raw > 0.98
    assert unbudgeted > 0.7
    assert budgeted < 0.2
