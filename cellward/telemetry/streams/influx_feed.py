"""A measurement followed as it grows.

InfluxDB cannot tell what was written since a moment, so each stretch of time is read twice: by the
head as soon as it has points, and by the tail, `lateness` behind, for those that came late.
"""

import time
from collections import Counter
from collections.abc import Callable

import polars as pl

from cellward.telemetry.mapping import Mapping
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode_points
from cellward.telemetry.streams.feed import Assigned, Batch, Position
from cellward.telemetry.streams.influx_client import TIME, Influx, nanoseconds, with_time_as
from cellward.telemetry.streams.places import Measurement

BAD_POINTS = "bad points skipped"

_REST_SECONDS = 0.5
_PAGE_POINTS = 100_000


class InfluxFeed:
    """A `Feed` of one lane, which it reads from the moment that `leading` says so."""

    _tail: int
    _head: int
    _horizon: int
    """The head reads no further, since later points may be half written."""
    _span: int
    _seen: pl.DataFrame
    """Time and hash of the points between tail and head."""

    def __init__(
        self,
        place: Measurement,
        mapping: Mapping,
        notes: Counter[str],
        *,
        lateness: float,
        leading: Callable[[], bool],
    ) -> None:
        self._influx, self._mapping, self._notes = Influx(place), mapping, notes
        self._gap = int(mapping.max_gap * 1e9)
        self._lateness = int(lateness * 1e9)
        self._longest = self._lateness or self._gap
        self._leading, self._assigned = leading, False
        self.seek({})

    def poll(self) -> Batch | Assigned | None:
        if not self._assigned:
            time.sleep(_REST_SECONDS)
            self._assigned = self._leading()
            return Assigned([0]) if self._assigned else None
        self._drained = False
        if self._head >= self._horizon:
            now = min(time.time_ns(), nanoseconds(self._influx.place.until))
            newest = self._influx.first(self._head, now, backwards=True)
            # A write that is under way shows only some of its points: let it finish.
            time.sleep(_REST_SECONDS)
            if newest is None:
                return self._at_rest()
            self._horizon = newest + 1
        start = self._next_stretch()
        if start is None:
            self._horizon = self._head
            return self._at_rest()
        stop = min(start + self._span, self._horizon)
        ahead = self._read(start, stop)
        head = max((int(page[TIME].to_numpy().max()) + 1 for page in ahead), default=stop)
        tail = max(self._tail, head - self._lateness)
        batch = self._fresh(ahead + self._read(self._tail, min(tail, start)))
        crowded = sum(page.height for page in ahead) > _PAGE_POINTS
        self._span = max(self._span // 2, 1) if crowded else min(self._span * 2, self._longest)
        self._head, self._tail = head, tail
        self._seen = self._seen.filter(pl.col(TIME) >= tail)
        return batch

    def seek(self, positions: dict[int, Position]) -> None:
        start = positions.get(0, {}).get("tail", nanoseconds(self._influx.place.since))
        self._tail = self._head = self._horizon = start
        self._span = self._longest
        self._seen = pl.DataFrame(schema={TIME: pl.Int64, "hash": pl.UInt64})
        self._drained = False

    def positions(self) -> dict[int, Position]:
        return {0: {"tail": self._tail}} if self._assigned else {}

    def acknowledge(self, positions: dict[int, Position]) -> None:
        pass

    def backlog(self) -> int | None:
        return None

    def drained(self) -> bool:
        return self._drained

    def close(self) -> None:
        self._influx.close()

    def _next_stretch(self) -> int | None:
        """Where to read on. The head leaps no gap to a time that stands alone: it may be wild."""
        found = self._influx.first(self._head, self._horizon)
        while found is not None and found > self._head + self._gap:
            after = self._influx.first(found + 1, self._horizon)
            if after is not None and after - found <= self._gap:
                break
            found = after
        return found

    def _at_rest(self) -> Batch | None:
        batch = self._fresh(self._read(self._tail, self._head))
        self._drained = batch is None
        return batch

    def _read(self, start: int, stop: int) -> list[pl.DataFrame]:
        return list(self._influx.points(start, stop)) if start < stop else []

    def _fresh(self, pages: list[pl.DataFrame]) -> Batch | None:
        if not pages:
            return None
        points = pl.concat(pages, how="diagonal_relaxed")
        # A column's type depends on the values that share the page, and its hash must not.
        plain = points.cast({pl.Int64: pl.Float64}).cast(pl.String)
        marks = pl.DataFrame({TIME: points[TIME], "hash": plain.hash_rows() ^ points[TIME].hash()})
        new = ~marks["hash"].is_in(self._seen["hash"].implode())
        if not new.any():
            return None
        self._seen = pl.concat([self._seen, marks.filter(new)], rechunk=True)
        points = with_time_as(points.filter(new), self._mapping.time)
        rows, refused = decode_points(points, self._mapping, self._notes)
        self._notes[BAD_POINTS] += len(refused)
        return Batch(rows.drop(POSITION).with_columns(lane=pl.lit(0, pl.Int32)), [])
