"""Who is being tracked: a slot for each subscriber, with its ring and its evidence."""

from itertools import repeat

import numpy as np
import polars as pl

from cellward.alerts.evidence import EPISODE, no_evidence
from cellward.arrays import Indices
from cellward.edge.live.rings import NEVER, RING

_MOST_CELLS = 100_000
_EVIDENCE = [name for name in EPISODE.names or () if name != "subscriber"]
_SAVED = ["settled", "oldest", "newest", "segment"]


class Roll:
    """Its arrays have the shape (slots,). Low slots are used first, which keeps memory small."""

    def __init__(self, slots: int) -> None:
        self.names: list[str] = []
        """By slot; empty for a free one."""
        self.slot: dict[str, int] = {}
        self.rings = np.zeros(slots, RING)
        self.evidence = no_evidence(slots)
        self.lane = np.zeros(slots, np.int32)
        self.heard = np.zeros(slots)
        """When its last row was taken, in the tracker's seconds of listening."""
        self.told = np.zeros(slots, np.int64)
        """The end of its open incident as it was last reported."""
        self.cells: list[str | None] = [None]
        self._cell: dict[str | None, int] = {None: 0}
        self._free: list[int] = []

    def slots(self, names: list[str]) -> Indices:
        """(rows,) slots. Newcomers get one each, or -1 if none is left."""
        found = np.fromiter(map(self.slot.get, names, repeat(-1)), np.int64, len(names))
        unknown, admitted = np.flatnonzero(found < 0), []
        for row in unknown.tolist():
            if (name := names[row]) not in self.slot:
                if not self._free and len(self.names) < len(self.rings):
                    self._free.append(len(self.names))
                    self.names.append("")
                if self._free:
                    admitted.append(slot := self._free.pop())
                    self.slot[name], self.names[slot] = slot, name
            found[row] = self.slot.get(name, -1)
        self.rings[admitted] = (0, NEVER, 0, 0, 0)
        self.evidence[admitted] = no_evidence(1)
        return found

    def in_use(self) -> Indices:
        return np.fromiter(self.slot.values(), np.int64, len(self.slot))

    def release(self, slots: Indices) -> None:
        for slot in slots.tolist():
            del self.slot[self.names[slot]]
            self.names[slot] = ""
            self._free.append(slot)

    def cell_numbers(self, cells: pl.Series) -> Indices:
        """(rows,) positions in `cells`. Past the limit a cell counts as unknown."""
        names = cells.to_list()
        for name in set(names).difference(self._cell):
            if len(self.cells) < _MOST_CELLS:
                self._cell[name] = len(self.cells)
                self.cells.append(name)
        return np.fromiter(map(self._cell.get, names, repeat(0)), np.int64, len(names))

    def table(self) -> pl.DataFrame:
        """All that a checkpoint needs besides the rows themselves."""
        slots = self.in_use()
        evidence = self.evidence[slots]
        evidence[evidence["level"] == 0] = no_evidence(1)  # Zeros cost nothing on disk.
        rings = self.rings[slots]
        return pl.DataFrame(
            {
                "entity": pl.Series(list(self.slot), dtype=pl.String),
                "lane": self.lane[slots],
                "size": rings["size"],
            }
            | {name: rings[name] for name in _SAVED}
            | {name: evidence[name] for name in _EVIDENCE}
        )

    def restore(self, table: pl.DataFrame) -> None:
        """Take over a `table`, once the rings hold its rows."""
        slots = self.slots(table["entity"].to_list())
        table, slots = table.filter(slots >= 0), slots[slots >= 0]
        self.lane[slots] = table["lane"]
        for name in ("settled", "newest"):
            self.rings[name][slots] = table[name]
        for name in _EVIDENCE:
            self.evidence[name][slots] = table[name]
        self.evidence["subscriber"][slots] = slots
        self.told[slots] = table["end"]
