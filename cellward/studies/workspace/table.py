"""One reading of telemetry, with its scores and all that has been worked out from it."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeVar, TypeVarTuple, cast

import numpy as np

from cellward.alerts.drift import Drift
from cellward.alerts.verdicts import Verdict, labelled
from cellward.arrays import Floats, Indices
from cellward.detector.explain.surrogate import Surrogate, importance, surrogate
from cellward.detector.model import Model
from cellward.detector.threshold import Threshold
from cellward.errors import CellwardError
from cellward.studies.progress import SILENT, Progress
from cellward.studies.scoring import levelled, score_windows
from cellward.studies.workspace.sweep import Sweep
from cellward.telemetry.streams.places import Measurement, stream_at
from cellward.telemetry.table import Telemetry

RECENT = timedelta(hours=24)
REREAD_SECONDS = 30

Options = TypeVarTuple("Options")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Scored:
    model: Model
    telemetry: Telemetry
    ends: Indices
    values: Floats
    fitted: Threshold | None
    """The model's, where it is known. It has levelled `values`, and drift is judged by it."""

    def __post_init__(self) -> None:
        for name in ("sweep", "drifts", "surrogate", "importance"):
            object.__setattr__(self, name, lru_cache(maxsize=2)(getattr(self, name)))

    def sweep(self, verdicts: tuple[Verdict, ...] = ()) -> Sweep:
        telemetry = labelled(self.telemetry, verdicts) if verdicts else self.telemetry
        window = self.model.architecture.window
        return Sweep(telemetry, self.ends, self.values, window, self.fitted)

    def drifts(self, threshold: float) -> list[Drift]:
        return self.sweep().watched(threshold)[1]

    def surrogate(self, threshold: float) -> Surrogate:
        return surrogate(self.model, self.telemetry, self.ends, self.values > np.float64(threshold))

    def importance(self, threshold: float) -> dict[str, float]:
        alerts = self.values > np.float64(threshold)
        return importance(self.model, self.telemetry.values, self.ends, alerts)


class Table:
    def __init__(self, telemetry: Telemetry) -> None:
        self.telemetry = telemetry
        self._scored: Scored | None = None
        self._scoring = threading.Lock()

        @lru_cache(maxsize=256)
        def remembered(work: Callable[..., object], *options: Hashable) -> object:
            return work(telemetry, *options)

        self._remembered = remembered

    def once(self, work: Callable[[Telemetry, *Options], Result], *options: *Options) -> Result:
        """`work(telemetry, *options)`, which is done only the first time."""
        return cast(Result, self._remembered(work, *options))

    def scored(
        self, model: Model, fitted: Threshold | None = None, progress: Progress = SILENT
    ) -> Scored:
        if model.features != self.telemetry.mapping.features:
            raise CellwardError(
                f"The model reads other KPIs: give --features {','.join(model.features)}"
            )
        with self._scoring:
            if self._scored is None or self._scored.model.digest != model.digest:
                ends, values = score_windows(model, self.telemetry, progress=progress)
                values = levelled(fitted, self.telemetry, ends, values) if fitted else values
                self._scored = Scored(model, self.telemetry, ends, values, fitted)
            return self._scored


@dataclass
class Feed:
    """A stream, read again in the background while somebody looks. No page waits for it."""

    read: Callable[[], Table]
    table: Table | None = None
    trouble: str | None = None
    """Why the last reading failed. An earlier one stays in `table`."""
    _due: float = 0
    _reading: threading.Lock = field(default_factory=threading.Lock)

    def refresh(self) -> None:
        if time.monotonic() >= self._due and self._reading.acquire(blocking=False):
            threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        start = time.monotonic()
        try:
            self.table, self.trouble = self.read(), None
        except (CellwardError, OSError) as error:
            self.trouble = str(error)
        finally:
            # A large stream is read for a fifth of the time at most.
            pause = 5 if self.trouble else max(REREAD_SECONDS, 4 * (time.monotonic() - start))
            self._due = time.monotonic() + pause
            self._reading.release()


def recent(urls: Sequence[str]) -> list[str]:
    """A measurement without `since=` is read from a day before its newest point."""
    return [_recent(url) for url in urls]


def _recent(url: str) -> str:
    from cellward.telemetry.streams.influx_client import Influx, nanoseconds

    place = stream_at(url)
    if not isinstance(place, Measurement) or "since" in place.model_fields_set:
        return url
    with closing(Influx(place)) as influx:
        # A point from a clock that runs far ahead must not hide all the others.
        until = min(place.until, datetime.now(UTC) + RECENT / 24)
        newest = influx.first(0, nanoseconds(until), backwards=True)
    if newest is None:
        return url
    since = datetime.fromtimestamp(newest // 10**9, UTC) - RECENT
    return f"{url}{'&' if '?' in url else '?'}since={since.isoformat()}"
