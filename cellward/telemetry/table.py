"""Clean telemetry in memory."""

from dataclasses import dataclass, replace

import polars as pl

from cellward.arrays import Doubles, Flags, Floats, Indices
from cellward.telemetry.mapping import Mapping


@dataclass(frozen=True)
class Telemetry:
    """Rows sorted by subscriber, then time, without duplicates."""

    mapping: Mapping
    subscribers: tuple[str, ...]
    """Identifiers exactly as in the input."""
    subscriber: Indices
    """(rows,) position in `subscribers`."""
    time: Indices
    """(rows,) microseconds since 1970, UTC."""
    values: Floats
    """(rows, features) finite, in real units; counters have become rates per second."""
    attack: Flags | None
    """(rows,) the label, if the table has one."""
    cells: tuple[str, ...]
    cell: Indices | None
    """(rows,) position in `cells`, if the table has a cell column."""
    notes: dict[str, int]
    """How many rows or cells were dropped or mended, by reason: "{count} {reason}"."""
    kind: Indices | None = None
    """(rows,) the kind of attack, 0 for none or unknown, if the table tells kinds apart."""
    gaps: Doubles | None = None
    """(subscribers,) seconds that take the place of `mapping.max_gap`, if each has its own."""

    def take(self, rows: Flags) -> "Telemetry":
        """The rows where `rows`, of shape (rows,), is True. `subscribers` and `cells` stay."""
        return replace(
            self,
            subscriber=self.subscriber[rows],
            time=self.time[rows],
            values=self.values[rows],
            attack=None if self.attack is None else self.attack[rows],
            cell=None if self.cell is None else self.cell[rows],
            kind=None if self.kind is None else self.kind[rows],
        )

    def frame(self) -> pl.DataFrame:
        """Columns `entity`, `time`, the features, and those of `cell`, `attack`, `kind` it has."""
        columns = {
            "entity": pl.Series(self.subscribers, dtype=pl.String).gather(self.subscriber),
            "time": pl.Series(self.time).cast(pl.Datetime("us", "UTC")),
        }
        columns |= dict(zip(self.mapping.features, map(pl.Series, self.values.T), strict=True))
        if self.cell is not None:
            columns["cell"] = pl.Series(self.cells, dtype=pl.String).gather(self.cell)
        labels = {"attack": self.attack, "kind": self.kind}
        columns |= {name: pl.Series(rows) for name, rows in labels.items() if rows is not None}
        return pl.DataFrame(columns)
