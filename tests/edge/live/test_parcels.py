"""What leaves the edge's outbox: dead letters, and incidents with their explanations."""

import json
import shutil
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest
from kafka import TopicPartition

from cellward.alerts.service import alerting
from cellward.alerts.settings import AlertSettings, Tls
from cellward.alerts.store import STORE, IncidentStore
from cellward.edge.keeper import CURRENT, OWN
from cellward.edge.live.checkpoints import Checkpoint, Checkpoints
from cellward.edge.live.describing import Describer
from cellward.edge.live.detector import Detector
from cellward.edge.live.parcels import Post, parcels_of
from cellward.edge.live.settings import Live
from cellward.edge.live.tracker import Findings
from cellward.edge.live.watch import Choice
from cellward.studies.run import Run
from cellward.telemetry.streams.decoding import decode
from cellward.telemetry.streams.feed import DeadLetter
from cellward.threats.settings import ThreatSettings
from servers.live import receiver
from servers.replica import eventually
from tests.formats import states

IMSI = "001019876543210"
GOOD = {"_time": 1_700_000_000, "imeisv": IMSI, "ul_bitrate": 1}
BAD = {
    "not JSON": f'{{"imeisv": {IMSI}',
    "not a JSON object": json.dumps(IMSI),
    "not a plain number": json.dumps(GOOD | {"ul_bitrate": f"imsi-{IMSI}"}),
    "not a time": json.dumps(GOOD | {"_time": f"imsi-{IMSI}"}),
    "identifier": json.dumps(GOOD | {"imeisv": f"{IMSI}.0"}),
    "not a label": json.dumps(GOOD | {"attack_number": f"imsi-{IMSI}"}),
    "no time": json.dumps(GOOD | {"_time": None}),
    "more than": json.dumps(GOOD | {f"{IMSI}-{n}": n for n in range(3000)}),
    "cannot be read": json.dumps({"imeisv": [IMSI], "_time": [1, 2]}),
}


@pytest.fixture
def folder(tmp_path):
    """The state of format 1, in which a dead letter and two incidents are still queued."""
    states.with_models(
        copy := shutil.copytree(Path(states.__file__).with_name("1"), tmp_path / "1")
    )
    return copy


def test_a_dead_letter_points_at_its_message_and_holds_nothing_of_it(folder, kafka):
    run, state = Run.open(folder / "run"), folder / "edge-state"
    live = Live.checked(source=f"kafka://{kafka.address()}/{kafka.topic()}", run=run.folder)
    mapping, checkpoints = run.record.mapping, Checkpoints(state, {})
    messages = [text.encode() for text in BAD.values()]
    refused = sorted(decode(messages, mapping, Counter()).refused.items())
    dead = [DeadLetter(messages[offset], reason, 0, offset) for offset, reason in refused]
    checkpoints.save(Checkpoint("", 0, {}, None, {}, parcels_of(Findings(), dead, None), False))

    post = Post(live, mapping, checkpoints, IncidentStore(state / STORE), None)
    while post.deliver_next("dead letters"):
        pass
    with closing(live.source.consumer(consumer_timeout_ms=60_000)) as consumer:
        consumer.assign([TopicPartition(f"{live.source.name}.dead-letters", 0)])
        letters = list(islice(consumer, 1 + len(BAD)))

    assert {(letter.key, letter.value) for letter in letters} == {(None, b"")}
    headers = [{name: text.decode() for name, text in letter.headers} for letter in letters]
    assert IMSI[5:] not in str(headers)
    places = [(one["topic"], int(one["partition"]), int(one["offset"])) for one in headers]
    assert places == [(live.source.name, 1, 7), *((live.source.name, 0, n) for n, _ in refused)]
    for one, cause in zip(headers, ["not JSON", *BAD], strict=True):
        assert cause in one["reason"]
    assert all(one.redacted().redacted() == one.redacted() for one in dead)


@pytest.mark.parametrize(
    ("version", "run_says", "sent"),
    [(OWN, {}, False), (1, {}, True), (None, {}, False), (None, {"private": True}, True)],
    ids=["own model", "federated model", "run without privacy", "private run"],
)
def test_a_sink_gets_the_explanations_of_private_models_only(folder, version, run_says, sent):
    run, state, heard = Run.open(folder / "run"), folder / "edge-state", []
    mapping = run.record.mapping
    (state / CURRENT).unlink()
    if version is not None:
        (state / CURRENT).write_text(json.dumps({"version": version, "digest": "kept"}))
    with alerting(AlertSettings(), state, "north") as store:
        choice = Choice(
            state, mapping.features, store, Detector(run.model, run.threshold, **run_says)
        )
        choice.refresh()

    with receiver(heard, Tls()) as address:
        sink = {"kind": "webhook", "name": "soc", "url": f"http://{address}/"}
        with alerting(AlertSettings.checked(sinks=[sink]), state, "north") as store:
            live = Live.checked(source="kafka://127.0.0.1:9092/ue", run=run.folder)
            describer = Describer(mapping, ThreatSettings(), lambda: choice.detector)
            Post(live, mapping, Checkpoints(state, {}), store, describer).deliver_next("incidents")
            eventually(lambda: len(heard) >= 2, "both incidents")

    stored = store.incidents().incidents
    assert ["times the usual" in one.explanation.sentence for one in stored] == [True, True]
    assert {bool(body["incident"]["explanation"]) for body in heard} == {sent}
    assert run.model.digest not in str(heard)
