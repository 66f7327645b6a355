"""What is missing from telemetry: idle devices, outages and gaps."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Flags, Indices
from cellward.telemetry.exploring.series import Line, Span, line, stretches
from cellward.telemetry.table import Telemetry

IDLE = 0.95
"""A device is idle if at least this share of its rows repeats the row before."""
_BUSY = 3
"""A cell has an outage only if this many subscribers stop at once: one alone has just left."""
_LISTED = 200


class Outage(NamedTuple):
    cell: str | None
    """None if no subscriber reported anywhere."""
    start: int
    end: int


@dataclass(frozen=True)
class Quality:
    rows: Indices
    """(subscribers,)"""
    idle: Doubles
    """(subscribers,) the share of rows in which no KPI changed."""
    gaps: Indices
    """(subscribers,) pauses longer than the mapping's `max_gap` that no outage explains."""
    longest_gap: Doubles
    """(subscribers,) seconds."""
    outages: list[Outage]
    """The longest, at most 200."""
    outage_count: int
    covered: float
    """Seconds in which anybody reported."""
    reporting: Line
    """How many subscribers sent rows."""
    constant: tuple[str, ...]
    """KPIs that never change."""

    @property
    def idle_devices(self) -> Indices:
        """The most idle first."""
        found = np.flatnonzero(self.idle >= IDLE)
        return found[np.argsort(-self.idle[found], kind="stable")]

    @property
    def gapped_devices(self) -> Indices:
        """The longest gap first."""
        found = np.flatnonzero(self.gaps)
        return found[np.argsort(-self.longest_gap[found], kind="stable")]


def quality(telemetry: Telemetry) -> Quality:
    count, pause = len(telemetry.subscribers), telemetry.mapping.max_gap * 1e6
    owner, time, values = telemetry.subscriber, telemetry.time, telemetry.values
    follows = owner[1:] == owner[:-1]
    rows = np.diff(np.searchsorted(owner, np.arange(count + 1)))
    changed = values[1:] != values[:-1]
    still = np.bincount(owner[1:][follows & ~changed.any(axis=1)], minlength=count)

    covered = stretches(np.sort(time), pause)
    silent = _between(covered)
    steps = np.diff(time)
    before = np.flatnonzero(follows & (steps > pause))
    # A subscriber's last row before an outage, and its first after it, may each lie a step away.
    lost = _silence_until(silent, time[before + 1]) - _silence_until(silent, time[before])
    before = before[(lost == 0) | (steps[before] - lost > 2 * pause)]
    longest = np.zeros(count)
    np.maximum.at(longest, owner[before], steps[before] / 1e6)

    outages = [Outage(None, *span) for span in silent]
    outages += _cell_outages(telemetry, np.append(~follows | (steps > pause), True), silent)
    return Quality(
        rows=rows,
        idle=still / np.maximum(rows - 1, 1),
        gaps=np.bincount(owner[before], minlength=count),
        longest_gap=longest,
        outages=sorted(outages, key=lambda outage: outage.start - outage.end)[:_LISTED],
        outage_count=len(outages),
        covered=sum(last - first for first, last in covered) / 1e6,
        reporting=_reporting(time, follows, pause),
        constant=tuple(
            name for n, name in enumerate(telemetry.mapping.features) if not changed[:, n].any()
        ),
    )


def _between(covered: list[Span]) -> list[Span]:
    return [(one[1], other[0]) for one, other in pairwise(covered)]


def _silence_until(silent: list[Span], time: Indices) -> Doubles:
    """Microseconds of the `silent` spans that lie before each time."""
    if not silent:
        return np.zeros(len(time))
    edges = np.array(silent)
    lengths = edges[:, 1] - edges[:, 0]
    passed = np.stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)], axis=1)
    return np.asarray(np.interp(time, edges.ravel(), passed.ravel()))


def _cell_outages(telemetry: Telemetry, stops: Flags, silent: list[Span]) -> list[Outage]:
    """`stops` marks the (rows,) after which a subscriber fell silent."""
    if telemetry.cell is None or len(telemetry.cells) < 2:
        return []
    pause, last, outages = telemetry.mapping.max_gap * 1e6, telemetry.time.max(), []
    order = np.argsort(telemetry.cell.astype(np.min_scalar_type(len(telemetry.cells))), stable=True)
    bounds = np.cumsum(np.bincount(telemetry.cell, minlength=len(telemetry.cells)))
    for name, own in zip(telemetry.cells, np.split(order, bounds[:-1]), strict=True):
        time = telemetry.time[own]
        stopped = np.sort(time[stops[own]])
        if len(stopped) < _BUSY:
            continue
        ordered = np.append(np.sort(time), last)
        start, end = np.array(_between(stretches(ordered, pause)), np.int64).reshape(-1, 2).T
        busy = np.searchsorted(stopped, start, "right") - np.searchsorted(stopped, start - pause)
        alone = end - start - _silence_until(silent, end) + _silence_until(silent, start)
        kept = (busy >= _BUSY) & (alone > 2 * pause)
        outages += [Outage(name, *span) for span in np.stack([start, end], axis=1)[kept].tolist()]
    return outages


def _reporting(time: Indices, follows: Flags, pause: float) -> Line:
    """`follows` marks the (rows - 1,) after the first that belong to the subscriber before."""
    first, length = time.min(), int(np.ptp(time))
    width = max(round(pause), length // 20_000 + 1)
    place = (time - first) // width
    counts = np.bincount(place[np.append(True, ~follows | (np.diff(place) != 0))])
    whole = counts[: max(length // width, 1)].astype(np.float64)
    return line(first + width // 2 + width * np.arange(len(whole)), whole, width)
