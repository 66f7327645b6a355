"""What a live edge needs from a stream."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import polars as pl

Position = dict[str, int]
"""Where a lane goes on. Only its feed knows what the entries mean."""


class DeadLetter(NamedTuple):
    value: bytes
    reason: str
    partition: int
    offset: int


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
