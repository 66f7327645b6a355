"""The scoring loop: take a batch, score it, and every few seconds write a checkpoint aside."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from statistics import median_low

import polars as pl

from cellward.alerts.database import Unavailable
from cellward.edge.live.archive import Archive
from cellward.edge.live.checkpoints import Checkpoint, Checkpoints, Fenced
from cellward.edge.live.detector import Detector
from cellward.edge.live.health import DEAD_LETTERS, SAVED, Health
from cellward.edge.live.parcels import parcels_of
from cellward.edge.live.settings import Live
from cellward.edge.live.tracker import Findings, Tracker
from cellward.errors import CellwardError
from cellward.telemetry.streams.decoding import has_values
from cellward.telemetry.streams.feed import Assigned, Batch, DeadLetter, Feed, Position

_MOST_UNSAVED_ROWS = 300_000
_MOST_UNSAVED_LETTER_BYTES = 32 << 20
_RETRY_SECONDS = 1.0


class Pipeline:
    def __init__(
        self,
        live: Live,
        feed: Feed,
        checkpoints: Checkpoints,
        archive: Archive,
        health: Health,
        detector: Callable[[], Detector | None],
        mask: Callable[[Batch], Batch] | None = None,
    ) -> None:
        self._mask = mask
        self._live, self._feed, self._health, self._detector = live, feed, health, detector
        self._checkpoints, self._archive, self._mapping = checkpoints, archive, archive.mapping
        self._lateness = live.lateness(self._mapping)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[tuple[dict[int, Position], int]] | None = None
        self._lanes: list[int] = []
        self._forget()

    def run(self) -> None:
        """Until the health's `stopping` is set."""
        try:
            while not self._health.stopping.is_set():
                self.step()
            self._save_now()
        except Fenced:
            pass
        finally:
            self._health.stopping.set()
            self._writer.shutdown()

    def step(self) -> None:
        try:
            if self._lanes and not self._owner:
                self._restore()
            self._follow_model()
            news = self._feed.poll()
            if isinstance(news, Assigned):
                self._move_to(news.lanes)
            elif news:
                self._take(self._mask(news) if self._mask else news)
            else:
                self._rest()
            self._health.report("source", None)
        except Fenced:
            self._forget()
        except CellwardError as error:
            self._health.report("source", str(error))
            self._health.stopping.wait(_RETRY_SECONDS)
        try:
            self._keep_up()
        except Fenced:
            self._forget()

    def _forget(self) -> None:
        """Drop all that no checkpoint holds. It is read again."""
        self._owner, self._segment = "", 0
        self._tracker: Tracker | None = None
        self._rows: list[pl.DataFrame] = []
        self._dead: list[DeadLetter] = []
        self._medians: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=3))
        self._saved = self._heard = self._probed = time.monotonic()
        self._unsaved = self._unsettled = False

    def _restore(self) -> None:
        self._forget()
        claim = self._checkpoints.claim(self._lanes)
        if detector := self._detector():
            self._tracker = Tracker(
                self._mapping,
                detector,
                self._health.notes,
                lateness=self._lateness,
                most_subscribers=self._live.most_subscribers,
                keep_scores=bool(self._live.scores_to),
            )
            if claim.roll is not None:
                self._tracker.restore(claim.roll, self._checkpoints.needed_rows(claim))
        self._owner, self._segment, self._unsettled = claim.owner, claim.segment + 1, True
        self._heard = time.monotonic()
        self._feed.seek(claim.positions)

    def _move_to(self, lanes: list[int]) -> None:
        same, self._lanes = lanes == self._lanes, lanes
        self._health.lanes = len(lanes)
        self._save_now()
        if same and self._owner:
            self._feed.seek(self._feed.positions())
        else:
            self._restore()

    def _follow_model(self) -> None:
        detector, tracker = self._detector(), self._tracker
        if detector and tracker and detector.window == tracker.detector.window:
            if detector is not tracker.detector:
                tracker.use(detector)
        elif detector and self._owner and self._lanes:  # The rings need another size.
            self._save_now()
            self._restore()

    def _take(self, batch: Batch) -> None:
        rows, now = batch.rows, time.monotonic()
        self._dead += batch.dead
        self._health.notes[DEAD_LETTERS] += len(batch.dead)
        self._unsaved = True
        if rows.is_empty():
            self._rest()
            return
        if tracker := self._tracker:
            tracker.listened += min(now - self._heard, self._mapping.max_gap)
            tracker.take(rows := tracker.named(rows), self._segment)
        self._rows.append(rows)
        self._heard, self._unsettled = now, True
        self._health.scored(time.time() - rows["time"].to_numpy() / 1e6)

    def _rest(self) -> None:
        """A stream that has stopped moves no clock, so ours ends the wait for late rows."""
        now = time.monotonic()
        waited = now - self._heard > self._lateness and now - self._probed > _RETRY_SECONDS
        if self._tracker and self._unsettled and waited:
            self._probed = now
            if self._feed.drained():
                self._tracker.settle()
                self._unsettled, self._unsaved = False, True

    def _keep_up(self) -> None:
        """Start a checkpoint when one is due. If they fall far behind, reading waits for them."""
        full = sum(map(len, self._rows)) > _MOST_UNSAVED_ROWS
        full |= sum(len(letter.value) + 200 for letter in self._dead) > _MOST_UNSAVED_LETTER_BYTES
        if self._writing and (full or self._writing.done()):
            self._finish()
        if full or time.monotonic() - self._saved >= self._live.checkpoint_seconds:
            self._health.backlog = self._feed.backlog()
            if self._unsaved and not self._writing:
                self._begin()

    def _save_now(self) -> None:
        self._finish()
        if self._unsaved:
            self._begin()
            self._finish()

    def _finish(self) -> None:
        if writing := self._writing:
            wait([writing])
            self._writing = None
            positions, rows = writing.result()
            self._health.notes[SAVED] += rows
            if positions:
                self._feed.acknowledge(positions)

    def _begin(self) -> None:
        rows = pl.concat(self._rows) if self._rows else None
        found, roll, suspects = Findings(), None, []
        if tracker := self._tracker:
            if rows is not None:
                for lane, middle in rows.group_by("lane").agg(pl.median("time")).iter_rows():
                    self._medians[lane].append(int(middle))
            tracker.sweep({lane: median_low(times) for lane, times in self._medians.items()})
            found, roll, suspects = tracker.findings(), tracker.roll.table(), tracker.suspects()
            self._health.subscribers, self._health.drift = roll.height, tracker.drift()
        point = Checkpoint(self._owner, self._segment, self._feed.positions(), roll, {}, [], False)
        self._writing = self._writer.submit(self._write, point, rows, found, suspects, self._dead)
        self._rows, self._dead, self._unsaved = [], [], False
        self._segment, self._saved = self._segment + 1, time.monotonic()

    def _write(
        self,
        point: Checkpoint,
        rows: pl.DataFrame | None,
        found: Findings,
        suspects: list[str],
        dead: list[DeadLetter],
    ) -> tuple[dict[int, Position], int]:
        """On the writer's thread. Returns the positions and the count of rows now durable."""
        tiers = {} if rows is None else self._archive.divide(rows)
        accused = [*suspects, *(incident.entity for incident in found.closed)]
        close = [table.with_columns(lane=pl.lit(0, pl.Int32)) for table in found.raising]
        if rows is not None and accused:
            close.append(rows.filter(pl.col("entity").is_in(accused)))
        if close:
            tiers["incident"] = pl.concat(close, how="diagonal_relaxed")
        point = replace(
            point,
            rows=tiers,
            parcels=parcels_of(found, dead, rows if self._live.copy_to else None),
            heard=rows is not None and has_values(rows).any(),
        )
        while True:
            try:
                if self._checkpoints.outbox_bytes() > self._live.outbox_megabytes * 1e6:
                    raise Unavailable("The outbox is full, so the edge waits for its receivers.")
                self._checkpoints.save(point)
            except Unavailable as error:
                self._health.report("checkpoint", str(error))
                if self._health.stopping.wait(_RETRY_SECONDS):
                    raise Fenced from None  # No later checkpoint may leap over this one.
            else:
                self._health.report("checkpoint", None)
                return point.positions, 0 if rows is None else rows.height
