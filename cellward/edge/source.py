"""Where an edge's training data comes from."""

import glob
import logging
from pathlib import Path
from typing import Protocol

from cellward.errors import CellwardError
from cellward.federation.journal import Journal
from cellward.settings import Located, Settings
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_leniently, read_telemetry
from cellward.telemetry.source import FAULTS
from cellward.telemetry.table import Telemetry

_log = logging.getLogger("cellward")


class Source(Protocol):
    def read(self) -> Telemetry:
        """The rows to train on and to check a model with. Asked anew for each training."""


class Files(Settings):
    """Telemetry on disk. A name may be a pattern, which is expanded at each reading."""

    files: tuple[Located, ...]
    columns: Columns = Columns()

    def read(self) -> Telemetry:
        """Strictly: a bad value raises with its file, line and column."""
        return read_telemetry(self.paths(), self.columns)

    def paths(self) -> list[Path]:
        """The files that the names match now, in order."""
        paths: set[Path] = set()
        for name in self.files:
            paths.update([name] if name.exists() else map(Path, glob.glob(str(name))))  # noqa: PTH207
        if not paths:
            names = ", ".join(map(str, self.files)) or "an empty list"
            raise CellwardError(f"No file matches {names}: name the telemetry in data.files.")
        return sorted(paths)


class FileSource:
    """The files of a running edge. The aggregator sees a failure, so no subscriber may cause one.

    Only the first reading is strict. It settles the columns, and stops the start on bad data.
    """

    def __init__(self, files: Files, journal: Journal) -> None:
        self._files = files
        self.mapping = files.read().mapping.for_training()
        self._faults = journal.gauge("data_faults", "In the files, when they were last read.")

    def read(self) -> Telemetry:
        """The rows that can be read. The log and a metric tell the operator of the others."""
        telemetry = read_leniently(self._files.paths(), self.mapping)
        self._faults.set(faults := telemetry.notes.get(FAULTS, 0))
        if faults:
            _log.warning("The files have %d fault(s): `cellward doctor` names the first.", faults)
        return telemetry
