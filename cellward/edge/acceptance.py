"""An edge's test of an offered model: can it tell the edge's own windows from planted surges?

A good fit to benign data would not do, since a model that sees nothing gives low scores too.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.explain.expectation import cut
from cellward.detector.model import Model

_WINDOWS = 2000
_SURGES = np.array([3, 10], np.float32)


@dataclass(frozen=True)
class Probes:
    """Both are (windows, steps, features), in real units."""

    usual: Floats
    surging: Floats
    """The same windows without a pause, and with one KPI several times larger."""

    @classmethod
    def of(cls, values: Floats, ends: Indices, window: int) -> Self:
        """From the benign windows that end at `ends` in (rows, features) `values`."""
        usual = cut(values, ends[np.linspace(0, len(ends) - 1, _WINDOWS, dtype=int)], window)
        chance, busy = np.random.default_rng(0), usual.any(2)
        steady = usual.copy()
        if busy.any():
            steady[~busy] = chance.choice(usual[busy], np.count_nonzero(~busy))
        each, feature = np.arange(_WINDOWS), chance.integers(values.shape[1], size=_WINDOWS)
        surge = chance.choice(_SURGES, (_WINDOWS, 1))
        steady[each, :, feature] = surge * (steady[each, :, feature] + 1)
        return cls(usual, steady)

    def sharpness(self, model: Model) -> float:
        """The ROC-AUC of `model` on the probes; 0 if a score is not finite."""
        _, steps, features = self.usual.shape
        ends = steps * np.arange(1, _WINDOWS + 1) - 1
        usual, surging = (
            model.score(windows.reshape(-1, features), ends)
            for windows in (self.usual, self.surging)
        )
        if not np.isfinite([usual, surging]).all():
            return 0.0
        below = sum(np.searchsorted(np.sort(usual), surging, side) for side in ("left", "right"))
        return float(np.mean(below) / (2 * _WINDOWS))

    def objection(self, model: Model, current: Model | None, tolerance: float) -> str | None:
        """Why `model` must not replace `current`. It may lose `tolerance` of ROC-AUC."""
        untrained = replace(model, weights=model.architecture.initial_weights(0))
        rivals = {"an untrained one": untrained}
        reads = model.features, model.architecture.window
        if current and (current.features, current.architecture.window) == reads:
            rivals["the one in use"] = current
        own = self.sharpness(model)
        for name, rival in rivals.items():
            if own < (theirs := self.sharpness(rival)) - tolerance:
                return f"It finds planted surges worse than {name}: AUC {own:.3f} to {theirs:.3f}."
        return None
