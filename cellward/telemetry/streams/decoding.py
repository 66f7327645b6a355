"""A stream's messages or points as typed rows. A bad one is named, and harms no other."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.messages import Row, message_rows, text_table
from cellward.telemetry.profiles import locate
from cellward.telemetry.rows import feature_columns, sift_rows
from cellward.telemetry.source import MAX_COLUMNS, POSITION, Source

LARGEST_MESSAGE = 4_000_000
"""Bytes, after decompression."""

_MOST_VALUES = 2_000_000
"""Are held as Python objects at one time, plus those of one message."""


class Unread(bytes):
    """Stands for messages that could not be fetched, and says why."""


class Decoded(NamedTuple):
    rows: pl.DataFrame
    """As from `sift_rows`, with the message's index as `POSITION`."""
    refused: dict[int, str]
    """The reason for each message that has a bad row. Its other rows are kept."""


def decode(messages: Sequence[bytes], mapping: Mapping, notes: Counter[str]) -> Decoded:
    """Read JSON messages of any shape that a JSON lines file may have."""
    with suppress(CellwardError, pl.exceptions.PolarsError):
        if flat := _flat_records(messages, mapping, notes):
            return flat
    parts, refused = [no_rows(mapping)], dict[int, str]()
    for owners, rows in _flattened(messages, refused):
        part = _sifted(owners, rows, mapping, notes)
        parts.append(part.rows)
        refused = part.refused | refused
    return Decoded(pl.concat(parts), refused)


def decode_points(points: pl.DataFrame, mapping: Mapping, notes: Counter[str]) -> Decoded:
    """Read a table in which each row counts as a message."""

    def columns(wanted: Sequence[str]) -> pl.DataFrame:
        absent = pl.repeat(None, points.height, dtype=pl.String, eager=True)
        return pl.DataFrame({name: points.get_column(name, default=absent) for name in wanted})

    return _sift(points.columns, columns, mapping, notes)


def no_rows(mapping: Mapping) -> pl.DataFrame:
    return decode_points(pl.DataFrame(), mapping, Counter()).rows


def has_values(rows: pl.DataFrame) -> pl.Series:
    return rows.select(pl.any_horizontal(pl.selectors.float().is_not_null())).to_series()


def _flat_records(
    messages: Sequence[bytes], mapping: Mapping, notes: Counter[str]
) -> Decoded | None:
    """The fast way, for messages that are one faultless object without nesting each."""
    count = len(messages)
    if not count or max(map(len, messages)) > LARGEST_MESSAGE:
        return None
    lines = b"\n".join(map(bytes.strip, messages))
    codes = np.frombuffer(lines, np.uint8)
    braces, breaks = (int(np.count_nonzero(codes == ord(sign))) for sign in "{\n")
    if (braces, breaks + 1) != (count, count) or b"[" in lines:
        return None
    first = next(message_rows(messages[0]), {})
    numbers = {name for name in mapping.features if not isinstance(first.get(name), str | bool)}

    def columns(wanted: Sequence[str]) -> pl.DataFrame:
        schema = {name: pl.Float64 if name in numbers else pl.String for name in wanted}
        return pl.read_ndjson(lines, schema=schema)

    found: Counter[str] = Counter()
    decoded = _sift(list(first), columns, mapping, found)
    # Only the first message's spellings were looked for: a row without values may have others.
    values = decoded.rows.select(feature_columns(mapping))
    hollow = min(values.null_count().row(0)) and not has_values(values).all()
    if decoded.rows.height != count or hollow:
        return None
    notes.update(found)
    return decoded


def _flattened(
    messages: Sequence[bytes], refused: dict[int, str]
) -> Iterator[tuple[list[int], list[Row]]]:
    """Groups of rows, and the index of each row's message."""
    owners, rows, values = list[int](), list[Row](), 0
    for index, message in enumerate(messages):
        try:
            if isinstance(message, Unread):
                raise CellwardError(message.decode())
            if len(message) > LARGEST_MESSAGE:
                raise CellwardError(f"the message has more than {LARGEST_MESSAGE:,} bytes.")
            found = list(message_rows(message))
        except CellwardError as error:
            refused[index] = str(error)
            continue
        owners += [index] * len(found)
        rows += found
        values += sum(map(len, found))
        if values > _MOST_VALUES:
            yield owners, rows
            owners, rows, values = [], [], 0
    if rows:
        yield owners, rows


def _sifted(owners: list[int], rows: list[Row], mapping: Mapping, notes: Counter[str]) -> Decoded:
    def columns(wanted: Sequence[str]) -> pl.DataFrame:
        return text_table(wanted, ([row.get(name) for row in rows] for name in wanted))

    try:
        good, refused = _sift(sorted(set[str]().union(*rows)), columns, mapping, notes)
    except (CellwardError, pl.exceptions.PolarsError) as error:
        # No single value is at fault, but names that are too many or ambiguous: find whose.
        if owners[0] == owners[-1]:
            return Decoded(no_rows(mapping), {owners[0]: str(error)})
        cut = int(np.searchsorted(owners, (owners[0] + owners[-1]) // 2, "right"))
        left = _sifted(owners[:cut], rows[:cut], mapping, notes)
        right = _sifted(owners[cut:], rows[cut:], mapping, notes)
        return Decoded(pl.concat([left.rows, right.rows]), left.refused | right.refused)
    good = good.with_columns(pl.Series(POSITION, owners, pl.UInt32).gather(good[POSITION]))
    return Decoded(good, {owners[row]: reason for row, reason in refused.items()})


def _sift(
    names: list[str],
    columns: Callable[[Sequence[str]], pl.DataFrame],
    mapping: Mapping,
    notes: Counter[str],
) -> Decoded:
    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield columns(wanted).with_row_index(POSITION)

    source = Source("The message", _with_mapped(names[: MAX_COLUMNS + 1], mapping), batches)
    return Decoded(*sift_rows(source, mapping, notes))


def _with_mapped(names: list[str], mapping: Mapping) -> list[str]:
    """A few messages may lack a column that the stream has; their values are then empty."""
    mapped = (mapping.time, mapping.entity, mapping.cell, mapping.label, *mapping.features)
    absent = (name for name in mapped if name and name not in names and not locate(name, names))
    return [*names, *dict.fromkeys(absent)]
