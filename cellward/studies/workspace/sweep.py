"""What any threshold would have done to scored telemetry, quickly enough for a slider."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from cellward.alerts.drift import Drift, discount_drift
from cellward.alerts.incidents import find_episodes
from cellward.arrays import Flags, Floats, Indices
from cellward.detector.threshold import Threshold, threshold_at
from cellward.telemetry.exploring.series import stretches
from cellward.telemetry.table import Telemetry

_POINTS = 4000
_DAY = 86_400e6


class Confusion(NamedTuple):
    found: int
    missed: int
    false_alarms: int
    passed: int

    @property
    def recall(self) -> float:
        return self.found / max(self.found + self.missed, 1)

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false_alarms, 1)

    @property
    def false_positive_rate(self) -> float:
        return self.false_alarms / max(self.false_alarms + self.passed, 1)


class Raised(NamedTuple):
    incidents: int
    false: int
    """Of them, those that overlap no row that is labelled as an attack."""
    per_day: float


class Summary(NamedTuple):
    """A few thousand scores, each of which stands for `weights` windows of its class."""

    attack: Flags
    scores: Floats
    weights: Indices


@dataclass(frozen=True, eq=False)
class Sweep:
    telemetry: Telemetry
    """Without labels, every window counts as benign."""
    ends: Indices
    scores: Floats
    window: int
    fitted: Threshold | None = None
    """What drift is judged against."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "raised", lru_cache(maxsize=256)(self.raised))

    @cached_property
    def classes(self) -> tuple[Floats, Floats]:
        """The benign and the attack scores, ascending."""
        if self.telemetry.attack is None:
            return np.sort(self.scores), self.scores[:0]
        attack = self.telemetry.attack[self.ends]
        return np.sort(self.scores[~attack]), np.sort(self.scores[attack])

    @property
    def labelled(self) -> bool:
        return all(map(len, self.classes))

    @cached_property
    def summary(self) -> Summary:
        (benign, many), (attack, few) = map(_thinned, self.classes)
        scores = np.append(benign, attack)
        return Summary(np.arange(len(scores)) >= len(benign), scores, np.append(many, few))

    @cached_property
    def areas(self) -> tuple[float, float]:
        """ROC-AUC and average precision, to about three digits."""
        attack, scores, weights = self.summary
        return (
            float(roc_auc_score(attack, scores, sample_weight=weights)),
            float(average_precision_score(attack, scores, sample_weight=weights)),
        )

    @cached_property
    def days(self) -> float:
        """The time in which windows were scored. Outages do not count."""
        pause = self.telemetry.mapping.max_gap * 1e6
        spans = stretches(np.sort(self.telemetry.time[self.ends]), pause)
        return max(sum(last - first for first, last in spans), pause) / _DAY

    def confusion(self, threshold: float) -> Confusion:
        """Exact."""
        # The largest float32 that is no alert, so that the search converts no array.
        below = np.float32(threshold)
        below = below if float(below) <= threshold else np.nextafter(below, np.float32(-np.inf))
        passed, missed = (int(np.searchsorted(own, below, "right")) for own in self.classes)
        return Confusion(
            len(self.classes[1]) - missed, missed, len(self.classes[0]) - passed, passed
        )

    def watched(self, threshold: float) -> tuple[Floats, list[Drift]]:
        """The scores that count at `threshold`, and the drifts that explain the others."""
        if self.fitted is None:
            return self.scores, []
        tried = self.fitted.changed(value=threshold)
        return discount_drift(self.telemetry, self.ends, self.scores, tried, self.window)

    def raised(self, threshold: float, drifting: bool = False) -> Raised:
        """By the rule of `cellward score`. Looking for drift is slow, and done if `drifting`."""
        scores = self.watched(threshold)[0] if drifting else self.scores
        episodes = find_episodes(self.telemetry, self.ends, scores, threshold, self.window)
        first, last = (_keys(episodes["subscriber"], episodes[end]) for end in ("start", "end"))
        attacks = self._attack_rows
        true = np.searchsorted(attacks, first) < np.searchsorted(attacks, last, "right")
        return Raised(len(episodes), int(np.count_nonzero(~true)), len(episodes) / self.days)

    def choices(self, *others: float, count: int = 120) -> list[float]:
        """Thresholds worth trying, ascending: from every third benign window alerting to none."""
        _, scores, _ = self.summary
        quiet = self.classes[0] if len(self.classes[0]) else self.classes[1]
        ranks = np.geomspace(max(len(quiet) / 3, 1), 1, count * 5 // 6).astype(np.int64)
        beyond = np.linspace(quiet[-1], scores.max(), count // 6)
        rounded = {float(f"{value:.4g}") for value in np.append(quiet[-ranks], beyond)}
        return sorted(rounded - {float(f"{other:.4g}") for other in others} | set(others))

    def spaced(self, count: int) -> list[float]:
        """A few of the `choices`, for a curve: half of them evenly by rank, and half by value."""
        choices = np.array(self.choices())
        by_rank = np.linspace(0, len(choices) - 1, count // 2).astype(np.int64)
        by_value = np.searchsorted(choices, np.linspace(choices[0], choices[-1], count // 2 + 2))
        return [float(value) for value in choices[np.union1d(by_rank, by_value[1:-1])]]

    def moved(self, threshold: Threshold, value: float) -> Threshold:
        """An analyst's `value` with this data's figures. Drift is still judged as before."""
        moved = threshold_at(value, "analyst", *self.classes)
        return moved.changed(quartiles=threshold.quartiles, factors=threshold.factors)

    @cached_property
    def _attack_rows(self) -> np.ndarray:
        telemetry = self.telemetry
        rows = self.ends[:0] if telemetry.attack is None else np.flatnonzero(telemetry.attack)
        return _keys(telemetry.subscriber[rows], telemetry.time[rows])


def _keys(subscriber: Indices, time: Indices) -> np.ndarray:
    """Complex numbers sort by one part and then the other, and hold microseconds exactly."""
    return subscriber + 1j * time


def _thinned(ordered: Floats) -> tuple[Floats, Indices]:
    """Finest among the highest scores, where a threshold lies and a few windows matter."""
    if len(ordered) <= 2 * _POINTS:
        return ordered, np.ones(len(ordered), np.int64)
    steps = np.linspace(0, len(ordered), _POINTS), np.geomspace(1, len(ordered), _POINTS)
    cuts = len(ordered) - np.unique(np.rint(np.concatenate(steps)).astype(np.int64))[::-1]
    return ordered[(cuts[:-1] + cuts[1:]) // 2], np.diff(cuts)
