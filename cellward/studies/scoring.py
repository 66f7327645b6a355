"""`score`: a run's verdict on every full window of some telemetry."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from cellward.alerts.drift import Drift, discount_drift
from cellward.alerts.explaining import explained
from cellward.alerts.incidents import Incident, find_incidents
from cellward.arrays import Flags, Floats, Indices
from cellward.detector.model import Model
from cellward.detector.threshold import Threshold
from cellward.errors import CellwardError
from cellward.files import whole_file
from cellward.studies.data import Data, Place, read, refuse_to_overwrite
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import THREATS, Run
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends
from cellward.threats.classifier import Classifier
from cellward.threats.naming import named

_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Scores:
    run: Run
    telemetry: Telemetry
    ends: Indices
    """(windows,) the row of `telemetry` that ends each window, ascending."""
    values: Floats
    """(windows,)"""

    @property
    def alerts(self) -> Flags:
        return self.values > np.float64(self.run.threshold.value)

    @cached_property
    def _watched(self) -> tuple[Floats, list[Drift]]:
        window = self.run.model.architecture.window
        return discount_drift(self.telemetry, self.ends, self.values, self.run.threshold, window)

    @property
    def drifts(self) -> list[Drift]:
        return self._watched[1]

    @cached_property
    def incidents(self) -> list[Incident]:
        window = self.run.model.architecture.window
        threshold = self.run.threshold.value
        found = find_incidents(self.telemetry, self.ends, self._watched[0], threshold, window)
        found = explained(
            found, self.telemetry, self.run.model, private=self.run.record.budget is not None
        )
        if (folder := self.run.folder / THREATS).is_dir():
            found = named(found, self.telemetry, window, Classifier.load(folder))
        return found

    def summary(self) -> dict[str, str]:
        accused = {incident.entity for incident in self.incidents}
        return {
            "Windows scored": f"{len(self.ends):,}",
            "Alerts": f"{self.alerts.sum():,}",
            "Incidents": f"{len(self.incidents):,}, of {len(accused):,} subscriber(s)",
            "Drift": "\n".join(map(str, self.drifts)) or "none",
        }

    def frame(self) -> pl.DataFrame:
        """The columns entity, time, score and alert, by subscriber and then by time."""
        names = pl.Series(self.telemetry.subscribers, dtype=pl.Enum(self.telemetry.subscribers))
        return pl.DataFrame(
            {
                "entity": names.gather(self.telemetry.subscriber[self.ends]),
                "time": pl.Series(self.telemetry.time[self.ends]).cast(pl.Datetime("us", "UTC")),
                "score": self.values,
                "alert": self.alerts.astype(np.int8),
            }
        )

    def write(self, out: Place | None, incidents: Place | None) -> None:
        """The scores as CSV, and the incidents as JSON lines."""
        if out is not None:
            with whole_file(Path(out), private=True) as draft:
                self.frame().write_csv(draft, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
        if incidents is not None:
            with whole_file(Path(incidents), private=True) as draft:
                lines = (incident.model_dump_json() + "\n" for incident in self.incidents)
                draft.write_text("".join(lines), encoding="utf-8")


def score(
    run: Run | Place,
    data: Data,
    out: Place | None = None,
    *,
    incidents: Place | None = None,
    device: str = "cpu",
    progress: Progress = SILENT,
) -> Scores:
    """Score `data`; write the scores to `out` as CSV, and the incidents as JSON lines."""
    run = run if isinstance(run, Run) else Run.open(run)
    refuse_to_overwrite(data, out, incidents)
    scores = score_telemetry(run, read(data, run.record.mapping, progress), device, progress)
    progress.stage("Writing")
    scores.write(out, incidents)
    return scores


def score_telemetry(
    run: Run, telemetry: Telemetry, device: str = "cpu", progress: Progress = SILENT
) -> Scores:
    ends, values = score_windows(run.model, telemetry, device, progress)
    return Scores(run, telemetry, ends, levelled(run.threshold, telemetry, ends, values))


def levelled(threshold: Threshold, telemetry: Telemetry, ends: Indices, scores: Floats) -> Floats:
    """The model's (windows,) `scores` as they meet `threshold`."""
    if not threshold.factors:
        return scores
    if telemetry.cell is None:
        raise CellwardError(f"The run's thresholds go by {telemetry.mapping.cell!r}: add it.")
    return threshold.levelled(scores, telemetry.cells, telemetry.cell[ends])


def score_windows(
    model: Model, telemetry: Telemetry, device: str = "cpu", progress: Progress = SILENT
) -> tuple[Indices, Floats]:
    """The (windows,) rows that end a full window, and their scores."""
    window = model.architecture.window
    ends = window_ends(telemetry, window)
    if not len(ends):
        raise CellwardError(f"Nothing to score: no subscriber has {window} rows without a gap.")
    if short := len(telemetry.time) - len(ends):
        progress.note(f"{short:,} rows end no full window of {window} rows and have no score")
    values = np.empty(len(ends), np.float32)
    for done in range(0, len(ends), _ROWS_AT_ONCE):
        progress.stage("Scoring", done, len(ends))
        part = ends[done : done + _ROWS_AT_ONCE]
        first = part[0] + 1 - window
        rows = telemetry.values[first : part[-1] + 1]
        values[done : done + len(part)] = model.score(rows, part - first, device)
    return ends, values
