import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.detector.architecture import Architecture
from cellward.detector.descent import Descent
from cellward.detector.engine.interface import open_engine
from cellward.detector.recipe import Recipe
from cellward.detector.training import Units, local_update, noisy_sum
from cellward.privacy.plan import Plan

SHAPE = Architecture(features=2, window=4, encoder=(8,), decoder=(8,))
WEIGHTS = SHAPE.initial_weights(0)
EXACT = Plan(unit="subscriber", clip=0.01, noise_multiplier=0)


def units_of(subscribers, rows=10):
    values = np.random.default_rng(0).random((subscribers * rows, 2), np.float32)
    ends = np.flatnonzero(np.arange(len(values)) % rows >= 3)
    return Units.grouped(values, ends, ends // rows)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 12))
def test_a_unit_draws_only_its_own_windows(sizes, most):
    owner = np.repeat(np.arange(len(sizes)), sizes)
    units = Units.grouped(np.zeros((0, 1), np.float32), np.arange(len(owner)), owner)
    chosen = np.arange(0, len(sizes), 2)
    ends, offsets = units.draw(chosen, most)
    assert np.array_equal(np.diff(offsets), np.minimum(sizes[::2], most))
    assert np.array_equal(owner[ends], np.repeat(chosen, np.diff(offsets)))


@pytest.mark.parametrize("odd", [50.0, np.nan, np.inf])
def test_one_subscriber_moves_the_sum_by_at_most_the_clip(odd):
    engine, more = open_engine(SHAPE), units_of(6)
    more.rows[50:] = odd
    sums = [noisy_sum(engine, WEIGHTS, units, EXACT, 100) for units in (units_of(5), more)]
    assert np.linalg.norm(sums[0]) > EXACT.clip
    assert np.linalg.norm(sums[1] - sums[0]) <= EXACT.clip * (1 + 1e-5)


def test_an_empty_batch_still_gives_noise():
    plan = EXACT.changed(noise_multiplier=3, sample_rate=1e-12)
    total = noisy_sum(open_engine(SHAPE), WEIGHTS, units_of(5), plan, 4)
    assert total.std() == pytest.approx(plan.deviation, rel=0.2)


def test_the_proximal_term_keeps_local_steps_near_the_round_s_model():
    def length(proximal):
        steps = EXACT.changed(steps=5), Recipe(proximal=proximal, learning_rate=0.01)
        update = local_update(
            open_engine(SHAPE), WEIGHTS, units_of(5), *steps, Descent(SHAPE, 0), 5
        )
        return np.linalg.norm(update)

    assert length(0.5) < 0.6 * length(0)
