"""Where an edge's training data comes from."""

import glob
from pathlib import Path
from typing import Protocol

from cellward.errors import CellwardError
from cellward.settings import Located, Settings
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry
from cellward.telemetry.table import Telemetry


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
