"""Rows in the order of arrival to the incidents that `score` finds in the same rows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from cellward.alerts.drift import Drift, DriftWatch
from cellward.alerts.evidence import Episodes, accumulate
from cellward.alerts.incidents import Incident, as_incidents
from cellward.arrays import Floats, Indices
from cellward.detector.scaling import scale
from cellward.edge.live.detector import Detector
from cellward.edge.live.rings import Rows, merge, settle
from cellward.edge.live.roll import Roll
from cellward.telemetry.cleaning import counter_rates
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.names import is_rnti
from cellward.telemetry.rows import feature_columns
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

WINDOWS = "windows scored"
LATE = "rows too late to score"
CROWDED_OUT = "rows not scored, for want of room for their subscriber"

_ROWS_IN_GAP = 5
"""At most, where `max_gap` was fitted to the sampling interval."""
_SUBSCRIBERS_AT_ONCE = 2048
"""Their rows fit the processor's cache."""
_QUIET = -np.inf
"""Stored for a score below its own model's threshold, so that a swap needs no rescoring."""
_DAY = 86_400_000_000


@dataclass
class Findings:
    """What happened since the last checkpoint."""

    ongoing: list[Incident] = field(default_factory=list)
    closed: list[Incident] = field(default_factory=list)
    raising: list[pl.DataFrame] = field(default_factory=list)
    """The rows of the windows that raised incidents."""
    scores: list[pl.DataFrame] = field(default_factory=list)


class Tracker:
    def __init__(
        self,
        mapping: Mapping,
        detector: Detector,
        notes: Counter[str],
        *,
        lateness: float,
        most_subscribers: int,
        keep_scores: bool = False,
    ) -> None:
        self.roll = Roll(most_subscribers)
        self.listened = 0.0
        """Seconds in which rows were arriving. The caller advances it."""
        self._mapping, self._notes, self._keep_scores = mapping, notes, keep_scores
        self._lateness, self._gap = round(lateness * 1e6), mapping.max_gap * 1e6
        self._context = max(detector.window - 1, 1) + _ROWS_IN_GAP * bool(mapping.counters)
        self._room = self._context + math.ceil(_ROWS_IN_GAP * lateness / mapping.max_gap) + 2
        self._shape = len(mapping.features), np.float64 if mapping.counters else np.float32
        self._stored = Rows.blank(most_subscribers * self._room, *self._shape)
        self._found = Findings()
        self.use(detector)

    def use(self, detector: Detector) -> None:
        """From the next row on. Its window must be that of the first detector."""
        self.detector = detector
        self._watch = DriftWatch(detector.threshold, detector.window, self._mapping.max_gap)

    def drift(self) -> Drift | None:
        """The latest."""
        del self._watch.drifts[:-1]
        return next(iter(self._watch.drifts), None)

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """An RNTI is unique only in its cell, so it is named cell/RNTI, as in a file.

        A subscriber that is tracked under a bare RNTI keeps that name until it leaves. Under an
        older run's mapping, the first cell to use an RNTI gets the bare name too.
        """
        if not is_rnti(self._mapping.entity):
            return rows
        roll, names, first = self.roll, [], dict[str, str | None]()
        for rnti, cell in rows.select("entity", "cell").iter_rows():
            if rnti not in first:
                slot = roll.slot.get(rnti)
                known = None if slot is None else self._stored.facts["cell"][slot * self._room]
                newcomer = None if self._mapping.rnti_with_cell else cell
                first[rnti] = newcomer if known is None else roll.cells[known]
            own = cell is None or (first[rnti] == cell and f"{cell}/{rnti}" not in roll.slot)
            names.append(rnti if own else f"{cell}/{rnti}")
        return rows.with_columns(entity=pl.Series(names, dtype=pl.String))

    def take(self, rows: pl.DataFrame, segment: int) -> None:
        """Score a feed's rows, which the checkpoint `segment` will store."""
        for slots, new, bounds in self._by_subscriber(rows, segment):
            self._advance(slots, new, bounds, self._lateness)

    def settle(self, slots: Indices | None = None) -> None:
        """Wait no longer for the late rows of these subscribers, or of all."""
        slots = self.roll.in_use() if slots is None else slots
        none = Rows.blank(0, *self._shape)
        for start in range(0, len(slots), _SUBSCRIBERS_AT_ONCE):
            some = slots[start : start + _SUBSCRIBERS_AT_ONCE]
            self._advance(some, none, np.zeros(len(some) + 1, np.int64), -1)

    def sweep(self, clocks: dict[int, int]) -> None:
        """Let go of the subscribers that left. `clocks` holds each lane's time, in microseconds.

        One has left when both its lane's clock and ours say so. A wrong clock at the source
        deceives only the first, and an outage only the second.
        """
        roll, patience = self.roll, self._gap + self._lateness
        slots = roll.in_use()
        crowded = len(slots) == len(roll.rings)
        slots = slots[np.isin(roll.lane[slots], list(clocks))]
        now = np.zeros(len(slots), np.int64)
        for lane, clock in clocks.items():
            now[roll.lane[slots] == lane] = clock
        behind = now - roll.rings["newest"][slots]
        unheard = (self.listened - roll.heard[slots]) * 1e6 > patience
        gone = (unheard & (np.abs(behind) > patience)) | (crowded & (behind > patience))
        slots, now = slots[gone], now[gone]
        self.settle(slots[roll.rings["size"][slots] > 0])
        roll.rings["size"][slots] = 0
        # Evidence outlives the rows until silence has worn it off: ask what a quiet window finds.
        trial, quiet = roll.evidence[slots], np.full(len(slots), _QUIET, np.float32)
        then = np.maximum(now - int(2 * patience), trial["seen"] + 1)
        from_future = trial["seen"] > now + _DAY
        self._accumulate(trial, np.arange(len(slots)), then, quiet)
        slots = slots[(roll.evidence["level"][slots] == 0) | (trial["level"] == 0) | from_future]
        last = roll.evidence[slots]
        self._found.closed += as_incidents(last[last["open"]], roll.names)
        roll.evidence["open"][slots] = False
        roll.release(slots)

    def findings(self) -> Findings:
        roll, found = self.roll, self._found
        evidence = roll.evidence[: len(roll.names)]
        grown = np.flatnonzero(evidence["open"] & (evidence["end"] != roll.told[: len(evidence)]))
        roll.told[grown] = evidence["end"][grown]
        found.ongoing, self._found = as_incidents(evidence[grown], roll.names), Findings()
        return found

    def suspects(self) -> list[str]:
        """The subscribers with an open incident."""
        names = self.roll.names
        return [names[slot] for slot in np.flatnonzero(self.roll.evidence["open"][: len(names)])]

    def restore(self, table: pl.DataFrame, segments: Iterable[pl.DataFrame]) -> None:
        """Go on from a roll's `table` and the stored rows, which have a column `segment`."""
        if (largest := int(table["size"].to_numpy().max(initial=0))) > self._room:
            self._room = largest  # The lateness or the window was longer then.
            self._stored = Rows.blank(len(self.roll.rings) * largest, *self._shape)
        spans = table.filter(pl.col("size") > 0).select("entity", "oldest", "newest")
        for rows in segments:
            rows = rows.join(spans, "entity").filter(pl.col("time").is_between("oldest", "newest"))
            for slots, new, bounds in self._by_subscriber(rows, rows["segment"].to_numpy()):
                block, starts, _ = self._merged(slots, new, bounds)
                self._store(block, starts, slots, np.empty(0, np.int64), 0)
        self.roll.restore(table)

    def _by_subscriber(
        self, rows: pl.DataFrame, segment: int | Indices
    ) -> Iterator[tuple[Indices, Rows, Indices]]:
        """Some subscribers' slots at a time, the sorted rows, and where each one's begin."""
        slots = self.roll.slots(rows["entity"].to_list())
        new = Rows.blank(rows.height, *self._shape)
        new.facts["time"], new.facts["segment"] = rows["time"].to_numpy(), segment
        new.facts["cell"] = self.roll.cell_numbers(rows["cell"])
        for number, name in enumerate(feature_columns(self._mapping)):
            new.values[:, number] = rows[name].to_numpy()
        order = np.lexsort((new.facts["time"], slots))[np.count_nonzero(slots < 0) :]
        self._notes[CROWDED_OUT] += rows.height - len(order)
        slots, new = slots[order], Rows(*(part.take(order, 0) for part in new))
        self.roll.lane[slots] = rows["lane"].to_numpy()[order]
        bounds = np.append(np.flatnonzero(np.diff(slots, prepend=-1)), len(slots))
        for a, b in pairwise([*range(0, len(bounds) - 1, _SUBSCRIBERS_AT_ONCE), len(bounds) - 1]):
            yield slots[bounds[a:b]], new, bounds[a : b + 1]

    def _merged(self, slots: Indices, new: Rows, bounds: Indices) -> tuple[Rows, Indices, Indices]:
        rings, counters = self.roll.rings, bool(self._mapping.counters)
        size = rings["size"][slots].sum() + bounds[-1] - bounds[0]
        block = Rows.blank(size, *self._shape)
        starts, late = merge(self._stored, rings, slots, new, bounds, block, counters)
        return block.first(starts[-1]), starts, late

    def _store(
        self, block: Rows, starts: Indices, slots: Indices, ends: Indices, lateness: int
    ) -> Indices:
        is_end = np.zeros(len(block.facts), bool)
        is_end[ends] = True
        rings = self.roll.rings
        return settle(block, starts, is_end, self._stored, rings, slots, self._context, lateness)

    def _advance(self, slots: Indices, new: Rows, bounds: Indices, lateness: int) -> None:
        roll, detector = self.roll, self.detector
        block, starts, late = self._merged(slots, new, bounds)
        self._notes[LATE] += int(late.sum())
        roll.heard[slots[late < np.diff(bounds)]] = self.listened
        rows = self._telemetry(block, np.repeat(slots, np.diff(starts)))
        ends = window_ends(rows, detector.window)
        ends = ends[rows.time[ends] > roll.rings["settled"][rows.subscriber[ends]]]
        verdicts = block.facts["score"]
        unscored = np.isnan(verdicts)
        changed = np.flatnonzero(unscored)
        block.scaled[changed] = scale(np.nan_to_num(rows.values[changed], copy=False))
        if not self._mapping.counters:  # Otherwise a later row may still give a first one its rate.
            verdicts[changed] = _QUIET
        if len(fresh := ends[unscored[ends]]):
            scores = detector.score(block.scaled, fresh)
            scores = detector.threshold.levelled(scores, roll.cells, block.facts["cell"][fresh])
            alerts = scores > np.float64(detector.threshold.value)
            counted = self._watch.discounted(rows.subscriber[fresh], rows.time[fresh], scores)
            verdicts[fresh] = np.where(alerts, counted, _QUIET)
            self._notes[WINDOWS] += len(fresh)
            if self._keep_scores:
                table = self._identified(rows, fresh)
                self._found.scores.append(table.with_columns(score=scores, alert=alerts))
        due = self._store(block, starts, slots, ends, lateness)
        owners, times = rows.subscriber[due], rows.time[due]
        closed = self._accumulate(roll.evidence, owners, times, verdicts[due])
        self._found.closed += as_incidents(closed, roll.names)
        raised = times == roll.evidence["raised"][owners]
        for episode in closed:
            raised |= (times == episode["raised"]) & (owners == episode["subscriber"])
        if raised.any():
            self._found.raising.append(self._windows(block, rows, due[raised], starts))

    def _accumulate(
        self, state: Episodes, owners: Indices, times: Indices, verdicts: Floats
    ) -> Episodes:
        return accumulate(state, owners, times, verdicts, _QUIET, self.detector.window, self._gap)

    def _telemetry(self, block: Rows, owners: Indices) -> Telemetry:
        """Its subscribers are slots, in no order, and its empty values are still NaN."""
        mapping, time = self._mapping, np.ascontiguousarray(block.facts["time"])
        values = block.values.astype(np.float32, copy=bool(mapping.counters))
        for name in mapping.counters:
            column = mapping.features.index(name)
            readings = block.values[:, column]
            values[:, column] = counter_rates(readings, owners, time, mapping.max_gap, Counter())
        return Telemetry(mapping, (), owners, time, values, None, (), None, {})

    def _identified(self, rows: Telemetry, some: Indices) -> pl.DataFrame:
        names = [self.roll.names[slot] for slot in rows.subscriber[some].tolist()]
        return pl.DataFrame({"entity": names, "time": rows.time[some]})

    def _windows(
        self, block: Rows, rows: Telemetry, ends: Indices, starts: Indices
    ) -> pl.DataFrame:
        """The rows that the windows need, in the form of a feed's."""
        firsts = np.maximum(
            ends - self._context, starts[np.searchsorted(starts, ends, "right") - 1]
        )
        some = np.concatenate([np.arange(a, b + 1) for a, b in zip(firsts, ends, strict=True)])
        cells = pl.Series("cell", self.roll.cells, pl.String).gather(block.facts["cell"][some])
        columns = zip(feature_columns(self._mapping), block.values[some].T, strict=True)
        features = (pl.Series(name, column, nan_to_null=True) for name, column in columns)
        return self._identified(rows, some).with_columns(cells, *features)
