"""A score that an attacker cannot lower much by sending the same volume in pulses.

Each window is also scored with its volume spread evenly. That changes nothing in training, so
the plan, the noise and the ε are those of the plain model.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.scaling import scale, unscale

if TYPE_CHECKING:
    from torch import Tensor

    from cellward.detector.engine.interface import Engine

Scores = TypeVar("Scores", Floats, "Tensor")

_MARGIN, _RISE = 1.4, 3.0
_VALUES_AT_ONCE = 2**20


def hardened(plain: Scores, evened: Scores, steady: float) -> Scores:
    """(windows,) the larger of both scores, once the evened one is well above `steady`.

    Evening makes any trace of traffic look like a device that never pauses, and that alone must
    not count.
    """
    larger: Scores = plain.clip(min=evened.clip(max=_RISE * (evened - _MARGIN * steady)))
    return larger


def steady_score(plain: "Engine", architecture: Architecture, weights: Floats) -> float:
    """Of a window that repeats the model's typical sample; 0 if the model knows none."""
    if (whitening := architecture.views(weights).get("whitening")) is not None:
        with suppress(np.linalg.LinAlgError):
            typical = np.linalg.solve(np.tril(whitening[:, 1:]), -whitening[:, 0])
            rows = np.tile(typical, (architecture.window, 1))
            return float(plain.score(weights, rows, np.array([len(rows) - 1]))[0])
    return 0.0


class HardenedEngine:
    """An `Engine` around a plain one."""

    def __init__(self, plain: "Engine", architecture: Architecture) -> None:
        self._plain, self._architecture = plain, architecture
        self.clipped_sum = plain.clipped_sum

    def score(self, weights: Floats, rows: Floats, ends: Indices) -> Floats:
        scores, window = self._plain.score(weights, rows, ends), self._architecture.window
        steady = steady_score(self._plain, self._architecture, weights)
        at_once = _VALUES_AT_ONCE // (window * rows.shape[1]) + 1
        for start in range(0, len(ends), at_once):
            part = slice(start, start + at_once)
            real = unscale(rows[ends[part, None] - np.arange(window)])
            even = scale(real.mean(1, np.float64).astype(np.float32)).repeat(window, axis=0)
            evened = self._plain.score(weights, even, np.arange(window - 1, len(even), window))
            scores[part] = hardened(scores[part], evened, steady)
        return scores
