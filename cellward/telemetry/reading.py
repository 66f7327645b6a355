"""The front door: files or a frame to clean telemetry.

Given `Columns`, each function settles a mapping. Given a `Mapping`, it applies that again.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry import ncsrd
from cellward.telemetry.cleaning import clean
from cellward.telemetry.formats import file_source, read_errors
from cellward.telemetry.influx import pivoted
from cellward.telemetry.mapping import NONE, Columns, Mapping
from cellward.telemetry.rows import BYSTANDERS, feature_columns, parse_rows
from cellward.telemetry.settling import settle
from cellward.telemetry.source import FAULTS, Source, lazy_source
from cellward.telemetry.table import Telemetry


def read_telemetry(paths: Sequence[Path], columns: Columns | Mapping) -> Telemetry:
    """Read CSV, Parquet or JSON lines files as one table. The first settles the mapping."""
    return _read(map(file_source, paths), columns)


def read_frame(frame: pl.DataFrame, columns: Columns | Mapping) -> Telemetry:
    """Read a table in memory, of text or typed columns."""
    return _read([lazy_source("The table", frame.lazy())], columns)


def read_leniently(paths: Sequence[Path], mapping: Mapping) -> Telemetry:
    """As `read_telemetry`, but no subscriber's values can make it refuse the others' rows.

    A row with a bad value is left out, and so is a second value of an InfluxDB field. An ambiguous
    1,234 is read as 1.234, and an ambiguous label such as PortScan as an attack. Rows with the same
    subscriber and time are merged however many they are. The note `FAULTS` counts all these.
    A damaged file still raises.
    """
    return _read(map(file_source, paths), mapping, strict=False)


def _read(
    sources: Iterable[Source], columns: Columns | Mapping, *, strict: bool = True
) -> Telemetry:
    mapping = columns if isinstance(columns, Mapping) else None
    notes: Counter[str] = Counter()
    parts, origins = [], []
    for source in sources:
        if not source.names:
            raise CellwardError(f"{source.origin} has no rows: export it again.")
        with read_errors(source.origin):
            wide = pivoted(source, strict=strict)
            if mapping is None:
                assert isinstance(columns, Columns)
                mapping = settle(wide, columns)
            parts.append(parse_rows(wide, mapping, notes, strict=strict))
        origins.append(source.origin)
    if mapping is None:
        raise CellwardError("No telemetry was given: name at least one file.")
    return from_rows(pl.concat(parts), ", ".join(origins), columns, mapping, notes, strict=strict)


def from_rows(
    rows: pl.DataFrame,
    origin: str,
    columns: Columns | Mapping,
    mapping: Mapping,
    notes: Counter[str],
    *,
    strict: bool = True,
) -> Telemetry:
    """Finish what `parse_rows` began under `mapping`, which is `columns` or was settled by them."""
    settling = isinstance(columns, Columns)
    if rows.is_empty() and notes[FAULTS]:
        raise CellwardError(f"{origin} has a bad value in every row: `cellward doctor` names one.")
    _refuse_empty(rows, mapping, origin, each=settling and bool(columns.features))
    telemetry = clean(rows, mapping, notes, strict=strict)
    return _without_unfounded_labels(telemetry, origin, settling=settling)


def _refuse_empty(rows: pl.DataFrame, mapping: Mapping, origin: str, *, each: bool) -> None:
    """Some feature must have values; with `each`, every one."""
    if rows.is_empty():
        raise CellwardError(f"{origin} has no rows with a time and a subscriber: export it again.")
    named = zip(mapping.features, feature_columns(mapping), strict=True)
    empty = [name for name, column in named if rows[column].null_count() == rows.height]
    if len(empty) == len(mapping.features) or (empty and each):
        raise CellwardError(
            f"{origin} has no values in {empty[0]!r}: check the export or --features."
        )


def _without_unfounded_labels(telemetry: Telemetry, origin: str, *, settling: bool) -> Telemetry:
    """NCSRD's table of attackers cannot call a recording of other devices benign."""
    if telemetry.attack is None or telemetry.attack.any():
        return telemetry
    if not set(ncsrd.DEVICES).isdisjoint(telemetry.subscribers):
        return telemetry
    if BYSTANDERS not in telemetry.notes:
        by_time_alone = telemetry.kind is not None and telemetry.mapping.label is None
        return replace(telemetry, attack=None, kind=None) if by_time_alone else telemetry
    if settling:
        raise CellwardError(
            f"{origin} marks attacks but no attacker: set 'malicious' to 1 for the attacking "
            f"devices, give --label attack to take every marked row, or give --label {NONE}."
        )
    notes = dict(telemetry.notes)
    notes["rows marked with an attack but no attacker, so labels are ignored"] = notes.pop(
        BYSTANDERS
    )
    return replace(telemetry, attack=None, kind=None, notes=notes)
