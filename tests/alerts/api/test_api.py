import inspect
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from cellward.alerts.api.client import Client
from cellward.alerts.api.server import api
from cellward.alerts.context import Context
from cellward.alerts.database import NotFound, Unavailable
from cellward.alerts.desk import Desk
from cellward.alerts.listening import BURST, MAX_BODY_BYTES, Gate, application, listening, problem
from cellward.alerts.records import Filter, ReplicaStatus, Silence, WatchList
from cellward.alerts.settings import Dialling, Tls
from cellward.errors import CellwardError

TOKEN, READ_TOKEN = "w" * 32, "r" * 32


@pytest.fixture
def url(store, free_address):
    address = free_address()
    with listening(api(store, TOKEN, READ_TOKEN), address, Tls()):
        yield f"http://{address}"


@pytest.fixture
def client(url):
    with Client(url, TOKEN) as client:
        yield client


def test_the_client_has_every_method_of_the_desk():
    for name, method in inspect.getmembers(Desk, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.signature(getattr(Client, name)) == inspect.signature(method)


def test_an_analyst_works_through_the_client_as_on_the_store(client, store, incident, clock):
    odd = incident(9, id="../a b?&#%", entity="<b>ü</b>")
    store.record([odd, *(incident(n, cell="a") for n in range(5))])
    store.report(ReplicaStatus(replica="a", at=clock.now, lag_seconds=0.2))
    client.set_state([odd.id], "acknowledged", "ana", "=1+1")
    client.comment(odd.id, "Line one\nline two", "ben")
    span = {"start": clock.now, "end": clock.now + timedelta(hours=1)}
    kept, ended = (client.silence(Silence(cell=cell, **span), "ana") for cell in "ab")
    client.end_silence(ended.id, "ben")
    client.watch(WatchList(name="feed", shift=2, subscribers=[odd.entity]), "misp")
    assert client.applied_threshold() is None
    client.apply_threshold(0.125, "m1", "ana")

    assert client.incident(odd.id) == store.incident(odd.id)
    assert (store.incident(odd.id).state, store.incident(odd.id).severity) == (
        "acknowledged",
        "critical",
    )
    assert [(one.actor, one.comment) for one in client.history(odd.id)] == [
        ("ana", "=1+1"),
        ("ben", "Line one\nline two"),
    ]
    assert client.silences() == [kept]
    assert store.applied_threshold().value == 0.125
    for read in ("incidents", "campaigns", "history", "applied_threshold", "status"):
        assert getattr(client, read)() == getattr(store, read)()
    wanted = Filter(states=["open", "resolved"], silenced=True, since=odd.start, limit=2)
    assert client.incidents(wanted) == store.incidents(wanted)
    assert client.incidents(wanted).total == 5


def test_the_context_comes_from_the_edges_callback(store, incident, free_address):
    context = Context(
        times=[datetime(2024, 9, 6, tzinfo=UTC)],
        scores=[None],
        threshold=1,
        actual={"up": [2]},
        expected={},
        peer_count=0,
        peer_times=[],
        peers={},
    )
    store.record([incident(1), incident(2)])
    desk = Desk(store.database.path, lambda one: context if one.id == incident(1).id else None)
    address = free_address()
    with listening(api(desk, TOKEN), address, Tls()), Client(f"http://{address}", TOKEN) as client:
        assert (client.context(incident(1).id), client.context(incident(2).id)) == (context, None)
        with pytest.raises(NotFound):
            client.context("absent")


def test_no_route_answers_without_a_token_and_a_reader_changes_nothing(url, store, incident):
    store.record([incident()])
    for path in ("/v1/incidents", "/v1/status", "/docs", "/"):
        for shown in ("", "Bearer", f"Bearer {TOKEN[:-1]}", TOKEN):
            answer = httpx.get(url + path, headers={"authorization": shown}, trust_env=False)
            assert answer.status_code == 401
    with Client(url, READ_TOKEN) as reader:
        assert reader.incidents().total == 1
        with pytest.raises(CellwardError, match="only read"):
            reader.set_state([incident().id], "resolved", "ana")
    assert store.history() == []


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff\xfe", 400),
        (b"[" * 100_000, 400),
        (b'{"value": NaN, "model": "m", "actor": "a"}', 400),
        (b'{"value": 1, "model": "m", "actor": "\\ud800"}', 400),
        (b'{"value": 1, "model": "m", "actor": "a", "\\ud800": 1}', 400),
        (b'{"value": 1, "model": "m"}', 400),
        (b" " * (MAX_BODY_BYTES + 1), 413),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_a_problem_and_changes_nothing(url, store, body, status):
    headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
    answer = httpx.put(f"{url}/v1/threshold", content=body, headers=headers, trust_env=False)
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert store.applied_threshold() is None


def test_the_rate_is_limited_and_strangers_do_not_use_it_up(free_address):
    now, address = [0.0], free_address()

    def guard(request):
        return problem(401, "No.") if request.url.path == "/stranger" else None

    gate = Gate(application(), guard, lambda: now[0])
    caller = httpx.Client(base_url=f"http://{address}", trust_env=False)
    with listening(gate, address, Tls()), caller:
        assert {caller.get("/stranger").status_code for _ in range(5)} == {401}
        assert [caller.get("/").status_code for _ in range(BURST + 1)] == [404] * BURST + [429]
        now[0] += 0.015
        assert [caller.get("/").status_code for _ in range(2)] == [404, 429]


def test_the_client_checks_the_edges_certificate(edge, pki, free_address, tmp_path):
    address = free_address()
    with edge(api={"address": address, **pki.core}):
        where = f"https://{address}", (tmp_path / "state" / "api.token").read_text()
        with Client(*where, Dialling(**pki.core, server_name=pki.name)) as client:
            assert client.status().replicas == []
        doubting = Dialling(**pki.core | {"authority": pki.stranger["authority"]})
        with Client(*where, doubting) as client, pytest.raises(Unavailable, match="CERTIFICATE"):
            client.status()


def test_the_client_sends_no_token_in_the_clear_beyond_loopback():
    with pytest.raises(CellwardError, match="in the clear"):
        Client("http://edge.invalid:8080", TOKEN)


def test_the_client_reads_no_answer_beyond_its_limit(client, monkeypatch):
    assert client.status().notices == []
    monkeypatch.setattr("cellward.alerts.api.client.LARGEST_ANSWER", 10)
    with pytest.raises(CellwardError, match="too large an answer"):
        client.status()
