"""Which rows end a window."""

import numpy as np

from cellward.arrays import Doubles, Flags, Indices
from cellward.errors import CellwardError
from cellward.telemetry.table import Telemetry


def follows(subscriber: Indices, time: Indices, max_gap: float | Doubles) -> Flags:
    """(rows - 1,) whether the next of the sorted (rows,) is the same subscriber's, without a gap.

    `max_gap` is in seconds: one for all, or of shape (subscribers,).
    """
    longest = (max_gap * 1e6)[subscriber[1:]] if isinstance(max_gap, np.ndarray) else max_gap * 1e6
    return np.asarray((subscriber[1:] == subscriber[:-1]) & (np.diff(time) <= longest))


def window_ends(
    telemetry: Telemetry, window: int, *, usable: Flags | None = None, disjoint: bool = False
) -> Indices:
    """The last row of each full window, ascending: end `e` stands for `values[e+1-window : e+1]`.

    A window spans no gap, no two subscribers and no row where `usable`, of shape (rows,), is
    False. With `disjoint`, no two windows share a row.
    """
    if window < 1:
        raise CellwardError("A window has at least one row: raise --window.")
    starts = np.ones(len(telemetry.time), dtype=bool)
    gaps = telemetry.mapping.max_gap if telemetry.gaps is None else telemetry.gaps
    starts[1:] = ~follows(telemetry.subscriber, telemetry.time, gaps)
    length = np.arange(1, len(starts) + 1)
    first = np.where(starts, length - 1, 0)
    if usable is not None:
        np.putmask(first, ~usable, length)
    length -= np.maximum.accumulate(first, out=first)
    del first
    full = length >= window
    if disjoint and full.any():
        full &= length % window == 0
    return np.flatnonzero(full)
