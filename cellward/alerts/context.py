"""The scores and KPIs around one incident, beside those of its cell's other subscribers."""

from datetime import datetime

from cellward.settings import Settings


class Band(Settings):
    """The 10th, 50th and 90th percentile at each time."""

    low: list[float]
    median: list[float]
    high: list[float]


class Context(Settings):
    """Every list but those of `peers` has one entry for each of `times`. KPIs are in real units."""

    times: list[datetime]
    scores: list[float | None]
    """None where no full window ends."""
    threshold: float
    actual: dict[str, list[float]]
    expected: dict[str, list[float | None]]
    peer_count: int
    peer_times: list[datetime]
    peers: dict[str, Band]
