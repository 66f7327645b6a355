"""CSV files: where the header stands, and the rows below it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cellward.arrays import Indices
from cellward.errors import CellwardError
from cellward.telemetry.source import POSITION, Source
from cellward.telemetry.text import blocks

SEPARATORS = ",;\t|"
_VALUE = re.compile(r"[-+]?\d[\d\s.,:/TZeE+-]*")
_TOTAL = re.compile(rf'"?(grand )?(totals?|sum|average)"?[{SEPARATORS}]', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str

    @classmethod
    def split(cls, line: str, separator: str) -> "Header":
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return cls([field.strip() for field in fields], separator)


def csv_source(path: Path, head: Sequence[str]) -> Source:
    """`head` holds the file's first lines, among which the header must be."""
    above, header = _find_header(path, head)

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        line = above + 2
        for block in blocks(path, skip=above + 1):
            batch, line = parse_block(block, header, wanted, path, line)
            yield batch

    notes = {"lines above the header skipped": above}
    return Source(str(path), header.names, batches, separator=header.separator, notes=notes)


def parse_block(
    block: str, header: Header, wanted: Sequence[str], path: Path, line: int
) -> tuple[pl.DataFrame, int]:
    """The wanted columns, as text, of whole lines that start at `line`; and the next line."""
    data = block.encode()
    if b'"' in data:
        # Polars would take a quote after a space for part of the value.
        data = data.replace(f'{header.separator} "'.encode(), f'{header.separator}"'.encode())
    data, positions, after = _check_rows(data, header, path, line)
    if _TOTAL.match(block, block.rfind("\n", 0, len(block.rstrip())) + 1):
        raise CellwardError(f"{path}, line {positions[-1]}: a row of totals. Remove it.")
    indices = sorted(header.names.index(name) for name in wanted)
    names = [header.names[index] for index in indices]
    # A header of our own keeps repeated and empty names away from Polars.
    numbered = header.separator.join(map(str, range(len(header.names)))) + "\n"
    table = pl.read_csv(
        numbered.encode() + data, separator=header.separator, columns=indices, infer_schema=False
    )
    table.columns = names
    return table.with_columns(pl.Series(POSITION, positions)), after


def _check_rows(data: bytes, header: Header, path: Path, line: int) -> tuple[bytes, Indices, int]:
    """Drop blank lines, and number the others.

    Polars counts fields only when it reads every column, and a row with a field too many or too
    few would put its values under the wrong names.
    """
    codes = np.frombuffer(data, dtype=np.uint8)
    breaks = np.flatnonzero(codes == ord("\n"))
    separates = codes == ord(header.separator)
    ends = breaks
    if b'"' in data:
        quoted = np.logical_xor.accumulate(codes == ord('"'))
        separates &= ~quoted
        ends = breaks[~quoted[breaks]]
        if quoted[-1]:
            opened = line + int(np.argmax(quoted[breaks]))
            raise CellwardError(f"{path}, line {opened}: a quote is never closed. Remove it.")
    starts = np.concatenate([[0], ends[:-1] + 1])
    positions = line + np.searchsorted(breaks, starts)
    fields = np.add.reduceat(separates.view(np.uint8), starts, dtype=np.uint32) + 1
    odd = fields != len(header.names)
    if odd.any():
        filled = np.logical_or.reduceat((codes > ord(" ")) & ~separates, starts)
        if (ragged := odd & filled).any():
            row = np.argmax(ragged)
            raise CellwardError(
                f"{path}, line {positions[row]}: {fields[row]} fields, where the header has "
                f"{len(header.names)}. Mend or remove the line."
            )
        data, positions = codes[np.repeat(~odd, ends + 1 - starts)].tobytes(), positions[~odd]
    return data, positions, line + len(breaks)


def _find_header(path: Path, head: Sequence[str]) -> tuple[int, Header]:
    """The line with the most names and no value, best one as wide as the lines below it."""
    best: tuple[tuple[bool, int, bool, int], Header] | None = None
    for separator in SEPARATORS:
        rows = [Header.split(line, separator) for line in head]
        for number, row in enumerate(rows):
            names = set(row.names) - {""}
            if not names or any(map(_VALUE.fullmatch, names)):
                continue
            below = Counter(len(other.names) for other in rows[number + 1 :] if any(other.names))
            fits = len(names) > 1 and below[len(row.names)] * 2 > below.total()
            rank = (fits, len(names), not row.names[0].startswith("#"), -number)
            if best is None or rank > best[0]:
                best = rank, row
    # A line of values that is split at the wrong separator looks like one name.
    if best is None or (len(best[1].names) == 1 and set(best[1].names[0]) & set(SEPARATORS)):
        raise CellwardError(f"{path} has no header: add a line of column names above the values.")
    return -best[0][-1], best[1]
