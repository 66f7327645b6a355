"""An edge's test of an offered model: does it miss what other models find?

A good fit to benign data would not do, since a model that sees nothing gives low scores too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.explain.expectation import cut
from cellward.detector.explain.shares import score_scaled
from cellward.detector.likelihood import BUSY
from cellward.detector.model import Model
from cellward.detector.scaling import scale
from cellward.detector.threshold import DEFAULT_FALSE_ALARM_RATE, capped
from cellward.settings import Settings

_WINDOWS = 2000
_SURGES = np.array([3, 10], np.float32)
_LENIENCE = 5
"""Noise alone can leave a model a little behind an untrained one, so that test is milder."""
_SETTLED = 0.2
"""A model that has gained less over an untrained one is mostly noise, which successors redraw."""
_BETTER_FIT = 0.9
_SEARCHES, _PARENTS, _CHILDREN = 5, 40, 25
_FIRST_STRIDE, _STRIDE = 1.5, 0.6
"""Of the search for a blind spot, in the model's own spreads."""


class Acceptance(Settings):
    tolerance: float = Field(default=0.02, ge=0, le=1)
    """How much ROC-AUC on planted surges a model may lose to the one in use."""
    agreement: float = Field(default=0.96, ge=-1, le=1)
    """The least rank correlation of its benign scores with that one's, unless it is better."""
    blind_spot: float = Field(default=3, ge=1)
    """How many times its threshold the edge's own model may give a window that it lets pass."""


class Result(NamedTuple):
    usual: Floats
    """(windows,) benign scores."""
    sharpness: float
    """The ROC-AUC of the surges against them; 0 if a score is not finite."""

    @property
    def threshold(self) -> float:
        return capped(self.usual, DEFAULT_FALSE_ALARM_RATE)


class Probes:
    """Benign windows, and the same without a pause and with one KPI several times larger."""

    def __init__(self, values: Floats, ends: Indices, window: int) -> None:
        """From the windows that end at `ends` in (rows, features) real `values`.

        A model with a shorter `window` sees their last rows.
        """
        usual = cut(values, ends[np.linspace(0, len(ends) - 1, _WINDOWS, dtype=int)], window)
        chance, busy, surging = np.random.default_rng(0), usual.any(2), usual.copy()
        if busy.any():
            surging[~busy] = chance.choice(usual[busy], np.count_nonzero(~busy))
        each, feature = np.arange(_WINDOWS), chance.integers(values.shape[1], size=_WINDOWS)
        surge = chance.choice(_SURGES, (_WINDOWS, 1))
        surging[each, :, feature] = surge * (surging[each, :, feature] + 1)
        self._windows = scale(np.concatenate([usual, surging]))
        self._least = np.where(values.min(0) >= 0, 0, -10)
        self._results: dict[str, Result] = {}

    def result(self, model: Model) -> Result:
        if model.digest not in self._results:
            scores = score_scaled(model, self._windows[:, -model.architecture.window :])
            usual, surging = np.split(scores, 2)
            below = sum(np.sort(usual).searchsorted(surging, side) for side in ("left", "right"))
            area = float(np.mean(below)) / (2 * _WINDOWS) if np.isfinite(scores).all() else 0.0
            self._results[model.digest] = Result(usual, area)
        return self._results[model.digest]

    def blind_spot(self, model: Model, own: Model) -> float:
        """The worst steady windows that `model` lets pass, in thresholds of the default `own`.

        A backdoor must widen what the model takes for ordinary, so the search starts from that.
        A plain autoencoder does not tell what that is, so there it starts from `own`.
        """
        guide = model if model.architecture.loss == "likelihood" else own
        whitening = guide.architecture.views(guide.weights)["whitening"].astype(np.float64)
        colouring = np.linalg.pinv(np.tril(whitening[:, 1:])).T
        chance, shape = np.random.default_rng(0), (_PARENTS * _CHILDREN, len(whitening))
        white = chance.normal(0, _FIRST_STRIDE, shape)
        for _ in range(_SEARCHES):
            samples = ((white - whitening[:, 0]) @ colouring).clip(self._least, 10)
            caught = _steady_scores(model, samples) > self.result(model).threshold
            found = np.where(caught, 0, _steady_scores(own, samples))
            worst = np.argsort(-found)[:_PARENTS]
            white = white[worst].repeat(_CHILDREN, 0) + chance.normal(0, _STRIDE, shape)
        # At an edge that is nearly always idle, the threshold is that of a steady device.
        return float(np.median(found[worst])) / max(self.result(own).threshold, BUSY)

    def objection(
        self, model: Model, current: Model | None, own: Model | None, rules: Acceptance
    ) -> str | None:
        """Why `model` must not replace `current`. `own` is the edge's `yardstick` for it.

        All tests run before any decides, so that the time taken does not tell the verdict.
        """
        new = self.result(model)
        start = self.result(replace(model, weights=model.architecture.initial_weights(0)))
        times = self.blind_spot(model, own) if own else 0
        old = self.result(current) if current and current.features == model.features else None
        worse = "It finds planted surges worse than {}: AUC {:.3f} to {:.3f}."
        if new.sharpness < start.sharpness - _LENIENCE * rules.tolerance:
            return worse.format("an untrained one", new.sharpness, start.sharpness)
        if not times <= rules.blind_spot:
            return (
                f"It lets traffic pass that a model of this edge's own puts at {times:.1f} times "
                "the threshold: the training had too few subscribers or rounds, or a bad edge."
            )
        if current is None or old is None:
            return None
        if new.sharpness < old.sharpness - rules.tolerance:
            return worse.format("the one in use", new.sharpness, old.sharpness)
        if _kind(model) != _kind(current):
            return None  # Their scores are on other scales, and rank windows differently.
        # A mild backdoor leaves the surges alone, but moves which windows count as ordinary.
        sharper = new.sharpness > old.sharpness + rules.tolerance
        better = sharper or new.usual.mean() < _BETTER_FIT * old.usual.mean()
        settled = old.sharpness > start.sharpness + _SETTLED
        ranks = [one.usual.argsort(stable=True).argsort() for one in (new, old)]
        agreement = np.corrcoef(ranks[0], ranks[1])[0, 1]
        if settled and not better and agreement < rules.agreement:
            return f"It is no better than the one in use, and agrees with it by {agreement:.2f}."
        return None


def _kind(model: Model) -> tuple[str, int]:
    return model.architecture.loss, model.architecture.window


def _steady_scores(model: Model, samples: Doubles) -> Floats:
    """(n,) of the windows that each repeat one of (n, features) scaled `samples`."""
    return score_scaled(
        model, samples.astype(np.float32)[:, None].repeat(model.architecture.window, 1)
    )
