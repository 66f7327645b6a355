"""InfluxDB's annotated CSV, and tables with one row for each field of a point."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry.delimited import SEPARATORS, Header, parse_block
from cellward.telemetry.names import find, key
from cellward.telemetry.source import FAULTS, POSITION, Source, check_width, lazy_source
from cellward.telemetry.text import blocks

_HEADER = rf'(?:"")?([{SEPARATORS}])[ "]*(?:result[ "]*\1[ "]*table|error\1reference)\b'
_BOOKKEEPING = ("", "result", "table", "_start", "_stop", "_measurement")


def annotated_source(path: Path, head: Sequence[str]) -> Source | None:
    """The tables of an annotated CSV file as one, or None for any other file."""
    found = next(filter(None, (re.match(_HEADER, line, re.IGNORECASE) for line in head)), None)
    if found is None:
        return None
    tables, names = [], set[str]()
    for table in _tables(path, found[1]):
        names.update(table.columns)
        check_width(len(names), str(path))
        tables.append(table)
    if not tables:
        raise CellwardError(f"{path} has no rows: check the query that wrote it.")
    return lazy_source(str(path), pl.concat(tables, how="diagonal").lazy(), "line")


def pivoted(source: Source, *, strict: bool = True) -> Source:
    """One row for each point, if the table has `_field` and `_value`; else the table itself.

    A second value of a point's field raises if `strict`, and otherwise is left out.
    """
    field, value = (
        next((name for name in source.names if name.lower() == wanted), None)
        for wanted in ("_field", "_value")
    )
    if field is None or value is None:
        return source
    tags = [
        name for name in source.names if name.lower() not in (*_BOOKKEEPING, "_field", "_value")
    ]
    if not (batches := list(source.batches([*tags, field, value]))):
        return source
    long = pl.concat(batches).drop_nulls(field)
    check_width(long[field].n_unique(), source.origin)
    if not tags:
        raise CellwardError(f"{source.origin} has fields but no times: export the column _time.")
    faults = 0
    # Equal hashes are a cheap first test; the exact one takes several times the memory.
    if long.select(*tags, field).hash_rows().n_unique() < long.height:
        long = long.filter(pl.struct(*tags, field, value).is_first_distinct())
        repeated = ~long.select(pl.struct(*tags, field).is_first_distinct()).to_series()
        if (faults := int(repeated.sum())) and strict:
            problem = "is a second value at one time: export one measurement, with its tags"
            position, name, second = long.filter(repeated).select(POSITION, field, value).row(0)
            raise source.refusal(position, name, second, problem)
        long = long.filter(~repeated)
    long = long.with_columns(pl.col(POSITION).min().over(tags))
    wide = long.pivot(field, index=[*tags, POSITION], values=value)
    points = lazy_source(source.origin, wide.lazy(), f"point from {source.unit}")
    return replace(points, notes={FAULTS: faults})


def _tables(path: Path, separator: str) -> Iterator[pl.DataFrame]:
    marker = re.compile(rf'^(?:"?#|{_HEADER}).*\n', re.IGNORECASE | re.MULTILINE)
    header, defaults, line = None, list[str](), 1
    for block in blocks(path):
        start = 0
        for match in (*marker.finditer(block), None):
            rows = block[start : match.start() if match else None]
            if header and rows.strip():
                if not find("table", header.names):
                    raise CellwardError(f"{path}, line {line}: the query failed. Export it again.")
                yield _table(rows, header, defaults, path, line)
            line += rows.count("\n")
            if match:
                fields = Header.split(match[0], separator)
                if not fields.names[0].startswith("#"):
                    header = fields
                elif key(fields.names[0]) == "default":
                    defaults = fields.names
                start, line = match.end(), line + 1


def _table(rows: str, header: Header, defaults: list[str], path: Path, line: int) -> pl.DataFrame:
    wanted = [name for name in header.names if name.lower() not in _BOOKKEEPING]
    default = dict(zip(header.names, defaults, strict=False))
    table, _ = parse_block(rows, header, wanted, path, line)
    columns = (
        table[name].fill_null(default[name]) if default.get(name) else table[name]
        for name in wanted
    )
    # Times, tags and field names repeat on every line: as categories they take a tenth of the room.
    return table.with_columns(
        column if column.name.lower() == "_value" else column.cast(pl.Categorical)
        for column in columns
    )
