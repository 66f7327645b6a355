"""What a live edge needs from a stream."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import polars as pl

Position = dict[str, int]
"""Where a lane goes on. Only its feed knows what the entries mean."""

_CAUSES = {
    "not JSON": "The message is not JSON.",
    "not a JSON object": "A record is not a JSON object.",
    "not a plain number": "A feature is not a plain number.",
    "thousands separator": "A number may have a thousands separator.",
    "not a time": "A time is not a time of the expected form.",
    "1970 and 2200": "A time is not between 1970 and 2200.",
    "identifier": "An identifier is too long, or has lost digits.",
    "not a label": "A label is not a label of a known form.",
    "row has no": "A row has no time or no subscriber.",
    "more than": "The message or its batch holds more than the edge reads.",
}
"""By a phrase of the parser's reason. Each text holds its phrase, so it may be redacted again."""


class DeadLetter(NamedTuple):
    """A message that could not be read. `reason` may quote from it."""

    value: bytes
    reason: str
    partition: int
    offset: int

    def redacted(self) -> "DeadLetter":
        """Without the message, and with one of a few fixed texts as its reason."""
        causes = (text for mark, text in _CAUSES.items() if mark in self.reason)
        return self._replace(value=b"", reason=next(causes, "The message cannot be read."))


@dataclass(frozen=True)
class Batch:
    rows: pl.DataFrame
    """As from `sift_rows`, with `lane` for the position."""
    dead: list[DeadLetter]


@dataclass(frozen=True)
class Assigned:
    """From now on the replica has these lanes. It must `seek` before it polls again."""

    lanes: list[int]


class Feed(Protocol):
    """A stream in lanes. All rows of a subscriber come in one lane, and one replica reads it."""

    def poll(self) -> Batch | Assigned | None:
        """Waits a fraction of a second at most. An outage may raise `CellwardError`."""

    def seek(self, positions: dict[int, Position]) -> None:
        """Go on from these. A lane without one starts where the feed sees fit."""

    def positions(self) -> dict[int, Position]:
        """For each lane, just after the batches so far."""

    def acknowledge(self, positions: dict[int, Position]) -> None:
        """All before these is durable."""

    def backlog(self) -> int | None:
        """How many messages wait, if that is known."""

    def drained(self) -> bool:
        """Whether the server answers and has nothing more."""

    def close(self) -> None: ...
