"""What the aggregator keeps on disk: models, and a training's finished rounds."""

import numpy as np
import pytest

from cellward.aggregator.checkpoints import Checkpoints
from cellward.aggregator.settings import Training
from cellward.aggregator.store import ModelStore
from cellward.detector import presets
from cellward.errors import CellwardError

TRAINING = Training(features=("up", "down"))
PRESET = presets.preset("default", 2)


def test_a_rollback_holds_until_a_newer_model_is_published(tmp_path, trained):
    store = ModelStore(tmp_path)
    assert store.current() is None
    for training in "ab":
        store.publish(trained.model, training, 1, "")
    store.roll_back(1)
    assert ModelStore(tmp_path).current() == 1
    assert store.publish(trained.model, "c", 1, "").number == store.current() == 3
    with pytest.raises(CellwardError, match="no model 4"):
        store.roll_back(4)


def test_a_resumed_training_gets_its_means_back_and_keeps_its_edges(tmp_path):
    first = Checkpoints(tmp_path, TRAINING, ["a", "b"])
    work = first.job.count_order()
    for mean in (1, 2):
        first.ledger.charge(work.plan, work.task)
        first.add(work, np.full(1, mean, np.float32))
    resumed = Checkpoints(tmp_path, TRAINING, ["a", "b", "c"])
    assert (resumed.job, resumed.edges) == (first.job, ("a", "b"))
    assert [resumed.replay(work) for _ in range(3)] == [1, 2, None]
    with pytest.raises(CellwardError, match="train afresh"):
        Checkpoints(tmp_path, TRAINING, []).replay(work.changed(window=99))


def test_a_training_that_has_ordered_nothing_takes_the_edges_of_today(tmp_path):
    Checkpoints(tmp_path, TRAINING, ["a", "b"])
    again = Checkpoints(tmp_path, TRAINING, ["a", "b", "c"])
    assert (again.edges, again.job.overlap) == (("a", "b", "c"), 3)


def test_neither_new_defaults_nor_a_moved_kit_make_a_training_due(tmp_path, monkeypatch):
    def name(folder):
        PRESET.save(tmp_path / folder / "preset.json")
        return TRAINING.changed(preset=str(tmp_path / folder / "preset.json")).name(0)

    assert name("here") == name("there") != TRAINING.name(0)
    before = TRAINING.changed().name(0)
    later = PRESET.changed(recipe=PRESET.recipe.changed(rounds=7))
    monkeypatch.setattr(presets, "preset", lambda *_: later)
    assert TRAINING.changed().job(1).recipe.rounds == 7
    assert TRAINING.changed().name(0) == before


def test_handover_is_assumed_unless_subscribers_are_partitioned():
    assert TRAINING.job(edges=5).overlap == 5
    assert TRAINING.changed(partitioned=True).job(edges=5).overlap == 1


def test_a_training_is_due_again_after_a_change_or_its_interval():
    daily = TRAINING.changed(every_hours=24)
    assert TRAINING.name(0) == TRAINING.name(1e9) != TRAINING.changed(label="again").name(0)
    assert daily.name(0) == daily.name(86399) != daily.name(86400)


@pytest.mark.parametrize("mistake", [{"preset": "none"}, {"recipe": {"round": 3}}, {"window": 0}])
def test_a_training_that_cannot_be_made_is_refused_at_the_start(mistake):
    with pytest.raises(CellwardError):
        TRAINING.changed(**mistake)
