"""Evidence per subscriber: a CUSUM over alerts, the same for a file and for a stream."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellward.arrays import Floats, Indices
from cellward.compiling import compiled

Episodes = NDArray[Any]
EPISODE = np.dtype(
    [
        ("subscriber", np.int64),
        ("level", np.float64),
        ("seen", np.int64),  # Times are microseconds since 1970: the last scored window,
        ("start", np.int64),  # the first alert,
        ("raised", np.int64),  # the alert that made it an incident,
        ("end", np.int64),  # and the last alert.
        ("alerts", np.int64),
        ("peak", np.float64),
        ("open", np.bool_),
    ],
    align=True,
)

OPENS_AT = 1.5
"""In window lengths. One odd row alerts in at most one length of windows, so it stays below."""
CEILING = 3.0
"""In window lengths. It bounds how long an incident stays open after its last alert."""
RELIEF = 0.5
"""What a quiet window takes off the level; an alert adds 1."""


def no_evidence(subscribers: int) -> Episodes:
    return np.zeros(subscribers, EPISODE)


@compiled(nogil=True)
def accumulate(
    state: Episodes,
    subscriber: Indices,
    time: Indices,
    score: Floats,
    threshold: float,
    window: int,
    max_gap: float,
) -> Episodes:
    """Advance the (subscribers,) `state` by (windows,) scores, each subscriber's in time order.

    Returns the incidents that closed; those still open stay in `state`. Silence counts as one
    quiet window for every `max_gap` microseconds.
    """
    closed = np.empty(len(score) // window + min(len(state), len(score)), state.dtype)
    count = 0
    for i in range(len(score)):
        now = state[subscriber[i]]
        alert = score[i] > threshold
        if now.level > 0:
            quiet = (time[i] - now.seen - 1) // max_gap + (0 if alert else 1)
            now.level = max(now.level - RELIEF * quiet, 0.0)
            if now.level == 0 and now.open:
                closed[count] = now
                count += 1
                now.open = False
        now.seen = time[i]
        if not alert:
            continue
        if now.level == 0:
            now.subscriber, now.start, now.alerts, now.peak = subscriber[i], time[i], 0, -np.inf
        now.level = min(now.level + 1, CEILING * window)
        now.end, now.alerts, now.peak = time[i], now.alerts + 1, max(now.peak, score[i])
        if not now.open and now.level >= OPENS_AT * window:
            now.open, now.raised = True, time[i]
    return closed[:count]
