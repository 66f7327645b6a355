"""How one table becomes the data of several edges."""

from dataclasses import dataclass

import numpy as np

from cellward.arrays import Indices
from cellward.edge.holdout import lots
from cellward.errors import CellwardError
from cellward.privacy.plan import Unit
from cellward.telemetry.table import Telemetry

DEFAULT_EDGES = 3
MOST_EDGES = 1000


@dataclass(frozen=True)
class Deal:
    names: tuple[str, ...]
    edge: Indices
    """(rows,) position in `names`."""
    overlap: int
    """The most edges at which one unit may contribute."""


def by_subscriber(telemetry: Telemetry, edges: int | None, unit: Unit) -> Deal:
    """Whole subscribers, each at one edge."""
    subscribers = len(telemetry.subscribers)
    most = min(subscribers, MOST_EDGES)
    if edges is not None and not 1 <= edges <= most:
        raise CellwardError(
            f"{subscribers} subscriber(s) cannot be dealt to {edges} edges: "
            f"choose --edges from 1 to {most}."
        )
    if unit == "subscriber":
        # Dealing in turn is more even, but then one subscriber's presence would move the others.
        count, turn = edges or DEFAULT_EDGES, lots(telemetry, b"edge")
    else:
        count, turn = edges or min(DEFAULT_EDGES, subscribers), np.arange(subscribers)
    names = tuple(f"edge-{number + 1}" for number in range(count))
    return Deal(names, (turn % count)[telemetry.subscriber], overlap=1)


def by_cell(telemetry: Telemetry, unit: Unit, *, partition: bool) -> Deal:
    """An edge for each cell. With `partition`, a subscriber stays where it was first seen."""
    if telemetry.cell is None or len(telemetry.cells) > MOST_EDGES:
        raise CellwardError(f"--cell must name a column with at most {MOST_EDGES} cells.")
    edge = telemetry.cell
    if partition:
        edge = edge[np.searchsorted(telemetry.subscriber, telemetry.subscriber)]
    roams = unit == "subscriber" and not partition
    return Deal(telemetry.cells, edge, overlap=len(telemetry.cells) if roams else 1)
