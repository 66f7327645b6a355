"""An edge and an aggregator go on from the state that format 1 stored. No score is pinned.

If one of these fails, add a migration or a new format. Do not write the fixtures again.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cellward.aggregator.checkpoints import Checkpoints as Trainings
from cellward.aggregator.store import ModelStore
from cellward.alerts.store import IncidentStore
from cellward.detector.model import Model
from cellward.edge.keeper import CURRENT, current_model
from cellward.edge.live.describing import Describer
from cellward.edge.live.parcels import Post
from cellward.edge.live.settings import Live
from cellward.edge.live.tracker import WINDOWS
from cellward.errors import CellwardError
from cellward.federation.audit import AUDIT_LOG, AuditLog, entries
from cellward.federation.counter import RoundCounter
from cellward.studies.run import Run
from cellward.threats.settings import ThreatSettings
from tests.formats import states


@pytest.fixture
def folder(tmp_path):
    states.with_models(copy := shutil.copytree(Path(__file__).with_name("1"), tmp_path / "1"))
    return copy


@pytest.fixture
def run(folder):
    return Run.open(folder / "run")


def test_an_edge_goes_on_at_its_offsets_with_full_windows_and_its_rows(folder, run):
    before, after = states.halves(folder)
    _, archive, feed, health = states.edge(folder / "edge-state", run, [states.batch(after, run)])
    feed.seek.assert_called_once_with(states.OFFSETS)
    # Ten new rows for each subscriber would fill no window. Unsettled ones are scored again.
    assert health.notes[WINDOWS] >= after.height
    assert len(archive.training([], 12).time) == before.height + after.height


def test_an_edge_delivers_what_it_had_not_yet_delivered(folder, run):
    checkpoints, archive, *_ = states.edge(folder / "edge-state", run, [])
    assert checkpoints.oldest_parcel("dead letters")[1].table.rows() == [states.LETTER]
    store, mapping = IncidentStore(folder / "new.sqlite"), archive.mapping
    live = Live.checked(source="kafka://127.0.0.1:9092/ue", run=run.folder)
    post = Post(
        live, mapping, checkpoints, store, Describer(mapping, ThreatSettings(), lambda: None)
    )
    assert post.deliver_next("incidents")
    assert store.incidents().total == 2


def test_an_edge_knows_its_model_its_last_round_and_its_log(folder, run):
    state = folder / "edge-state"
    kept = current_model(state)
    assert (kept.version, kept.model.digest, kept.threshold) == (1, run.model.digest, run.threshold)
    rounds = RoundCounter(state / "round.json")
    assert [rounds.claim(number) for number in (10, 11)] == [False, True]
    AuditLog(state / AUDIT_LOG).append("started")
    assert [entry["event"] for entry in entries(state / AUDIT_LOG)] == ["model kept", "started"]


def test_an_aggregator_keeps_its_rollback_and_does_not_train_again(folder, run):
    store, name = ModelStore(folder / "aggregator-state"), states.training(run).name(0)
    assert Model.load(store.folder(store.current())).digest == run.model.digest
    assert (store.current(), [one.training for one in store.versions()]) == (1, ["earlier-0", name])
    begun = Trainings(folder / "aggregator-state" / "trainings" / name, states.training(run), ["x"])
    assert (begun.edges, begun.job.recipe.rounds) == (states.EDGES, 10)


def test_a_later_format_is_refused_and_left_as_it_is(folder, run):
    edge, hub = folder / "edge-state", folder / "aggregator-state"
    with closing(sqlite3.connect(edge / "stream.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    (job,) = hub.glob("trainings/*/job.json")
    readers = {
        edge / "stream.sqlite": lambda: states.edge(edge, run, []),
        edge / CURRENT: lambda: current_model(edge),
        edge / "round.json": lambda: RoundCounter(edge / "round.json"),
        hub / "rollback.json": ModelStore(hub).current,
        hub / "models" / "1" / "version.json": ModelStore(hub).versions,
        job: lambda: Trainings(job.parent, states.training(run), states.EDGES),
    }
    for path, read in readers.items():
        if path.suffix == ".json":
            fields = json.loads(path.read_text())
            path.write_text(json.dumps(fields | {"format" if "format" in fields else "version": 2}))
        before = path.read_bytes()
        with pytest.raises(CellwardError, match=r"format|version"):
            read()
        assert path.read_bytes() == before
