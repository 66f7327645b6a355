import json
import socket
import subprocess
import sys

import pytest

from cellward.alerts import service
from cellward.alerts.api.client import Client
from cellward.alerts.database import Unavailable
from cellward.alerts.incidents import Explanation, Threat
from cellward.alerts.records import Filter
from cellward.alerts.settings import AlertSettings
from cellward.errors import CellwardError


def hook(receiver, name="soc", **fields):
    return {"kind": "webhook", "name": name, "url": receiver.url, **fields}


def ids(receiver):
    return [body["incident"]["id"] for body in receiver.bodies]


def sink(store, name="soc"):
    return next(one for one in store.status().sinks if one.name == name)


@pytest.mark.parametrize("kind", ["webhook", "alertmanager", "stix"])
def test_by_default_a_sink_gets_nothing_that_names_the_subscriber(
    kind, edge, receiver, incident, eventually
):
    far = receiver()
    one = incident(
        cell="7",
        explanation=Explanation(
            sentence="Uplink is 90 times the usual.", shares={"up": 1.0}, private=True
        ),
        threat=Threat(label="SYN flood", confidence=0.75),
    )
    lists = [{"name": "ministers", "subscribers": [one.entity]}]
    with edge(sinks=[hook(far, kind=kind)], watch_lists=lists) as store:
        store.record([one])
        store.set_state([one.id], "acknowledged", "anastasia", "Rang the customer.")
        eventually(lambda: sink(store).delivered == 2)
        reference = store.incident(one.id).reference
    sent = json.dumps(far.bodies)
    assert all(word in sent for word in ("90 times", "SYN flood", reference))
    assert not any(word in sent for word in (one.entity, one.id, "ministers", "anastasia", "Rang"))


def test_each_sink_has_its_own_identities_and_severity(edge, receiver, incident, eventually):
    masked, raw = receiver(), receiver()
    sinks = [hook(masked), hook(raw, "raw", identities="raw", least_severity="high")]
    with edge(sinks=sinks) as store:
        store.record([incident(1), incident(2, at=1, alerts=400)])
        eventually(lambda: sink(store).delivered == sink(store, "raw").delivered == 2)
        assert store.incidents(Filter(search=ids(masked)[0])).incidents[0].id == incident(1).id
    with edge(sinks=sinks) as store:
        store.record([incident(1, at=9000)])
        eventually(lambda: len(masked.bodies) == 3)
    first, second, again = (body["incident"]["entity"] for body in masked.bodies)
    assert second != first == again
    assert [body["incident"]["entity"] for body in raw.bodies] == [incident(2).entity]


def test_a_failing_sink_gets_everything_later_and_holds_up_no_other(
    edge, receiver, incident, eventually
):
    down, up = receiver(), receiver()
    down.answer = lambda _: 503
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/"
        hanging = {"kind": "webhook", "name": "mute", "url": url, "timeout_seconds": 1}
        sinks = [hanging, hook(down, identities="raw"), hook(up, "up", identities="raw")]
        with edge(sinks=sinks) as store:
            store.record([incident(n, at=n) for n in range(20)])
            eventually(lambda: len(up.bodies) == 20 and sink(store).trouble)
            assert "503" in sink(store).trouble
            assert "hook" not in sink(store).trouble
            assert sink(store).waiting == sink(store, "mute").waiting == 20
    down.answer = lambda _: 204
    with edge():  # Left out by mistake.
        pass
    with edge(sinks=sinks[1:]) as store:
        eventually(lambda: sink(store).waiting == 0)
        assert sink(store).trouble is None
    assert down.bodies == up.bodies
    assert ids(up) == [incident(n, at=n).id for n in range(20)]


def test_an_event_that_a_sink_refuses_is_lost_alone(edge, receiver, incident, eventually):
    far = receiver()
    far.answer = lambda body: 422 if incident(1).entity in json.dumps(body) else 200
    with edge(sinks=[hook(far, kind="stix", identities="raw")]) as store:
        store.record([incident(n) for n in range(3)])
        eventually(lambda: sink(store).waiting == 0)
        assert (sink(store).delivered, sink(store).lost, len(far.bodies)) == (2, 1, 2)


def test_a_sink_uses_mutual_tls_and_its_secret_and_follows_no_redirect(
    edge, receiver, incident, eventually, pki, tmp_path
):
    far, elsewhere = receiver(**pki.core), receiver(**pki.core)
    far.answer, far.headers = lambda _: 307, {"location": elsewhere.url}
    (tmp_path / "secret").write_text("Bearer abc\n")
    fields = {"server_name": pki.name, "authorization_file": tmp_path / "secret"}
    doubter = hook(elsewhere, "doubter", **pki.stranger, **fields)
    with edge(sinks=[hook(far, **pki.core, **fields), doubter]) as store:
        store.record([incident()])
        assert "307" in eventually(lambda: sink(store).trouble)
        assert "CERTIFICATE_VERIFY_FAILED" in eventually(lambda: sink(store, "doubter").trouble)
    assert far.requests[0].headers["authorization"] == "Bearer abc"
    assert elsewhere.requests == []


def test_replicas_deliver_each_event_once(edge, receiver, incident, eventually):
    far = receiver()
    sinks = [hook(far, identities="raw")]
    with edge(sinks=sinks) as one, edge(sinks=sinks) as other:
        for number in range(30):
            (one, other)[number % 2].record([incident(number)])
        eventually(lambda: sink(one).waiting == 0)
    assert ids(far) == [incident(number).id for number in range(30)]


REPLICA = """
import pathlib, sys
from cellward.alerts.service import alerting
from cellward.alerts.settings import AlertSettings
with alerting(AlertSettings.model_validate_json(sys.argv[2]), pathlib.Path(sys.argv[1]), "north"):
    print(flush=True)
    sys.stdin.read()
"""


def test_another_replica_takes_over_after_kill_9(
    edge, receiver, incident, eventually, free_address, tmp_path
):
    far, folder = receiver(), tmp_path / "state"
    settings = {"sinks": [hook(far)], "api": {"address": free_address()}}
    command = [sys.executable, "-c", REPLICA, folder, json.dumps(settings)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline()
        url, token = f"http://{settings['api']['address']}", (folder / "api.token").read_text()
        with edge(**settings) as store, Client(url, token) as client:
            store.record([incident(1)])
            eventually(lambda: sink(store).delivered == 1)
            first.kill()
            first.wait()
            store.record([incident(2)])
            eventually(lambda: sink(store).delivered == 2)
            assert client.incidents().total == len(far.bodies) == 2


def test_a_watch_list_follows_its_file(edge, incident, eventually, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "TIDY_SECONDS", 0)
    file = tmp_path / "suspects.txt"
    file.write_text("# none yet\n")
    with edge(watch_lists=[{"name": "suspects", "file": file}]) as store:
        store.record([incident()])
        assert store.incident(incident().id).severity == "medium"
        file.write_text(f"{incident().entity}  # reported\n")
        eventually(lambda: store.incident(incident().id).severity == "high")


def test_a_busy_port_or_a_missing_file_stops_the_start(edge, receiver, tmp_path):
    far = receiver()
    for fields, reason in [
        ({"api": {"address": far.address}}, "Cannot listen"),
        ({"pseudonym_key_file": tmp_path / "absent"}, "absent"),
        ({"watch_lists": [{"name": "a", "file": tmp_path / "absent"}]}, "absent"),
        ({"sinks": [hook(far, authority=tmp_path / "absent")]}, "absent"),
    ]:
        with pytest.raises(CellwardError, match=reason) as refusal, edge(**fields):
            pass
        assert not isinstance(refusal.value, Unavailable)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"api": {"address": "edge.invalid:8080"}}, "certificate"),
        ({"sinks": [{"kind": "webhook", "name": "a", "url": "http://soc.invalid"}]}, "https"),
        ({"sinks": [{"kind": "stix", "name": "a", "url": "https://u:p@x.invalid"}]}, "credentials"),
        ({"sinks": [{"kind": "stix", "name": "a", "url": "https://x.invalid"}] * 2}, "own"),
        ({"nnwdaf": {"address": "127.0.0.1:8443"}}, "authority"),
    ],
)
def test_unsafe_settings_are_refused(fields, reason):
    with pytest.raises(CellwardError, match=reason):
        AlertSettings.checked(**fields)
