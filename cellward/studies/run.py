"""The RUN folder. Only its `model/` may be shared; the rest stays with the data's owner."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors.numpy

from cellward.arrays import Flags, Indices, Ring
from cellward.detector.model import Model
from cellward.detector.recipe import Recipe
from cellward.detector.threshold import Threshold
from cellward.edge.holdout import lots
from cellward.errors import CellwardError
from cellward.privacy.plan import Budget, describe
from cellward.settings import Settings
from cellward.studies.data import Place
from cellward.telemetry.identifiers import is_permanent
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.table import Telemetry

THREATS = "threats"
"""The folder of a run's threat classifier, if it has one."""
AUDIT = "audit/aggregator.jsonl"
"""The log of a run's rounds."""
DEMO_DATA = "data/attacks.parquet"
"""The synthetic telemetry that the demo judges. No other run holds telemetry."""


class Record(Settings):
    """How a run was trained."""

    format: Literal[1] = 1
    mapping: Mapping
    recipe: Recipe
    seed: int
    """Of the initial weights."""
    edges: tuple[str, ...]
    budget: Budget | None
    epsilon: float | None
    """Spent by the whole federation on a unit that is at as many edges as it may be."""

    @property
    def privacy(self) -> str:
        if self.budget is None or self.epsilon is None:
            return "none: the model may reveal its training data"
        spent = describe(self.epsilon, self.budget.delta, self.budget.unit, "in this training")
        mapping = self.mapping
        if self.budget.unit == "window" or is_permanent(mapping.entity, mapping.profile):
            return spent
        return f"{spent}, but only per connection: its identifier changes when a device reconnects"


@dataclass(frozen=True)
class Run:
    folder: Path
    record: Record
    model: Model
    threshold: Threshold

    @classmethod
    def open(cls, place: Place) -> Self:
        folder = Path(place)
        if not is_run(folder):
            raise CellwardError(f"{folder} is not a run: make one with `cellward train`.")
        return cls(
            folder,
            Record.load(folder / "run.json"),
            Model.load(folder / "model"),
            Threshold.load(folder / "local" / "threshold.json"),
        )

    def summary(self) -> dict[str, str]:
        record, threshold = self.record, self.threshold
        mapping = record.mapping
        return {
            "Run": str(self.folder),
            "Subscriber column": mapping.entity or "none: one device",
            "Time column": mapping.time or "none: rows are in order",
            "Label column": mapping.label or "none",
            "Features": ", ".join(
                f"{name} (as a rate)" if name in mapping.counters else name
                for name in mapping.features
            ),
            "Training": f"{record.recipe.rounds} rounds over {len(record.edges)} edge(s)",
            "Threshold": f"{threshold.value:.4g}, above which lie "
            f"{threshold.false_alarm_rate:.2%} of {threshold.benign_windows:,} benign windows"
            + (f", levelled by {mapping.cell}" if threshold.factors else ""),
            "Privacy spent": record.privacy,
        }

    def save(self, fitted: Ring) -> None:
        """`fitted` holds the `fingerprints` of the windows that set the threshold."""
        self.record.save(self.folder / "run.json")
        self.model.save(self.folder / "model")
        self.threshold.save(self.folder / "local" / "threshold.json")
        safetensors.numpy.save_file({"windows": fitted}, self._fitted)

    def fitted(self) -> Ring:
        try:
            return safetensors.numpy.load_file(self._fitted)["windows"]
        except (safetensors.SafetensorError, KeyError) as error:
            raise CellwardError(f"{self._fitted} is damaged: {error}.") from None

    @property
    def _fitted(self) -> Path:
        return self.folder / "local" / "fitted.safetensors"


def is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "model").is_dir()


def ledger_path(folder: Path, edge: int) -> Path:
    return folder / "ledgers" / f"edge-{edge + 1}.sqlite"


def fingerprints(telemetry: Telemetry, ends: Indices) -> Ring:
    """(windows,) numbers that recognise the rows `ends` in any file that holds them."""
    mixed = lots(telemetry, b"fingerprint")[telemetry.subscriber[ends]].astype(np.uint64)
    for column in (telemetry.time, *telemetry.values.view(np.uint32).T):
        mixed = mixed * np.uint64(0x9E3779B97F4A7C15) + column[ends].astype(np.uint64)
    return mixed


def unfitted(telemetry: Telemetry, ends: Indices, fitted: Ring) -> Flags:
    """(windows,) those that may be judged, since their `fingerprints` are not among `fitted`."""
    return ~np.isin(fingerprints(telemetry, ends), fitted)
