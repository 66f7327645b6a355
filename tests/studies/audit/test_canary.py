"""The product's ε, attacked. The tests seed the noise, which the product cannot."""

import numpy as np
import pytest

from cellward.detector.engine.fused.engine import FusedEngine
from cellward.privacy.plan import Plan
from cellward.studies.audit.canary import Canaries


@pytest.fixture
def proven(bench):
    weights = bench.run.model.architecture.initial_weights(0)
    canaries = Canaries.against(bench.job(bench.deal(1)), weights)
    return lambda trials=200: canaries.lower_bound(canaries.work, trials)


def test_the_canaries_prove_most_of_the_claimed_epsilon_and_no_more(proven):
    assert 0.6 < proven(600) <= 1


def test_the_audit_fails_without_noise(proven, monkeypatch):
    monkeypatch.setattr(Plan, "noised", lambda plan, total: total.astype(np.float32))
    assert proven() > 2


def test_the_audit_fails_with_half_the_noise(proven, monkeypatch):
    monkeypatch.setattr(Plan, "deviation", property(lambda p: p.noise_multiplier * p.clip / 2))
    assert proven() > 1


def test_the_audit_fails_without_clipping(proven, monkeypatch):
    clipped = FusedEngine.clipped_sum

    def unclipped(engine, weights, rows, ends, units, clip, scale=None):
        return clipped(engine, weights, rows, ends, units, 1e9, scale)

    monkeypatch.setattr(FusedEngine, "clipped_sum", unclipped)
    assert proven() > 2


def test_the_audit_fails_when_windows_are_clipped_in_place_of_subscribers(proven, monkeypatch):
    clipped = FusedEngine.clipped_sum

    def by_window(engine, weights, rows, ends, units, clip, scale=None):
        return clipped(engine, weights, rows, ends, np.arange(len(ends) + 1), clip, scale)

    monkeypatch.setattr(FusedEngine, "clipped_sum", by_window)
    assert proven() > 1
