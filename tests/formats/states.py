"""Writes the services' state of a new format: `python -m tests.formats.states tests/formats/N`.

Run it after `make`. The models are left out: `with_models` puts that of the run in their place.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import polars as pl

from cellward.aggregator.checkpoints import Checkpoints as Trainings
from cellward.aggregator.settings import Training
from cellward.aggregator.store import ModelStore
from cellward.edge.keeper import CURRENT, _Current
from cellward.edge.live.archive import Archive
from cellward.edge.live.checkpoints import Checkpoints
from cellward.edge.live.detector import Detector
from cellward.edge.live.health import Health
from cellward.edge.live.pipeline import Pipeline
from cellward.edge.live.service import layout
from cellward.edge.live.settings import Live
from cellward.federation.audit import AUDIT_LOG, AuditLog
from cellward.federation.counter import RoundCounter
from cellward.studies.run import Run
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode_points
from cellward.telemetry.streams.feed import Assigned, Batch, DeadLetter, Feed

EDGES = ("north", "south", "west")
OFFSETS = {0: {"0": 300, "1": 131}}
LETTER = DeadLetter(b"{oops", "It is not JSON.", 1, 7)


def training(run):
    return Training(features=run.model.features, window=12, recipe={"rounds": 10})


def edge(state, run, news):
    """A live edge's loop after it has taken `news`, with no broker."""
    settings = {"source": "kafka://127.0.0.1:9092/ue", "run": run.folder}
    live = Live.checked(**settings, keep={"hours": 1e6, "warmup_minutes": 0})
    mapping, detector = live.mapping(run.record.mapping), Detector(run.model, run.threshold)
    checkpoints = Checkpoints(state, layout(live, mapping, None))
    archive, health = Archive(checkpoints.database, mapping, live.keep), Health()
    waiting = [Assigned([0]), *news]

    def poll():
        return waiting.pop(0) if waiting else health.stopping.set()

    feed = Mock(Feed, poll=poll, positions=lambda: OFFSETS, drained=lambda: False)
    Pipeline(live, feed, checkpoints, archive, health, lambda: detector).run()
    return checkpoints, archive, feed, health


def batch(rows, run, dead=()):
    decoded = decode_points(rows, run.record.mapping, Counter()).rows
    return Batch(decoded.drop(POSITION).with_columns(lane=pl.lit(0, pl.Int32)), list(dead))


def halves(folder):
    """The rows that the stored edge has read, and those that it has not."""
    rows = pl.read_parquet(folder / "synthetic.parquet").sort("_time", "imeisv")
    return rows[:-40], rows[-40:]


def with_models(folder):
    kept = folder / "edge-state" / "models" / "kept"
    shutil.copytree(folder / "run" / "model", kept / "model")
    shutil.copy(folder / "run" / "local" / "threshold.json", kept)
    for version in (folder / "aggregator-state" / "models").iterdir():
        shutil.copytree(folder / "run" / "model", version, dirs_exist_ok=True)


def main(folder):
    run, state = Run.open(folder / "run"), folder / "edge-state"
    state.mkdir()
    checkpoints, *_ = edge(state, run, [batch(halves(folder)[0], run, [LETTER])])
    with checkpoints.database._connection() as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    RoundCounter(state / "round.json").claim(10)
    _Current(version=1, digest="kept").save(state / CURRENT)
    AuditLog(state / AUDIT_LOG).append("model kept", model=1, digest="kept")

    hub, name = folder / "aggregator-state", training(run).name(0)
    begun = Trainings(hub / "trainings" / name, training(run), EDGES)
    begun.ledger.charge(begun.job.count_order().plan, "count")
    store = ModelStore(hub)
    for trained in ("earlier-0", name):
        store.publish(run.model, trained, 10, "ε = 1 per subscriber (δ = 1e-05)")
    store.roll_back(1)
    for extra in (*hub.glob("models/*/model.*"), *state.glob("stream.sqlite-*")):
        extra.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
