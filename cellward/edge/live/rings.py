"""Each subscriber's latest rows: enough for a window, and for a late row to find its place.

A row is *settled* once no late row may come before it. Rows are scored as they arrive, and again if
a late one changes their window, but only settled scores count as evidence.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellward.arrays import Flags, Floats, Indices
from cellward.compiling import compiled

ROW = np.dtype([("time", "i8"), ("score", "f4"), ("cell", "i4"), ("segment", "i8")])
"""`score` is NaN until the row is scaled and scored. The checkpoint `segment` stores the row."""
RING = np.dtype([(name, "i8") for name in ("size", "settled", "oldest", "newest", "segment")])
"""The times of the last settled, the first and the last row, and the oldest segment in use."""
NEVER = -1


class Rows(NamedTuple):
    facts: NDArray[Any]
    """(rows,) of `ROW`."""
    values: NDArray[Any]
    """(rows, features) as they came: NaN where empty, and counters not yet rates."""
    scaled: Floats
    """(rows, features) as the model reads them. Kept, since a row is part of many windows."""

    @classmethod
    def blank(cls, rows: int, features: int, dtype: type) -> "Rows":
        """Memory is only taken as it is written."""
        shape = rows, features
        return cls(np.empty(rows, ROW), np.empty(shape, dtype), np.empty(shape, np.float32))

    def first(self, count: int) -> "Rows":
        return Rows(self.facts[:count], self.values[:count], self.scaled[:count])


@compiled(nogil=True)
def merge(
    stored: Rows,
    rings: NDArray[Any],
    slots: Indices,
    new: Rows,
    bounds: Indices,
    block: Rows,
    counters: bool,
) -> tuple[Indices, Indices]:
    """Fill `block` with the stored and the new rows of (subscribers,) `slots`, in time order.

    Subscriber i has the sorted new rows `bounds[i]:bounds[i + 1]`. Returns the same bounds for
    `block`, and how many of each subscriber's new rows came too late.
    """
    room = len(stored.facts) // len(rings)
    starts, late = np.zeros(len(slots) + 1, np.int64), np.zeros(len(slots), np.int64)
    at = 0
    for i, slot in enumerate(slots):
        old, old_stop = slot * room, slot * room + rings[slot].size
        changed = len(block.facts)
        for row in range(bounds[i], bounds[i + 1]):
            time, before = new.facts[row].time, old
            while old < old_stop and stored.facts[old].time <= time:
                old += 1
            at = _copy(stored, before, old, block, at)
            if time <= rings[slot].settled:
                late[i] += 1
            elif at == starts[i] or block.facts[at - 1].time < time:
                changed = min(changed, at)
                at = _copy(new, row, row + 1, block, at)
            elif _blend(block, at - 1, new, row):
                changed = min(changed, at - 1)
        at = _copy(stored, old, old_stop, block, at)
        # A counter's first reading after empty ones takes its rate from the row after it.
        if counters and starts[i] + 2 <= changed < at and np.isnan(block.values[changed - 2]).any():
            changed -= 1
        for row in range(changed, at):
            block.facts[row].score = np.nan
        starts[i + 1] = at
    return starts, late


@compiled(nogil=True)
def settle(
    block: Rows,
    starts: Indices,
    is_end: Flags,
    stored: Rows,
    rings: NDArray[Any],
    slots: Indices,
    context: int,
    lateness: int,
) -> Indices:
    """Store the rows of `block` that are still needed. Returns the window ends that settled now.

    A subscriber's present is its last full window, so a wild time, which ends none, settles
    nothing. `context` rows stay before the first unsettled one; `lateness` is in microseconds.
    """
    room = len(stored.facts) // len(rings)
    due, count = np.empty(len(is_end), np.int64), 0
    for i, slot in enumerate(slots):
        ring, start, stop = rings[slot], starts[i], starts[i + 1]
        if start == stop:
            continue
        last = stop - 1
        while last >= start and not is_end[last]:
            last -= 1
        limit = ring.settled
        if last >= start:
            limit = max(limit, block.facts[last].time - lateness - 1)
        if stop - start > room:
            limit = max(limit, block.facts[stop - room + context - 1].time)
        unsettled, before = start, ring.settled
        while unsettled < stop and block.facts[unsettled].time <= limit:
            if block.facts[unsettled].time > before:
                ring.settled = block.facts[unsettled].time
                due[count] = unsettled
                count += is_end[unsettled]
            unsettled += 1
        first = max(start, unsettled - context)
        if first > start:
            # Rows from the future never settle. They go once the ring has turned past them.
            turned = block.facts[first:unsettled]["segment"].min()
            while stop > max(last + 1, unsettled) and block.facts[stop - 1].segment < turned:
                stop -= 1
        _copy(block, first, stop, stored, slot * room)
        ring.size, ring.segment = stop - first, block.facts[first:stop]["segment"].min()
        ring.oldest, ring.newest = block.facts[first].time, block.facts[stop - 1].time
    return due[:count]


@compiled(inline="always")
def _copy(source: Rows, start: int, stop: int, target: Rows, at: int) -> int:
    width = source.values.shape[1]
    _move(source.facts[start:stop], target.facts[at:])
    _move(source.values.ravel()[start * width : stop * width], target.values.ravel()[at * width :])
    _move(source.scaled.ravel()[start * width : stop * width], target.scaled.ravel()[at * width :])
    return at + stop - start


@compiled(inline="always")
def _move(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Numba's assignment of slices is several times slower than this loop."""
    for item in range(len(source)):
        target[item] = source[item]


@compiled()
def _blend(block: Rows, at: int, new: Rows, row: int) -> bool:
    """Make one of two rows of one time, as `clean` does. Returns whether that changed anything."""
    ours, theirs = block.values[at], new.values[row]
    louder = changed = False
    for a, b in zip(ours, theirs):  # noqa: B905 (Numba's zip has no `strict`)
        if a != b and not (np.isnan(a) and np.isnan(b)):
            louder = b > a or np.isnan(a)
            break
    for column, value in enumerate(theirs):
        if not np.isnan(value) and value != ours[column] and (louder or np.isnan(ours[column])):
            ours[column], changed = value, True
    if louder:
        block.facts[at].cell = new.facts[row].cell
    return changed
