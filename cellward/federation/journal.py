"""What a running service tells its operator: audit log, log lines, /health and /metrics."""

import fcntl
import json
import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Protocol

from cryptography import x509
from prometheus_client import CollectorRegistry, Counter, Gauge, MetricsHandler, ProcessCollector

from cellward.errors import CellwardError
from cellward.federation.address import host_and_port, listen
from cellward.federation.audit import AUDIT_LOG, AuditLog
from cellward.federation.kit import CERTIFICATE, PartySettings

_log = logging.getLogger("cellward")


class Journal:
    """Only public facts belong here: no telemetry, no shares."""

    def __init__(self, state: Path) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._audit = AuditLog(state / AUDIT_LOG)
        self._events = Counter(
            "cellward_events", "Entries of the audit log.", ["event"], registry=self.registry
        )
        self._round = self.gauge("round", "The latest round that this party saw.")
        self.trouble: str | None = "The service is starting."

    def gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"cellward_{name}", meaning, registry=self.registry)

    def record(self, event: str, **fields: object) -> None:
        # First, since the disk may be full.
        _log.info("%s %s", event, json.dumps(fields, ensure_ascii=False))
        self._audit.append(event, **fields)
        self._events.labels(event).inc()
        if isinstance(round := fields.get("round"), int):
            self._round.set(round)

    def report(self, trouble: str | None) -> None:
        """Say what keeps the service from its work, or None once nothing does."""
        if trouble and trouble != self.trouble:
            _log.warning("%s", trouble)
        self.trouble = trouble


@contextmanager
def sole_user(state: Path) -> Iterator[None]:
    """Two services on one state folder could each grant what may be granted only once."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (state / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CellwardError(f"A running service uses {state}: stop it first.") from None
        yield


@contextmanager
def open_journal(settings: PartySettings) -> Iterator[Journal]:
    """Take the party's state folder, and answer on its monitor address meanwhile."""
    with sole_user(settings.state):
        journal = Journal(settings.state)
        with suppress(OSError, ValueError):  # An edge that detects alone has no kit.
            own = x509.load_pem_x509_certificate((settings.kit / CERTIFICATE).read_bytes())
            expiry = journal.gauge("certificate_expiry_seconds", "Of its own, since 1970.")
            expiry.set(own.not_valid_after_utc.timestamp())
        with monitoring(settings.monitor, journal):
            journal.record("started", name=settings.name)
            yield journal


class Monitored(Protocol):
    registry: CollectorRegistry

    @property
    def trouble(self) -> str | None: ...


@contextmanager
def monitoring(address: str | None, service: Monitored) -> Iterator[None]:
    """Answer /health and /metrics meanwhile, if there is an address."""
    with ExitStack() as stack:
        if address:
            healthy = Gauge("cellward_healthy", "1 if /health says so.", registry=service.registry)
            healthy.set_function(lambda: not service.trouble)
            server = stack.enter_context(_monitor(address, service))
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            stack.callback(server.shutdown)
        yield


def _monitor(address: str, journal: Monitored) -> ThreadingHTTPServer:
    class Handler(MetricsHandler):
        registry = journal.registry
        timeout = 10

        def do_GET(self) -> None:
            if self.path.partition("?")[0] == "/metrics":
                super().do_GET()
            elif self.path == "/health":
                trouble = journal.trouble
                self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"healthy": not trouble, "trouble": trouble}).encode())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    server = ThreadingHTTPServer(host_and_port(address), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listen(address)
    return server
