"""The telemetry that a verb is given."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import cast

import polars as pl

from cellward.arrays import Flags
from cellward.errors import CellwardError
from cellward.studies.progress import Progress
from cellward.telemetry.mapping import Columns, Mapping
from cellward.telemetry.reading import read_frame, read_telemetry
from cellward.telemetry.streams.history import read_streams
from cellward.telemetry.streams.places import is_stream
from cellward.telemetry.table import Telemetry

Place = str | PathLike[str]
Data = Place | Sequence[Place] | pl.DataFrame


def read(data: Data, columns: Columns | Mapping, progress: Progress) -> Telemetry:
    """One table from files, streams or a frame. What was dropped or mended is counted aloud."""
    progress.stage("Reading")
    if isinstance(data, pl.DataFrame):
        telemetry = read_frame(data, columns)
    elif any(map(is_stream, places := _places(data))):
        telemetry = read_streams(list(map(str, places)), columns)
    else:
        telemetry = read_telemetry(list(map(Path, places)), columns)
    for reason, count in telemetry.notes.items():
        progress.note(f"{count:,} {reason}")
    return telemetry


def read_labelled(data: Data, mapping: Mapping, progress: Progress) -> tuple[Telemetry, Flags]:
    """A table to judge by, and the (rows,) that it labels as attacks."""
    telemetry = read(data, mapping, progress)
    if telemetry.attack is None:
        cure = f"add the column {mapping.label!r}" if mapping.label else "name one with --label"
        raise CellwardError(f"The data has no label to judge by: {cure}, or use `cellward score`.")
    return telemetry, telemetry.attack


def refuse_to_overwrite(data: Data, *outputs: Place | None) -> None:
    """Stop if an output would replace the data or another output."""
    taken = {Path(place).resolve() for place in _places(data)}
    for output in filter(None, outputs):
        path = Path(output).resolve()
        if path in taken:
            raise CellwardError(f"{output} is named twice, and would be overwritten.")
        taken.add(path)


def _places(data: Data) -> Sequence[Place]:
    if isinstance(data, pl.DataFrame):
        return []
    places = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(place, str | PathLike) for place in places):
        raise CellwardError("Data must be paths, URLs or a Polars frame: see polars.from_pandas.")
    return cast(Sequence[Place], places)
