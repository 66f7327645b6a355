"""Where a score becomes an alert. It is fitted on private data, so it stays at the edge."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellward.arrays import Floats, Indices
from cellward.errors import CellwardError
from cellward.settings import Settings

Rule = Literal["corner", "youden", "cap"]
Origin = Rule | Literal["analyst", "shared"]
DEFAULT_FALSE_ALARM_RATE = 0.01
_LOWEST_DEFAULT_RATE = 0.002
"""Any lower, and a few unlabelled attackers in the benign data would set the threshold."""
_LASTING_RATE = 0.001


class Aim(Settings):
    """What a threshold should achieve."""

    rule: Rule | None = None
    """By default the cap, if a rate is given or no attack is labelled, and otherwise the corner."""
    false_alarm_rate: float | None = Field(default=None, gt=0, lt=1)
    by_cell: bool = False
    """The same rate of false alarms in every cell."""


class Threshold(Settings):
    """A window alerts when its score is above `value`."""

    format: Literal[1] = 1
    value: float
    rule: Origin
    false_alarm_rate: float
    """Among the benign windows on which it was fitted."""
    benign_windows: int
    attack_windows: int
    quartiles: tuple[float, float] | None = None
    """The lower and upper one of the benign scores, against which drift is judged."""
    factors: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """By cell, what the model's scores are divided by before they meet `value`."""

    def of(self, cell: str | None) -> float:
        """The model's own score above which a window in `cell` alerts."""
        return self.value * self.factors.get(cell or "", 1)

    def levelled(self, scores: Floats, cells: Sequence[str | None], cell: Indices) -> Floats:
        """The model's (windows,) `scores`, each divided by the factor of `cells[cell]`."""
        if not self.factors:
            return scores
        return scores / np.array([self.factors.get(c or "", 1) for c in cells], np.float32)[cell]


def lasting(scores: Floats, ends: Indices, window: int) -> Floats:
    """What each stretch of the (windows,) `scores` stays above for longer than one odd row can."""
    lowest = scores[window:].copy()
    for back in range(window):
        np.minimum(lowest, scores[back : back + len(lowest)], out=lowest)
    unbroken: Floats = lowest[ends[window:] - ends[: len(lowest)] == window]
    return unbroken


def fit_threshold(
    benign: Floats, attack: Floats, aim: Aim, held: Floats | None = None
) -> Threshold:
    """The point that `aim` picks on the ROC curve of (n,) benign and (m,) attack scores.

    `held` is what `lasting` makes of the benign scores. False alarms that last become incidents,
    so where they do, the default rate is lowered.
    """
    if not len(benign):
        raise CellwardError("No benign window is left for the threshold: give more data.")
    rule = aim.rule or ("corner" if len(attack) and aim.false_alarm_rate is None else "cap")
    if rule == "cap":
        value = capped(benign, aim.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE)
        if aim.false_alarm_rate is None and held is not None and len(held):
            highest = capped(benign, _LOWEST_DEFAULT_RATE)
            value = max(value, min(capped(held, _LASTING_RATE), highest))
    elif aim.false_alarm_rate is not None:
        raise CellwardError(
            f"The rule {rule} sets its own false-alarm rate: give one or the other."
        )
    elif not len(attack):
        raise CellwardError(f"The rule {rule} needs labelled attacks: give them with --calibrate.")
    else:
        value = _best_on_curve(benign, attack, rule)
    return threshold_at(value, rule, benign, attack)


def threshold_at(value: float, rule: Origin, benign: Floats, attack: Floats) -> Threshold:
    """`value`, with what it means for these (n,) benign and (m,) attack scores."""
    return Threshold(
        value=value,
        rule=rule,
        false_alarm_rate=float(np.mean(benign > np.float64(value))),
        benign_windows=len(benign),
        attack_windows=len(attack),
        quartiles=(capped(benign, 0.75), capped(benign, 0.25)),
    )


def capped(scores: Floats, rate: float) -> float:
    """The lowest value that at most `rate` of the scores exceed."""
    rank = len(scores) - 1 - int(rate * len(scores))
    return float(np.partition(scores, rank)[rank])


def _best_on_curve(benign: Floats, attack: Floats, rule: Rule) -> float:
    from sklearn.metrics import roc_curve

    scores = np.concatenate([benign, attack])
    false, found, least = roc_curve(np.arange(len(scores)) >= len(benign), scores)
    distance = np.hypot(false, 1 - found) if rule == "corner" else false - found
    lowest_alert = float(least[1 + np.argmin(distance[1:])])
    # Halfway to the next lower score leaves a margin on both sides.
    below = scores[scores < lowest_alert]
    return (lowest_alert + float(below.max() if len(below) else lowest_alert - 1)) / 2
