"""An incident in a few numbers: each KPI's typical value in the window that raised it."""

from collections.abc import Sequence

import numpy as np

from cellward.alerts.incidents import Incident, micros
from cellward.arrays import Doubles, Floats, Indices
from cellward.telemetry.table import Telemetry
from cellward.threats.card import signed_exp, signed_log

_WINDOWS_AT_ONCE = 4096


def summarise(values: Floats, ends: Indices, window: int) -> Doubles:
    """(windows, features) in real units, for the windows that end at `ends` in (rows, features).

    It is the mean logarithm of a KPI's middle half, so that a few odd rows do not move it.
    """
    summaries = np.empty((len(ends), values.shape[1]))
    middle = slice(window // 4, window - window // 4)
    for start in range(0, len(ends), _WINDOWS_AT_ONCE):
        part = slice(start, start + _WINDOWS_AT_ONCE)
        rows = np.sort(values[ends[part, None] - np.arange(window)], axis=1)[:, middle]
        summaries[part] = signed_log(rows.astype(np.float64)).mean(axis=1)
    return signed_exp(summaries)


def raising_rows(incidents: Sequence[Incident], telemetry: Telemetry, window: int) -> Indices:
    """(incidents,) the row at which each was raised, or -1 if its window is not in `telemetry`."""
    position = {name: index for index, name in enumerate(telemetry.subscribers)}
    rows = np.full(len(incidents), -1)
    for number, incident in enumerate(incidents):
        if (owner := position.get(incident.entity)) is not None:
            first, stop = np.searchsorted(telemetry.subscriber, [owner, owner + 1])
            row = first + np.searchsorted(telemetry.time[first:stop], micros(incident.raised))
            if first + window - 1 <= row < stop and telemetry.time[row] == micros(incident.raised):
                rows[number] = row
    return rows
