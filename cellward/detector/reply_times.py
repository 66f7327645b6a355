"""How long an edge takes over a task. It follows from the task alone, so it is public."""

from cellward.detector.architecture import Architecture
from cellward.detector.order import CountOrder, TrainOrder, Work

DEFAULT_SECONDS = 0.5
"""For a round of the default model."""
LONGEST_SECONDS = 3600
_ALL_ROWS = 20
"""A pass over all rows is given this many times the time of a round."""
_PRODUCTS = 8_000_000
"""Weights times rows, for one unit, that fit a round's time: about eight times the default's."""


def of_pass(architecture: Architecture | None = None) -> float:
    """In rounds: to read all rows, and to score them if there is an `architecture`."""
    return _ALL_ROWS * _of_windows(architecture, 1) if architecture else _ALL_ROWS


def of_work(work: Work) -> float:
    """In rounds. It grows with the most that one unit can cost, so no order singles one out."""
    if isinstance(work, TrainOrder):
        return _of_windows(work.architecture, work.plan.steps * work.recipe.windows_per_unit)
    if isinstance(work, CountOrder):
        return 1
    return of_pass(getattr(work, "architecture", None))


def _of_windows(architecture: Architecture, windows: int) -> float:
    return max(architecture.size * architecture.window * windows / _PRODUCTS, 1)
