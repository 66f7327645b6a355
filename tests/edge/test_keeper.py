from dataclasses import replace

import numpy as np
import pytest

from cellward.detector.offer import Offer
from cellward.edge.keeper import Check, Keeper, current_model
from cellward.edge.policy import Policy
from cellward.edge.source import Files
from cellward.federation.audit import AUDIT_LOG, entries
from cellward.federation.journal import Journal


@pytest.fixture
def edge(tmp_path, benign_csv, trained):
    class Edge:
        def __init__(self, **check):
            self.heard = []
            source = Files(files=(benign_csv,), columns={"features": trained.model.features})
            self.keeper = Keeper(
                tmp_path, Policy(), Check(**check), source, Journal(tmp_path), self.heard.append
            )

        def offer(self, version, model, threshold=None):
            offer = Offer(
                version=version,
                features=model.features,
                architecture=model.architecture,
                threshold=threshold,
            )
            self.keeper.consider(offer, model.weights.astype("<f4").tobytes())
            return list(entries(tmp_path / AUDIT_LOG))[-1].get("reason")

    return Edge


def dulled(model, share):
    """The untrained model, which no noise has touched, with that share of its sensitivity."""
    weights = model.architecture.initial_weights(0)
    model.architecture.views(weights)["whitening"][:] *= share
    return replace(model, weights=weights)


def test_a_good_model_is_kept_with_a_threshold_and_is_there_after_a_restart(edge, trained):
    first = edge()
    assert first.offer(1, trained.model) is None
    (kept,) = edge().heard
    assert kept.threshold == first.heard[0].threshold
    assert kept.threshold.false_alarm_rate == pytest.approx(0.01, abs=0.005)
    np.testing.assert_array_equal(kept.model.weights, trained.model.weights)


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda model: replace(model, weights=model.weights * np.nan), "not finite"),
        (lambda model: replace(model, weights=model.weights[:-1]), "do not fit"),
        (lambda model: replace(model, weights=model.weights + 30), "untrained"),
        (lambda model: replace(model, features=model.features[::-1]), "other features"),
        (lambda model: dulled(model, 0.5), "worse than the one in use"),
    ],
)
def test_a_bad_model_leaves_the_current_one_in_place(edge, trained, tmp_path, harm, reason):
    site = edge()
    site.offer(1, dulled(trained.model, 1))
    assert reason in site.offer(2, harm(trained.model))
    assert current_model(tmp_path).version == 1
    assert len(site.heard) == 1


def test_a_model_that_passed_before_may_come_back_after_a_better_one(edge, trained):
    site, weak, better = edge(), dulled(trained.model, 0.5), dulled(trained.model, 1)
    for version, model in ((1, weak), (2, better), (1, weak)):
        assert site.offer(version, model) is None
    assert [kept.version for kept in site.heard] == [1, 2, 1]


def test_offers_cannot_fill_the_disk(edge, trained, tmp_path):
    site = edge()
    for version in range(1, 13):
        site.offer(version, trained.model)
    assert len(list((tmp_path / "models").iterdir())) == 10
    assert current_model(tmp_path).version == 12


@pytest.mark.parametrize(
    ("opted_in", "factor", "rule"), [(True, 1.1, "shared"), (False, 1.1, "cap"), (True, 0, "cap")]
)
def test_a_shared_threshold_is_the_edges_choice_and_must_suit_its_data(
    edge, trained, opted_in, factor, rule
):
    site = edge(shared_threshold=opted_in)
    site.offer(1, trained.model, factor * trained.threshold.value)
    assert site.heard[0].threshold.rule == rule


def test_analysts_verdicts_set_the_threshold_of_the_next_model(edge, trained):
    site = edge()
    site.keeper.judged = lambda _: (np.full(50, 1e4, np.float32), np.full(50, 3e4, np.float32))
    site.offer(1, trained.model)
    assert (site.heard[0].threshold.value, site.heard[0].threshold.attack_windows) == (2e4, 50)
