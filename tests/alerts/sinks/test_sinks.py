import json
import os
from contextlib import closing
from datetime import timedelta
from itertools import islice

import pytest
import stix2
from stix2patterns.v21.pattern import Pattern

from cellward.alerts.incidents import Threat
from cellward.alerts.settings import HttpSink
from cellward.alerts.sinks.alertmanager import REPEAT, Alertmanager
from cellward.alerts.sinks.disclosure import Disclosure
from cellward.alerts.sinks.stix import bundle
from cellward.telemetry.streams.brokers import Brokers
from servers import alertmanager


def test_the_kafka_sink_writes_each_event_keyed_and_pseudonymous(kafka, edge, incident, eventually):
    brokers, topic = Brokers(servers=(kafka.address(),)), kafka.topic()
    with edge(
        sinks=[{"kind": "kafka", "name": "bus", "brokers": brokers, "topic": topic}]
    ) as store:
        store.record([incident()])
        store.record(closed=[incident(alerts=50)])
        store.raise_notice("drift", "The uplink has drifted.")
        eventually(lambda: store.status().sinks[0].delivered == 3)
        reference = store.incident(incident().id).reference
    with closing(brokers.consumer(consumer_timeout_ms=30_000)) as consumer:
        consumer.subscribe([topic])
        records = list(islice(consumer, 3))
    assert [(one.key.decode(), json.loads(one.value)["change"]) for one in records] == [
        (reference, "opened"),
        (reference, "closed"),
        ("drift", "opened"),
    ]
    assert not any(incident().entity.encode() in one.value for one in records)


def test_events_wait_while_no_broker_answers(edge, incident, eventually, receiver):
    brokers = {"servers": [receiver().address], "timeout_seconds": 0.5}
    with edge(sinks=[{"kind": "kafka", "name": "bus", "brokers": brokers}]) as store:
        store.record([incident()])
        assert "Kafka" in eventually(lambda: store.status().sinks[0].trouble)
        assert store.status().sinks[0].waiting == 1


@pytest.fixture
def server(tmp_path):
    if not alertmanager.PROGRAM.exists():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("Alertmanager is not installed: `make servers` installs it")
    server = alertmanager.Alertmanager(tmp_path / "alertmanager")
    server.start()
    yield server
    server.kill()


def test_alertmanager_shows_exactly_what_is_active(server, store, posted, incident, clock):
    settings = HttpSink(kind="alertmanager", name="pager", url=f"http://{server.address()}")
    sink = Alertmanager(settings, Disclosure("north", None), store.database)
    clock.skip(minutes=-2)

    def firing():
        sink.send(posted())
        sink.idle()
        labels = (alert["labels"] for alert in server.alerts())
        return sorted((one["alertname"], one["severity"]) for one in labels)

    with closing(sink):
        store.record([incident(cell="a")], [incident(99)])
        assert firing() == [("CellwardIncident", "medium")]
        store.record([incident(alerts=400)])
        assert firing() == [("CellwardIncident", "high")]
        store.record([incident(n, cell="a") for n in range(1, 30)])
        store.raise_notice("source silent", "No record for 60 s.")
        both = [("CellwardCampaign", "critical"), ("CellwardNotice", "high")]
        assert firing() == both

        server.kill()
        server.start()
        assert firing() == []
        clock.now += REPEAT
        assert firing() == both

        store.set_state([store.campaigns()[0].id], "resolved", "ana")
        store.clear_notice("source silent")
        assert firing() == []


def test_a_bundle_is_valid_stix_and_its_references_resolve(store, posted, incident):
    threat = Threat(label="SYN flood", confidence=0.8)
    store.record([incident(n, cell="a", threat=threat) for n in range(5)])
    text = json.dumps(bundle(posted(), "north"))
    objects = {one.id: one for one in stix2.parse(text, allow_custom=False, version="2.1").objects}
    kinds = [one.type for one in objects.values()]
    assert {kind: kinds.count(kind) for kind in kinds} == {
        "identity": 1,
        "campaign": 1,
        "indicator": 5,
        "sighting": 5,
        "relationship": 5,
    }
    for one in objects.values():
        assert {value for name, value in one.items() if name.endswith("_ref")} <= objects.keys()
        assert one.object_marking_refs == [stix2.TLP_AMBER.id]
        assert one.type != "indicator" or one.name.endswith("SYN flood")


def test_a_false_positive_revokes_its_indicator_in_a_new_version(store, posted, incident, clock):
    def indicator():
        objects = stix2.parse(bundle(posted(), "north"), version="2.1").objects
        return next(one for one in objects if one.type == "indicator")

    store.record([incident()])
    first = indicator()
    clock.skip(seconds=1)
    store.set_state([incident().id], "false_positive", "ana")
    second = indicator()
    assert (second.id, second.created) == (first.id, first.created)
    assert second.modified - first.modified == timedelta(seconds=1)
    assert (first.revoked, second.revoked) == (False, True)


def test_an_identifier_stays_one_string_in_a_pattern(store, posted, incident):
    store.record([incident(entity="a\\' OR user-account:user_id != 'b")])
    (text,) = (one["pattern"] for one in bundle(posted(), "north")["objects"] if "pattern" in one)
    assert len(Pattern(text).inspect().comparisons["user-account"]) == 1
