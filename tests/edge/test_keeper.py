from dataclasses import replace

import numpy as np
import pytest

from cellward.detector.architecture import Architecture
from cellward.detector.model import Model
from cellward.detector.offer import Offer
from cellward.edge.keeper import OWN, Check, Keeper, current_model
from cellward.edge.policy import Policy
from cellward.edge.source import Files
from cellward.federation.audit import AUDIT_LOG, entries
from cellward.federation.journal import Journal
from cellward.telemetry.reading import read_telemetry
from cellward.telemetry.windows import window_ends


@pytest.fixture
def edge(tmp_path, benign_csv, trained):
    class Edge:
        def __init__(self, **check):
            source = Files(files=(benign_csv,), columns={"features": trained.model.features})
            check = Check(**{"blind_spot": 1e9} | check)
            self.keeper = Keeper(tmp_path, Policy(), check, source, Journal(tmp_path))

        @property
        def kept(self):
            return current_model(tmp_path)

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
    kept = edge().kept
    assert edge().keeper.journal.registry.get_sample_value("cellward_model_version") == 1
    assert kept.threshold.false_alarm_rate == pytest.approx(0.01, abs=0.005)
    np.testing.assert_array_equal(kept.model.weights, trained.model.weights)


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda model: replace(model, weights=model.weights * np.nan), "not finite"),
        (lambda model: replace(model, weights=model.weights[:-1]), "do not fit"),
        (lambda model: dulled(model, 0.01), "untrained"),
        (lambda model: replace(model, features=model.features[::-1]), "other features"),
        (lambda model: replace(model, weights=model.weights + 30), "worse than"),
        (lambda model: dulled(model, 0.5), "worse than the one in use"),
    ],
)
def test_a_bad_model_leaves_the_current_one_in_place(edge, trained, tmp_path, harm, reason):
    site = edge()
    site.offer(1, dulled(trained.model, 1))
    assert reason in site.offer(2, harm(trained.model))
    assert current_model(tmp_path).version == 1


@pytest.mark.parametrize(
    "other",
    [
        Architecture.default(3, window=6),
        Architecture.default(3, window=30),
        Architecture.default(3, window=30, width=100),
        Architecture(features=3, window=12, encoder=(4,), decoder=(4,)),
        Architecture(features=3, window=6, encoder=(4,), decoder=(4,), loss="mse"),
    ],
    ids=["shorter", "longer", "too large for a twin", "another loss", "both"],
)
@pytest.mark.parametrize("version", [OWN, 2])
def test_an_untrained_model_with_another_window_or_loss_replaces_no_good_one(
    edge, trained, other, version
):
    site = edge(blind_spot=Check().blind_spot)
    site.offer(1, dulled(trained.model, 1))
    if version != OWN:
        assert site.offer(version, site.kept.model) is None
    assert site.offer(3, Model(trained.model.features, other, other.initial_weights(0)))
    assert site.kept.version == version


def test_a_good_model_with_another_window_does_replace_the_one_in_use(edge, trained):
    site, longer = edge(), trained.model.architecture.changed(window=14)
    site.offer(1, trained.model)
    assert site.offer(2, replace(trained.model, architecture=longer)) is None
    assert "worse than the one in use" in site.offer(3, dulled(trained.model, 0.5))


def test_a_model_that_passed_before_may_come_back_after_a_better_one(edge, trained):
    site, weak, better = edge(), dulled(trained.model, 0.5), dulled(trained.model, 1)
    for version, model in ((1, weak), (2, better), (1, weak)):
        assert site.offer(version, model) is None
        assert site.kept.version == version


def test_an_edge_detects_with_its_own_model_until_a_sound_one_comes(edge, trained, attacked_csv):
    site = edge(blind_spot=Check().blind_spot)
    assert "its own model" in site.offer(1, dulled(trained.model, 1))
    own = site.kept
    assert own.version == OWN
    rows = read_telemetry([attacked_csv], trained.record.mapping)
    ends = window_ends(rows, 12)
    alerts = own.model.score(rows.values, ends) > own.threshold.value
    assert alerts[rows.attack[ends]].mean() > 0.95
    assert alerts[~np.isin(rows.subscriber[ends], range(4))].mean() < 0.03
    assert site.offer(2, own.model) is None
    assert "its own model" not in site.offer(3, dulled(trained.model, 1))
    assert site.kept.version == 2


def test_an_edge_may_level_its_cells(edge, trained, monkeypatch):
    monkeypatch.setattr("cellward.detector.levelling.FEWEST_WINDOWS", 100)
    site = edge(by_cell=True)
    site.offer(1, trained.model)
    assert site.kept.threshold.factors.keys() == {"0", "1", "2"}


def test_a_model_that_fails_only_on_the_held_out_windows_is_refused_on_record(
    edge, trained, monkeypatch
):
    monkeypatch.setattr(Model, "score", lambda _, values, ends: np.full(len(ends), np.nan))
    site = edge()
    assert "not finite" in site.offer(1, trained.model)
    assert site.kept is None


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
    assert site.kept.threshold.rule == rule


def test_analysts_verdicts_set_the_threshold_of_the_next_model(edge, trained):
    site = edge()
    site.keeper.judged = lambda _: (np.full(50, 1e4, np.float32), np.full(50, 3e4, np.float32))
    site.offer(1, trained.model)
    assert (site.kept.threshold.value, site.kept.threshold.attack_windows) == (2e4, 50)
