"""Where an edge's training data comes from, and the periods by which its budget is kept."""

import glob
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

import numpy as np

from cellward.arrays import Indices
from cellward.errors import CellwardError
from cellward.settings import Located, Settings
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry
from cellward.telemetry.table import Telemetry

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Source(Protocol):
    def read(self) -> Telemetry:
        """The rows to train on and to check a model with. Asked anew for each training."""


class Files(Settings):
    """Telemetry on disk. A name may be a pattern, which is expanded at each reading."""

    files: tuple[Located, ...]
    columns: Columns = Columns()

    def read(self) -> Telemetry:
        paths: set[Path] = set()
        for name in self.files:
            paths.update([name] if name.exists() else map(Path, glob.glob(str(name))))  # noqa: PTH207
        if not paths:
            names = ", ".join(map(str, self.files)) or "an empty list"
            raise CellwardError(f"No file matches {names}: name the telemetry in data.files.")
        return read_telemetry(sorted(paths), self.columns)


def periods(time: Indices, hours: int) -> tuple[list[str], Indices]:
    """The names of the periods that (rows,) `time` covers, and each row's position among them."""
    numbers, position = np.unique(time // (hours * 3_600_000_000), return_inverse=True)
    starts = (_EPOCH + timedelta(hours=hours * int(number)) for number in numbers)
    return [f"{start:%Y-%m-%dT%HZ}{period_suffix(hours)}" for start in starts], position


def period_suffix(hours: int) -> str:
    return f"/{hours}h"
