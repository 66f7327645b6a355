"""A table that is read a batch at a time, and the limits that hold for every format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from cellward.errors import CellwardError

MAX_COLUMNS = 2_000
MAX_LINE = 8_000_000
"""Characters in a line or message."""

POSITION = "\0position"
"""The column of each batch that says where a row stood, counting from 1."""
FAULTS = "faults for which a strict reading refuses the table"
"""The note that counts them. `read_leniently` says what becomes of each."""


@dataclass(frozen=True)
class Source:
    origin: str
    """What to call the table in a message."""
    names: Sequence[str]
    batches: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    """Reads the named columns and `POSITION` from the start, as often as it is called."""
    unit: str = "line"
    """What `POSITION` counts."""
    separator: str = ","
    notes: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_width(len(self.names), self.origin)

    def refusal(self, position: int, name: str, value: object, problem: str) -> CellwardError:
        """The error for one value."""
        place = f"{self.origin}, {self.unit} {position}, column {name!r}"
        return CellwardError(f"{place}: {str(value)[:40]!r} {problem}.")


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise CellwardError(f"{origin} has more than {MAX_COLUMNS:,} columns: export fewer.")


def lazy_source(origin: str, table: pl.LazyFrame, unit: str = "row") -> Source:
    """A table of Polars, with any types. Rows are numbered unless it has `POSITION`."""
    names = table.collect_schema().names()
    if POSITION not in names:
        table = table.with_row_index(POSITION, 1)

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        # Selectors take a name literally, where `pl.col` would read ^...$ as a pattern.
        order = table.collect_schema().names()
        chosen = table.select(pl.nth([order.index(name) for name in (*wanted, POSITION)]))
        return iter(chosen.collect_batches(chunk_size=100_000))

    return Source(origin, [name for name in names if name != POSITION], batches, unit)
