"""An edge's test of an offered model: can it tell the edge's own windows from planted surges?

A good fit to benign data would not do, since a model that sees nothing gives low scores too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from cellward.arrays import Floats, Indices
from cellward.detector.engine.interface import open_engine
from cellward.detector.explain.expectation import cut
from cellward.detector.model import Model
from cellward.detector.scaling import scale
from cellward.settings import Settings

_WINDOWS = 2000
_SURGES = np.array([3, 10], np.float32)
_LENIENCE = 5
"""An edge that refuses its first model detects nothing, so that test is this much milder."""
_SETTLED = 0.2
"""A model that has gained less over an untrained one is mostly noise, which successors redraw."""
_BETTER_FIT = 0.9


class Acceptance(Settings):
    tolerance: float = Field(default=0.02, ge=0, le=1)
    """How much ROC-AUC on planted surges a model may lose to the one in use."""
    agreement: float = Field(default=0.96, ge=-1, le=1)
    """The least rank correlation of its benign scores with that one's, unless it is better."""


class Result(NamedTuple):
    usual: Floats
    """(windows,) benign scores."""
    sharpness: float
    """The ROC-AUC of the surges against them; 0 if a score is not finite."""


class Probes:
    """Benign windows, and the same without a pause and with one KPI several times larger."""

    def __init__(self, values: Floats, ends: Indices, window: int) -> None:
        """From the windows that end at `ends` in (rows, features) real `values`."""
        usual = cut(values, ends[np.linspace(0, len(ends) - 1, _WINDOWS, dtype=int)], window)
        chance, busy, surging = np.random.default_rng(0), usual.any(2), usual.copy()
        if busy.any():
            surging[~busy] = chance.choice(usual[busy], np.count_nonzero(~busy))
        each, feature = np.arange(_WINDOWS), chance.integers(values.shape[1], size=_WINDOWS)
        surge = chance.choice(_SURGES, (_WINDOWS, 1))
        surging[each, :, feature] = surge * (surging[each, :, feature] + 1)
        self._rows = scale(np.concatenate([*usual, *surging]))
        self._ends = np.arange(window - 1, len(self._rows), window)
        self._results: dict[str, Result] = {}

    def result(self, model: Model) -> Result:
        if model.digest not in self._results:
            scores = open_engine(model.architecture).score(model.weights, self._rows, self._ends)
            usual, surging = np.split(scores, 2)
            below = sum(np.sort(usual).searchsorted(surging, side) for side in ("left", "right"))
            area = float(np.mean(below)) / (2 * _WINDOWS) if np.isfinite(scores).all() else 0.0
            self._results[model.digest] = Result(usual, area)
        return self._results[model.digest]

    def objection(self, model: Model, current: Model | None, rules: Acceptance) -> str | None:
        """Why `model` must not replace `current`."""
        own = self.result(model)
        start = self.result(replace(model, weights=model.architecture.initial_weights(0)))
        worse = "It finds planted surges worse than {}: AUC {:.3f} to {:.3f}."
        if own.sharpness < start.sharpness - _LENIENCE * rules.tolerance:
            return worse.format("an untrained one", own.sharpness, start.sharpness)
        reads = model.features, model.architecture.window
        if current is None or (current.features, current.architecture.window) != reads:
            return None
        old = self.result(current)
        if own.sharpness < old.sharpness - rules.tolerance:
            return worse.format("the one in use", own.sharpness, old.sharpness)
        # A backdoor leaves the surges alone, but moves which windows count as ordinary.
        sharper = own.sharpness > old.sharpness + rules.tolerance
        better = sharper or own.usual.mean() < _BETTER_FIT * old.usual.mean()
        settled = old.sharpness > start.sharpness + _SETTLED
        ranks = [one.usual.argsort(stable=True).argsort() for one in (own, old)]
        agreement = np.corrcoef(ranks[0], ranks[1])[0, 1]
        if settled and not better and agreement < rules.agreement:
            return f"It is no better than the one in use, and agrees with it by {agreement:.2f}."
        return None
