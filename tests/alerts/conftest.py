import json
import socket
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, Request, Response

from cellward.alerts import outbox
from cellward.alerts.incidents import Incident
from cellward.alerts.listening import listening
from cellward.alerts.service import alerting
from cellward.alerts.settings import AlertSettings, Tls
from cellward.alerts.store import IncidentStore
from cellward.federation.authority import AUTHORITY, Authority
from cellward.federation.keys import TLS_KEY, make_keys

NOON = datetime(2024, 9, 6, 12, tzinfo=UTC)


@pytest.fixture(scope="session")
def incident():
    """Subscriber `number`, first alerting `at` seconds after noon and then every 5 s."""

    def make(number=0, at=0, alerts=40, **fields):
        start = NOON + timedelta(seconds=at)
        usual = {
            "id": f"id-{number}-{at}",
            "entity": f"00101{number:010}",
            "start": start,
            "raised": start + timedelta(seconds=175),
            "end": start + timedelta(seconds=5 * (alerts - 1)),
            "alerts": alerts,
            "peak_score": alerts / 10,
        }
        return Incident(**usual | fields)

    return make


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC)

    def __call__(self):
        return self.now

    def skip(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(tmp_path, clock):
    store = IncidentStore(tmp_path / "incidents.sqlite", clock=clock)
    with store.database.writing() as db:
        outbox.add_reader(db, "test")
    return store


@pytest.fixture
def posted(store):
    """Takes the events that have entered the outbox of `store` since the last call."""

    def take():
        with store.database.writing() as db:
            events = outbox.waiting(db, "test", 10_000)
            outbox.advance(db, "test", max(events, default=0))
        return list(events.values())

    return take


@pytest.fixture(scope="session")
def free_address():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return f"127.0.0.1:{listener.getsockname()[1]}"

    return find


@pytest.fixture(scope="session")
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)
        return result

    return wait


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """TLS settings under two unrelated authorities. Certificates bear the name `pki.name`."""

    def issue():
        folder = tmp_path_factory.mktemp("pki")
        authority = Authority.create(folder / "authority")
        certificate = authority.certify(make_keys(folder, "core", "aggregator"), None)
        (folder / "certificate.pem").write_text(certificate)
        return {
            "authority": folder / "authority" / AUTHORITY,
            "certificate": folder / "certificate.pem",
            "key": folder / TLS_KEY,
        }

    return SimpleNamespace(core=issue(), stranger=issue(), name="aggregator")


class Receiver:
    """A server on loopback that keeps what it is sent. `answer` picks the status for a body."""

    def __init__(self, address, scheme):
        self.address, self.url = address, f"{scheme}://{address}/hook"
        self.requests, self.bodies = [], []
        self.answer, self.headers = lambda body: 204, {}
        self.app = FastAPI()
        self.app.post("/{path:path}")(self._receive)

    async def _receive(self, request: Request):
        body = json.loads(await request.body())
        status = self.answer(body)
        self.requests.append(request)
        if status < 300:
            self.bodies.append(body)
        return Response(status_code=status, headers=self.headers)


@pytest.fixture
def receiver(free_address):
    with ExitStack() as stack:

        def start(**tls):
            made = Receiver(free_address(), "https" if tls else "http")
            stack.enter_context(listening(made.app, made.address, Tls(**tls)))
            return made

        yield start


@pytest.fixture
def edge(tmp_path):
    """Enter it to run the alarm side of one replica; all of a test's share one folder."""
    return lambda **fields: alerting(AlertSettings.checked(**fields), tmp_path / "state", "north")
