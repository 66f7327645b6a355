"""A federation's past, from the audit log of its aggregator or of a run."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cellward.errors import CellwardError
from cellward.federation.audit import entries

TOOK_PART, REJECTED, DECLINED, ABORTED = "took part", "rejected", "declined", "round aborted"


class Setback(NamedTuple):
    round: int
    time: datetime
    edge: str | None
    what: str
    reason: str


class Importance(NamedTuple):
    shares: dict[str, float]
    """By KPI, as released: noise can make one negative."""
    noise: float
    """The standard deviation of each."""


@dataclass
class Chronicle:
    rounds: dict[int, dict[str, str]] = field(default_factory=dict)
    """What became of each edge in each round. One that is not named was absent."""
    edges: set[str] = field(default_factory=set)
    setbacks: list[Setback] = field(default_factory=list)
    summed: int = 0
    latest: datetime | None = None
    importance: Importance | None = None
    """The newest."""


def read_chronicle(path: Path) -> Chronicle:
    """Raises if the log is missing, or if its chain of digests is broken."""
    try:
        status = path.stat()
        return _read(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise CellwardError(
            f"{path} cannot be read ({error.strerror}): "
            "name the state folder of an aggregator that has been started."
        ) from None


@lru_cache(maxsize=2)
def _read(path: Path, size: int, changed: int) -> Chronicle:
    story = Chronicle()
    for entry in entries(path):
        event, number = entry["event"], entry.get("round", 0)
        story.edges.update(entry.get("edges", ()))
        if event == "importance":
            story.importance = Importance(entry["shares"], entry["noise"])
        if event not in ("summed", "declined", "aborted"):
            continue
        story.latest = time = datetime.fromisoformat(entry["time"])
        outcomes = story.rounds.setdefault(number, {})
        if event == "aborted":
            outcomes |= dict.fromkeys(story.edges - outcomes.keys(), ABORTED)
            story.setbacks.append(Setback(number, time, None, ABORTED, entry["reason"]))
            continue
        if event == "summed":
            story.summed += 1
            outcomes |= dict.fromkeys(entry["edges"], TOOK_PART)
            what, reasons = REJECTED, entry["rejected"]
        else:
            what, reasons = DECLINED, {entry["edge"]: entry["reason"]}
        outcomes |= dict.fromkeys(reasons, what)
        story.edges.update(reasons)
        story.setbacks += [Setback(number, time, edge, what, why) for edge, why in reasons.items()]
    return story
