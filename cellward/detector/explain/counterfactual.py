"""The smallest change, of those that a search finds, that keeps a window under the threshold.

A change multiplies whole KPIs, or calms whole samples. Its size is the sum, over the window, of
how far the logarithm of each value moves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Floats
from cellward.detector.explain.expectation import expected
from cellward.detector.explain.shares import score_scaled
from cellward.detector.model import Model
from cellward.detector.scaling import SPAN, scale, unscale
from cellward.telemetry.units import amount

_LEAPS = np.array([0.25, 1, 2, 4, 8])
"""Doublings or halvings in one move."""
_MOST_DOUBLINGS = 30
_FRACTIONS = 16


class Counterfactual(NamedTuple):
    window: Floats
    """(steps, features) in real units."""
    score: float
    size: float
    sentence: str


def counterfactuals(model: Model, window: Floats, threshold: float) -> list[Counterfactual]:
    """For one (steps, features) real window that alerts: by KPIs alone, by samples, or by both.

    The smallest comes first. Each was scored, and is at or under `threshold`.
    """
    calm = np.zeros_like(window)
    if model.architecture.loss != "likelihood":
        calm = unscale(expected(model, scale(window[None])))[0]
    search = _Search(model, window, calm, threshold)
    steps, features = window.shape
    # A change is a row: each KPI's doublings, then 1 for each sample that is calmed.
    unit = np.eye(features + steps)
    leaps = np.concatenate([leap * unit[:features] for leap in (*_LEAPS, *-_LEAPS)])
    samples = unit[features:]
    found = [search.descend(moves) for moves in (leaps, samples, np.concatenate([leaps, samples]))]
    told = {one.sentence: one for one in found if one is not None}
    return sorted(told.values(), key=lambda one: one.size)


@dataclass(frozen=True)
class _Search:
    model: Model
    window: Floats
    calm: Floats
    threshold: float

    def descend(self, moves: Doubles) -> Counterfactual | None:
        """Make the move that buys most for its size until the alert clears; then take back."""
        features, change = self.window.shape[1], np.zeros(moves.shape[1])
        (score,), (size,) = self._judge(change[None])
        if score <= self.threshold:
            return None
        for _ in range(2 * len(change)):
            tried = change + moves
            within = np.abs(tried[:, :features]).max(1) <= _MOST_DOUBLINGS
            tried = tried[within & (tried[:, features:].max(1) <= 1)]
            scores, sizes = self._judge(tried)
            # Falling further than the threshold buys nothing.
            gain = score - np.maximum(scores, self.threshold)
            worth = np.where(gain > 1e-4 * abs(score), gain / np.maximum(sizes - size, 1e-3), 0)
            if not worth.any():
                return None
            best = int(np.argmax(worth))
            change, score, size = tried[best], scores[best], sizes[best]
            if score <= self.threshold:
                return self._told(self._shortened(self._trimmed(change)))
        return None

    def _trimmed(self, change: Doubles) -> Doubles:
        features = self.window.shape[1]
        while True:
            undone = np.diag(change)[change != 0]
            eased = np.sign(undone[undone[:, :features].any(1)]) * _LEAPS[0]
            tried = change - np.concatenate([undone, eased])
            scores, sizes = self._judge(tried)
            if not (clear := scores <= self.threshold).any():
                return change
            change = tried[clear][np.argmin(sizes[clear])]

    def _shortened(self, change: Doubles) -> Doubles:
        """With the least part of its doublings that still clears the alert."""
        tried = np.tile(change, (_FRACTIONS, 1))
        tried[:, : self.window.shape[1]] *= np.linspace(1, 0, _FRACTIONS, endpoint=False)[:, None]
        return np.asarray(tried[self._judge(tried)[0] <= self.threshold][-1])

    def _changed(self, changes: Doubles) -> Floats:
        features = self.window.shape[1]
        multiplied = self.window * 2 ** changes[:, None, :features]
        calmed = np.where(changes[:, features:, None] > 0, self.calm, multiplied)
        return calmed.clip(-3e38, 3e38).astype(np.float32)

    def _judge(self, changes: Doubles) -> tuple[Doubles, Doubles]:
        scaled = scale(self._changed(changes))
        sizes = SPAN * np.abs(scaled - scale(self.window)).sum((1, 2), np.float64)
        return score_scaled(self.model, scaled).astype(np.float64), sizes

    def _told(self, change: Doubles) -> Counterfactual:
        steps, features = self.window.shape
        clauses = []
        for feature in np.flatnonzero(change[:features]):
            name, actual = self.model.features[feature], self.window[:, feature]
            was = float(actual[actual != 0].mean())
            instead = amount(was * 2 ** change[feature], name)
            clauses.append(f"{name} at {instead} instead of {amount(was, name)}")
        if calmed := np.count_nonzero(change[features:]):
            how = "as expected" if self.calm.any() else "idle"
            clauses.append(f"{calmed} more of the {steps} samples {how}")
        (score,), (size,) = self._judge(change[None])
        listed = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
        text = (
            f"With {listed}, the score would have been {score:.3g}, "
            f"within the threshold of {self.threshold:.3g}."
        )
        return Counterfactual(self._changed(change[None])[0], float(score), float(size), text)
