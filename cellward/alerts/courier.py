"""Carries the outbox to one sink, in order and at least once."""

import logging
import threading
from contextlib import closing, suppress

from cellward.alerts import outbox
from cellward.alerts.database import Database, Unavailable
from cellward.alerts.records import Event
from cellward.errors import CellwardError

POLL_SECONDS = 0.1
LONGEST_PAUSE = 30.0
_log = logging.getLogger("cellward")


class Refused(CellwardError):
    """The sink objects to the content, so sending the same again cannot help."""


class Sink:
    batch = 100

    def send(self, events: list[Event]) -> None:
        """Return once the receiver has them all; raise otherwise."""
        raise NotImplementedError

    def idle(self) -> None:
        """Called whenever the sink has had everything."""

    def close(self) -> None:
        pass


class Courier(threading.Thread):
    """A thread for each sink, so that a dead one holds up nothing else."""

    def __init__(self, database: Database, reader: str, sink: Sink) -> None:
        super().__init__(name=f"courier {reader}", daemon=True)
        self._database, self._reader, self._sink = database, reader, sink
        self._trouble: str | None = ""  # Unknown: an earlier run may have left a note.
        self.stopping = threading.Event()

    def run(self) -> None:
        pause = POLL_SECONDS
        with closing(self._sink):
            while not self.stopping.is_set():
                try:
                    busy = self._step()
                except Exception as error:  # Whatever it is, the events stay and are tried again.
                    self._report(error)
                    pause = min(2 * pause, LONGEST_PAUSE)
                else:
                    self._report(None)
                    pause = POLL_SECONDS
                    if busy:
                        continue
                self.stopping.wait(pause)

    def _step(self) -> bool:
        with self._database.reading() as db:
            events = outbox.waiting(db, self._reader, self._sink.batch)
        if events:
            self._carry(events)
        if len(events) < self._sink.batch:
            self._sink.idle()
        return len(events) == self._sink.batch

    def _carry(self, events: dict[int, Event]) -> None:
        refusal = None
        try:
            self._sink.send(list(events.values()))
        except Refused as error:
            if len(events) > 1:  # One bad event must not take the others with it.
                for position, event in events.items():
                    self._carry({position: event})
                return
            refusal = str(error)
            _log.warning("%s refused an event for good: %s", self._reader, refusal)
        with self._database.writing() as db:
            outbox.advance(db, self._reader, max(events), refusal)

    def _report(self, error: Exception | None) -> None:
        expected = isinstance(error, CellwardError)
        trouble = None if error is None else str(error) if expected else type(error).__name__
        if trouble == self._trouble:
            return
        if trouble:
            _log.warning("%s: %s", self._reader, trouble, exc_info=None if expected else error)
        with suppress(Unavailable):
            with self._database.writing() as db:
                outbox.note_trouble(db, self._reader, trouble)
            self._trouble = trouble
