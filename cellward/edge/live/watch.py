"""Beside the scoring loop: which detector is in force, and what this replica reports."""

import logging
import os
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cellward.alerts.database import utc_now
from cellward.alerts.drift import DRIFT
from cellward.alerts.records import ReplicaStatus
from cellward.alerts.store import IncidentStore
from cellward.edge.keeper import CURRENT, OWN, current_model
from cellward.edge.live.detector import Detector
from cellward.edge.live.health import DEAD_LETTERS, ROWS, Health
from cellward.edge.live.tracker import CROWDED_OUT
from cellward.errors import CellwardError
from cellward.telemetry.streams.kafka_feed import SKIPPED

_LOSSES = {
    CROWDED_OUT: "Some subscribers go unscored: raise live.most_subscribers, or add a replica.",
    SKIPPED: "The broker deleted messages before the edge read them: raise the topic's retention.",
}
_NOTICE_SECONDS = 600
"""How long a notice stays up after the last sign of its cause."""


class Choice:
    """The newest model that passed the edge's check, or else the run's; an analyst's threshold."""

    def __init__(
        self, state: Path, features: tuple[str, ...], store: IncidentStore, first: Detector | None
    ) -> None:
        self._state, self._features, self._store = state, features, store
        self._fitted, self._stamp = first, 0
        self.detector: Detector | None = None

    def refresh(self) -> None:
        pointer = self._state / CURRENT
        stamp = pointer.stat().st_mtime_ns if pointer.exists() else 0
        if stamp != self._stamp and (kept := current_model(self._state)):
            if kept.model.features != self._features:
                raise CellwardError(f"The model in {pointer} reads other features: delete it.")
            self._fitted = Detector(kept.model, kept.threshold, private=kept.version != OWN)
            self._stamp = stamp
        if (chosen := self._fitted) is None:
            return
        if (applied := self._store.applied_threshold()) and applied.model == chosen.name:
            chosen = replace(chosen, threshold=chosen.threshold.changed(value=applied.value))
        before = self.detector
        if not before or (before.name, before.threshold) != (chosen.name, chosen.threshold):
            chosen.warm_up()
            self.detector = chosen
            log = logging.getLogger("cellward")
            log.info("Detecting with model %s above %.6g.", chosen.name, chosen.threshold.value)


class Reporter:
    def __init__(
        self,
        store: IncidentStore,
        health: Health,
        choice: Choice,
        privacy: Callable[[], dict[str, object]],
    ) -> None:
        self._store, self._health, self._choice, self._privacy = store, health, choice, privacy
        self._before, self._at = health.notes.copy(), time.monotonic()
        self._drift = health.drift
        self._seen_at = dict.fromkeys((*_LOSSES, DRIFT), self._at)

    def report(self) -> None:
        health, detector = self._health, self._choice.detector
        notes, now = health.notes.copy(), time.monotonic()
        self._store.report(
            ReplicaStatus.checked(
                replica=f"{socket.gethostname()}:{os.getpid()}",
                at=utc_now(),
                model=detector.name if detector else None,
                threshold=detector.threshold.value if detector else None,
                subscribers=health.subscribers,
                records=notes[ROWS],
                records_per_second=(notes[ROWS] - self._before[ROWS]) / (now - self._at),
                dead_letters=notes[DEAD_LETTERS],
                lag_records=health.backlog,
                lag_seconds=health.delay,
                **self._privacy(),
            )
        )
        news = {loss: text for loss, text in _LOSSES.items() if notes[loss] > self._before[loss]}
        if (drift := health.drift) and drift != self._drift:
            news[DRIFT] = str(drift)
        for kind, seen_at in self._seen_at.items():
            if kind in news:
                severity = drift.severity if drift and kind == DRIFT else "high"
                self._store.raise_notice(kind, news[kind], severity)
                self._seen_at[kind] = now
            elif now - seen_at > _NOTICE_SECONDS:
                self._store.clear_notice(kind)
                self._seen_at[kind] = float("inf")
        self._before, self._at, self._drift = notes, now, drift
