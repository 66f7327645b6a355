"""An incident in a few numbers: each KPI's typical value in the window that raised it."""

import numpy as np

from cellward.arrays import Doubles, Floats, Indices, signed_exp, signed_log
from cellward.detector.explain.expectation import cut

_WINDOWS_AT_ONCE = 4096


def summarise(values: Floats, ends: Indices, window: int) -> Doubles:
    """(windows, features) in real units, for the windows that end at `ends` in (rows, features).

    It is the mean logarithm of a KPI's middle half, so that a few odd rows do not move it.
    """
    summaries = np.empty((len(ends), values.shape[1]))
    middle = slice(window // 4, window - window // 4)
    for start in range(0, len(ends), _WINDOWS_AT_ONCE):
        part = slice(start, start + _WINDOWS_AT_ONCE)
        rows = np.sort(cut(values, ends[part], window), axis=1)[:, middle]
        summaries[part] = signed_log(rows.astype(np.float64)).mean(axis=1)
    return signed_exp(summaries)
