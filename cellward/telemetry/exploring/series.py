"""KPIs over time, thinned to what a screen can show without losing a spike."""

from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Floats, Indices
from cellward.telemetry.table import Telemetry

Span = tuple[int, int]
"""Microseconds since 1970, both ends included."""

BUCKETS = 500


class Line(NamedTuple):
    time: Indices
    values: Doubles
    """NaN where the line breaks."""


def whole_span(telemetry: Telemetry) -> Span:
    return int(telemetry.time.min()), int(telemetry.time.max())


def rows_of(telemetry: Telemetry, subscriber: int) -> slice:
    return slice(*np.searchsorted(telemetry.subscriber, [subscriber, subscriber + 1]).tolist())


def spikes(time: Indices, values: Floats | Doubles, buckets: int = BUCKETS) -> Indices:
    """Of (rows,) in time order, those that are first, last, lowest or highest in their bucket."""
    if len(time) <= 4 * buckets:
        return np.arange(len(time))
    starts = np.unique(np.searchsorted(time, np.linspace(time[0], time[-1], buckets, False)))
    sizes = np.diff(starts, append=len(time))
    kept = [starts, starts + sizes - 1]
    for extreme in (np.fmin, np.fmax):
        hits = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), sizes))
        kept.append(hits[np.unique(np.searchsorted(starts, hits, "right"), return_index=True)[1]])
    return np.unique(np.concatenate(kept))


def line(time: Indices, values: Floats | Doubles, max_gap: float) -> Line:
    """(rows,) in time order, thinned, and broken where no row came for `max_gap` seconds."""
    kept = spikes(time, values)
    pause = max(max_gap * 1e6, (time[-1] - time[0]) / BUCKETS) if len(time) else 0
    breaks = np.flatnonzero((np.diff(time[kept]) > pause) & (np.diff(kept) == 1)) + 1
    shown = np.insert(values[kept].astype(np.float64), breaks, np.nan)
    return Line(np.insert(time[kept], breaks, time[kept][breaks]), shown)


def rolling_mean(values: Floats, steps: int) -> Doubles:
    """(rows,) means of each row and those before it: `steps` rows, or as many as there are."""
    sums = np.cumsum(values, dtype=np.float64)
    sums[steps:] = sums[steps:] - sums[:-steps]
    return sums / np.minimum(np.arange(1, len(values) + 1), steps)


def subscriber_line(
    telemetry: Telemetry, subscriber: int, feature: int, span: Span, steps: int = 1
) -> Line:
    """One subscriber's KPI within `span`, as a rolling mean over `steps` rows."""
    own = rows_of(telemetry, subscriber)
    time, values = telemetry.time[own], telemetry.values[own, feature]
    shown = slice(*np.searchsorted(time, [span[0], span[1] + 1]).tolist())
    smooth = rolling_mean(values, steps) if steps > 1 else values
    return line(time[shown], smooth[shown], telemetry.mapping.max_gap)


def attack_periods(telemetry: Telemetry, subscribers: tuple[int, ...], span: Span) -> list[Span]:
    """When any of `subscribers` has rows labelled as attacks. Close periods are joined."""
    if telemetry.attack is None or not subscribers:
        return []
    owned = (rows_of(telemetry, subscriber) for subscriber in subscribers)
    time = np.sort(np.concatenate([telemetry.time[own][telemetry.attack[own]] for own in owned]))
    pause = max(telemetry.mapping.max_gap * 1e6, (span[1] - span[0]) / 100)
    return stretches(time[(span[0] <= time) & (time <= span[1])], pause)


def stretches(time: Indices, pause: float) -> list[Span]:
    """The spans that ascending times cover without a step of more than `pause` microseconds."""
    if not len(time):
        return []
    cuts = np.flatnonzero(np.diff(time) > pause)
    firsts, lasts = time[np.append(0, cuts + 1)], time[np.append(cuts, -1)]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


class Grid(NamedTuple):
    """A figure for each cell and stretch of time."""

    cells: tuple[str, ...]
    time: Indices
    """(columns,) the middle of each stretch."""
    values: Doubles
    """(cells, columns), NaN where there is no row."""


MOST_CELLS = 24
NO_CELL = ""


def cells_over_time(telemetry: Telemetry, feature: int, columns: int = 90) -> Grid:
    """The mean of a KPI in each of the `MOST_CELLS` cells with most rows."""
    first, last = whole_span(telemetry)
    width = max((last - first) // columns + 1, round(telemetry.mapping.max_gap * 1e6))
    columns = (last - first) // width + 1
    place = (telemetry.time - first) // width
    cells = telemetry.cells if telemetry.cell is not None else (NO_CELL,)
    row, shown = busiest(telemetry.cell, len(cells))
    if telemetry.cell is not None:
        place += row[telemetry.cell] * columns
    size = (len(shown) + 1) * columns
    counts = np.bincount(place, minlength=size)
    sums = np.bincount(place, telemetry.values[:, feature], minlength=size)
    means = np.divide(sums, counts, out=np.full(size, np.nan), where=counts > 0)
    middles = first + width // 2 + width * np.arange(columns)
    return Grid(tuple(cells[n] for n in shown), middles, means.reshape(-1, columns)[:-1])


def busiest(cell: Indices | None, cells: int) -> tuple[Indices, Indices]:
    """Each cell's row in a grid, and the cells that are shown. The others share one more row."""
    counts = np.ones(1) if cell is None else np.bincount(cell, minlength=cells)
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_CELLS])
    row = np.full(cells, len(shown))
    row[shown] = np.arange(len(shown))
    return row, shown


def positions(telemetry: Telemetry) -> dict[str, int]:
    return {name: position for position, name in enumerate(telemetry.subscribers)}


def notable(telemetry: Telemetry, count: int) -> list[str]:
    """Subscribers to offer: one whose attack shows well, a benign one, then the first `count`."""
    names, attack = telemetry.subscribers, telemetry.attack
    if attack is None or not attack.any():
        return list(names[:count])

    def contrast(subscriber: int) -> float:
        own = rows_of(telemetry, subscriber)
        loudness = np.log1p(np.abs(telemetry.values[own])).sum(axis=1)
        return float(np.median(loudness[attack[own]]) - loudness.mean())

    attacks = np.bincount(telemetry.subscriber[attack], minlength=len(names))
    first = max(np.flatnonzero(attacks)[:50].tolist(), key=contrast), int(attacks.argmin())
    return list(dict.fromkeys([*(names[n] for n in first), *names[:count]]))
