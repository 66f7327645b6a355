"""What a running service tells its operator: audit log, log lines, /health and /metrics."""

import fcntl
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography import x509
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from cellward.errors import CellwardError
from cellward.federation.audit import AUDIT_LOG, AuditLog
from cellward.federation.kit import CERTIFICATE, PartySettings
from cellward.federation.monitor import monitoring

_log = logging.getLogger("cellward")


class Journal:
    """No telemetry and no shares belong here. An edge's verdicts do, so its log is private."""

    def __init__(self, state: Path) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._audit = AuditLog(state / AUDIT_LOG)
        self._events = Counter(
            "cellward_events", "Entries of the audit log.", ["event"], registry=self.registry
        )
        self._round = self.gauge("round", "The latest round that this party saw.")
        self.trouble: str | None = "The service is starting."

    @property
    def public_trouble(self) -> str | None:
        """What is reported here is about links, disks and rounds, and so is public."""
        return self.trouble

    def gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"cellward_{name}", meaning, registry=self.registry)

    def record(self, event: str, **fields: object) -> None:
        # First, since the disk may be full.
        readable = {name: value for name, value in fields.items() if name != "total"}
        _log.info("%s %s", event, json.dumps(readable, ensure_ascii=False))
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
        with monitoring(settings, journal):
            journal.record("started", name=settings.name)
            yield journal
