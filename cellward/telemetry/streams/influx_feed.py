"""A measurement followed as it grows.

InfluxDB cannot tell what was written since a moment, so each stretch of time is read twice: by the
head as soon as it has points, and by the tail, `lateness` behind, for those that came late.
"""

import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from cellward.telemetry.mapping import Mapping
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode_points
from cellward.telemetry.streams.feed import Assigned, Batch, Position
from cellward.telemetry.streams.influx_client import TIME, Influx, nanoseconds, with_time_as
from cellward.telemetry.streams.places import Measurement

BAD_POINTS = "bad points skipped"

_REST_SECONDS = 0.5
_PAGE_POINTS = 50_000
_PAGE_NANOSECONDS = 3600 * 10**9


class InfluxFeed:
    """A `Feed` of one lane, which it reads from the moment that `leading` says so."""

    _tail: int
    _head: int
    _horizon: int
    """The head reads no further, since later points may be half written."""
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
        self._leading, self._assigned = leading, False
        self.seek({})

    def poll(self) -> Batch | Assigned | None:
        if not self._assigned:
            time.sleep(_REST_SECONDS)
            self._assigned = self._leading()
            return Assigned([0]) if self._assigned else None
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
        self._moved, self._drained = time.monotonic(), False
        ahead, head = self._stretch(start)
        tail = max(self._tail, head - self._lateness)
        batch = self._fresh(ahead + self._read(self._tail, min(tail, start)))
        self._head, self._tail = head, tail
        self._seen = self._seen.filter(pl.col(TIME) >= tail)
        return batch

    def seek(self, positions: dict[int, Position]) -> None:
        start = positions.get(0, {}).get("tail", nanoseconds(self._influx.place.since))
        self._tail = self._head = self._horizon = start
        self._seen = pl.DataFrame(schema={TIME: pl.Int64, "hash": pl.UInt64})
        self._moved, self._drained = time.monotonic(), False

    def positions(self) -> dict[int, Position]:
        return {0: {"tail": self._tail}} if self._assigned else {}

    def acknowledge(self, positions: dict[int, Position]) -> None:
        pass

    def backlog(self) -> int | None:
        return None

    def drained(self) -> bool:
        return self._drained and time.monotonic() - self._moved < 4 * _REST_SECONDS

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

    def _stretch(self, start: int) -> tuple[list[pl.DataFrame], int]:
        """The points from `start` up to a gap or a page's worth, and the time just after them."""
        stop = min(start + _PAGE_NANOSECONDS, self._horizon)
        pages = list(self._influx.points(start, stop, f"LIMIT {_PAGE_POINTS}"))
        times = np.unique(np.concatenate([[start], *(page[TIME] for page in pages)]))
        if sum(map(len, pages)) == _PAGE_POINTS:  # Its last time may have more points.
            if len(times) == 1:
                return self._read(start, start + 1), start + 1
            times = times[:-1]
        head = int(times[np.argmax(np.diff(times, append=2**63 - 1) > self._gap)]) + 1
        return [page.filter(pl.col(TIME) < head) for page in pages], head

    def _at_rest(self) -> Batch | None:
        """While the head stands still so does the tail, and late points must be looked for."""
        if time.monotonic() - self._moved < self._lateness / 2e9:
            return None
        batch = self._fresh(self._read(self._tail, self._head))
        self._moved = time.monotonic()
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
