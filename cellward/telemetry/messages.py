"""JSON messages as rows: flat records, messages by column, and a base station's `ue_list`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl
from pydantic_core import from_json

from cellward.errors import CellwardError
from cellward.telemetry.source import MAX_COLUMNS, MAX_LINE, POSITION, Source, check_width

MAX_NESTING = 16
MAX_VALUES = 8_000_000
"""Rows times columns of one message."""

Row = dict[str, Any]

_BATCH_VALUES = 400_000
_SUMMED = ("_bitrate", "_tx", "_retx", "_err")


def json_source(origin: str, read: Callable[[], Iterable[str | bytes]], unit: str) -> Source:
    """`read` gives the messages from the start. A key may appear late, so it runs once here."""

    def rows() -> Iterator[tuple[int, Row]]:
        for position, message in enumerate(read(), 1):
            try:
                for row in message_rows(message):
                    yield position, row
            except CellwardError as error:
                raise CellwardError(f"{origin}, {unit} {position}: {error}") from None

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        picked = ((position, *map(row.get, wanted)) for position, row in rows())
        while batch := list(islice(picked, _BATCH_VALUES // (len(wanted) + 1))):
            positions, *columns = zip(*batch, strict=True)
            yield text_table(wanted, columns).with_columns(pl.Series(POSITION, positions))

    names: set[str] = set()
    for _, row in rows():
        names.update(row)
        check_width(len(names), origin)
    return Source(origin, sorted(names), batches, unit)


def text_table(names: Sequence[str], columns: Iterable[Iterable[object]]) -> pl.DataFrame:
    """JSON values as text, since one column may hold values of any type."""
    texts = ([None if value is None else str(value) for value in column] for column in columns)
    return pl.DataFrame(dict(zip(names, texts, strict=True)), dict.fromkeys(names, pl.String))


def message_rows(message: str | bytes) -> Iterator[Row]:
    """The flat rows of one message. A nested object's keys are joined by underscores."""
    if len(message) > MAX_LINE:
        raise CellwardError(f"the message has more than {MAX_LINE:,} characters. Split it.")
    if not message.strip():
        return
    try:
        parsed = from_json(message)
    except ValueError as error:
        cause = str(error).partition(" at line")[0]
        raise CellwardError(f"not JSON ({cause}). Write one whole object on each line.") from None
    for record in parsed if isinstance(parsed, list) else [parsed]:
        scalars, lists = _flatten(record)
        if "ue_list" in lists:
            _check_size(len(lists["ue_list"]), len(scalars))
            yield from (scalars | _ue_row(ue) for ue in lists["ue_list"])
        elif "cell_metrics" in record:
            continue  # srsRAN leaves out the list while no UE is attached.
        elif len(lists) >= max(len(scalars), 1):
            yield from _by_column(scalars, lists)
        elif scalars:
            yield scalars


def _flatten(record: object, depth: int = 1) -> tuple[Row, dict[str, list[Any]]]:
    if not isinstance(record, dict):
        raise CellwardError("a record is not a JSON object. Write one whole object on each line.")
    if depth > MAX_NESTING:
        raise CellwardError(f"objects are nested more than {MAX_NESTING} deep. Flatten them.")
    if {dict, list}.isdisjoint(map(type, record.values())):
        return record, {}
    scalars, lists = {}, {}
    for name, value in record.items():
        if isinstance(value, dict):
            inner, _ = _flatten(value, depth + 1)
            if len(name) * len(inner) > MAX_LINE:
                raise CellwardError("the names of nested keys are too long. Shorten them.")
            scalars.update({f"{name}_{part}": item for part, item in inner.items()})
        elif isinstance(value, list):
            lists[name] = value
        else:
            scalars[name] = value
    return scalars, lists


def _by_column(scalars: Row, lists: dict[str, list[Any]]) -> Iterator[Row]:
    lengths = set(map(len, lists.values()))
    if len(lengths) > 1:
        raise CellwardError(
            f"its lists have from {min(lengths)} to {max(lengths)} values. "
            "Give each column one value for each row."
        )
    _check_size(max(lengths), len(scalars) + len(lists))
    for values in zip(*lists.values(), strict=True):
        yield scalars | dict(zip(lists, values, strict=True))


def _ue_row(ue: object) -> Row:
    """One row for a UE. Traffic is summed over its carriers; the rest is the primary cell's."""
    row, lists = _flatten(ue.get("ue_container", ue) if isinstance(ue, dict) else ue)
    cells: Row = {}
    for cell in lists.get("cells", ()):
        for name, value in _flatten(cell)[0].items():
            if name not in cells:
                cells[name] = value
            elif name.endswith(_SUMMED) and {type(value), type(cells[name])} <= {int, float}:
                cells[name] += value
    return cells | row


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_VALUES:
        raise CellwardError(
            f"the message has more than {MAX_COLUMNS:,} columns or {MAX_VALUES:,} values. Split it."
        )
