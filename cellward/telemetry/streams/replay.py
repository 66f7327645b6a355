"""Recorded or generated telemetry played into a stream, at the pace of its times."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from cellward.errors import CellwardError
from cellward.settings import Settings
from cellward.telemetry import names
from cellward.telemetry.formats import file_source, read_errors
from cellward.telemetry.influx import pivoted
from cellward.telemetry.mapping import Columns, Mapping
from cellward.telemetry.parsing import Parser
from cellward.telemetry.settling import settle
from cellward.telemetry.source import POSITION, lazy_source
from cellward.telemetry.streams.influx_client import TIME, Influx
from cellward.telemetry.streams.kafka_writer import KafkaWriter, Letter
from cellward.telemetry.streams.places import Stream, Topic

_ROWS_AT_ONCE = 5_000
_TICK_SECONDS = 0.02
_ROWS_BY_COLUMN = 500
"""In one message, which keeps it below a broker's default limit."""


class Playback(Settings):
    speed: float = Field(default=1, ge=0)
    """Times real time; 0 for as fast as possible."""
    now: bool = False
    """Shift the times so that the first is the present."""
    by_column: bool = False
    """PRIVATEER's shape: one message for each time. Otherwise one, keyed, for each row."""
    partitions: int = Field(default=4, ge=1, le=10_000)
    """Of a topic that does not exist yet."""


def recorded(path: Path, columns: Columns) -> Iterator[pl.DataFrame]:
    """A file's rows in the order of time, as one table."""
    with read_errors(path):
        source = pivoted(file_source(path))
        mapping = settle(source, columns)
        if mapping.time is None:
            raise CellwardError(f"{path} has no times to play it by: name them with --time.")
        table = pl.concat(source.batches([name for name in dict.fromkeys(source.names) if name]))
        times = Parser(source, Counter()).times(table, mapping.time, mapping.time_format)
    table = table.with_columns(times.cast(pl.Datetime("us", "UTC")).alias(mapping.time))
    for column in table.select(pl.selectors.string()):
        if column.name not in (mapping.entity, mapping.cell) and not names.is_identifier(
            column.name
        ):
            with suppress(pl.exceptions.InvalidOperationError):
                table = table.with_columns(column.cast(pl.Float64))
    yield table.drop(POSITION).drop_nulls(mapping.time).sort(mapping.time, maintain_order=True)


def replay(tables: Iterable[pl.DataFrame], columns: Columns, to: Stream, playback: Playback) -> int:
    """Write `tables`, whose times are datetimes in rising order. Returns the number of rows."""
    writer = KafkaWriter(to, playback.partitions) if isinstance(to, Topic) else Influx(to)
    count = 0
    with closing(writer):
        for mapping, rows in _paced(tables, columns, playback):
            if isinstance(writer, Influx):
                _write_points(writer, rows, mapping)
            else:
                writer.write((_by_column if playback.by_column else _by_row)(rows, mapping))
            count += rows.height
    return count


def _paced(
    tables: Iterable[pl.DataFrame], columns: Columns, playback: Playback
) -> Iterator[tuple[Mapping, pl.DataFrame]]:
    mapping = None
    for table in filter(len, tables):
        if mapping is None:
            mapping = settle(lazy_source("The telemetry", table.lazy()), columns)
            clock = str(mapping.time)
            origin, began = table[clock].dt.epoch("us")[0], time.monotonic()
            shift = time.time_ns() // 1000 - origin if playback.now else 0
        due = (table[clock].dt.epoch("us").to_numpy() - origin) / 1e6 / (playback.speed or np.inf)
        table = table.with_columns(table[clock] + pl.duration(microseconds=shift))
        start = 0
        while start < table.height:
            time.sleep(max(due[start] - (time.monotonic() - began), 0))
            ready = np.searchsorted(due, time.monotonic() - began + _TICK_SECONDS, "right")
            rows = table[start : min(int(ready), start + _ROWS_AT_ONCE)]
            yield mapping, rows
            start += rows.height


def _with_text_times(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ"))


def _by_row(rows: pl.DataFrame, mapping: Mapping) -> Iterator[Letter]:
    values = _with_text_times(rows).write_ndjson().encode().splitlines()
    owners = rows[mapping.entity] if mapping.entity else [""] * rows.height
    return (Letter(value, str(key).encode()) for value, key in zip(values, owners, strict=True))


def _by_column(rows: pl.DataFrame, mapping: Mapping) -> Iterator[Letter]:
    """All under one key, so that they stay in order at any speed."""
    for moment in _with_text_times(rows).partition_by(str(mapping.time), maintain_order=True):
        for some in moment.iter_slices(_ROWS_BY_COLUMN):
            yield Letter(some.select(pl.all().implode()).write_ndjson().encode().strip(), b"")


def _write_points(influx: Influx, rows: pl.DataFrame, mapping: Mapping) -> None:
    """Subscriber, cell and label are tags, numbers are fields, and other columns are left out."""
    roles = (mapping.entity, mapping.cell, mapping.label)
    tags = [name for name in dict.fromkeys(roles) if name in rows.columns and name is not None]
    fields = [
        column.cast(pl.Float64)
        for column in rows
        if (column.dtype.is_numeric() or column.dtype == pl.Boolean) and column.name not in tags
    ]
    if lost := [name for name in mapping.features if name in rows.select(pl.selectors.string())]:
        raise CellwardError(f"{lost[0]!r} holds text, and InfluxDB needs numbers: correct it.")
    times = rows[str(mapping.time)].dt.epoch("ns").alias(TIME)
    influx.write(pl.DataFrame([*map(rows.get_column, tags), *fields]).with_columns(times), tags)
