"""Where a score becomes an alert. It is fitted on private data, so it stays at the edge."""

from typing import Literal

import numpy as np
from pydantic import Field

from cellward.arrays import Floats
from cellward.errors import CellwardError
from cellward.settings import Settings

Rule = Literal["corner", "youden", "cap"]
DEFAULT_FALSE_ALARM_RATE = 0.01


class Aim(Settings):
    """What a threshold should achieve."""

    rule: Rule | None = None
    """By default the cap, if a rate is given or no attack is labelled, and otherwise the corner."""
    false_alarm_rate: float | None = Field(default=None, gt=0, lt=1)


class Threshold(Settings):
    """A window alerts when its score is above `value`."""

    format: Literal[1] = 1
    value: float
    rule: Rule | Literal["analyst"]
    false_alarm_rate: float
    """Among the benign windows on which it was fitted."""
    benign_windows: int
    attack_windows: int


def fit_threshold(benign: Floats, attack: Floats, aim: Aim) -> Threshold:
    """The point that `aim` picks on the ROC curve of (n,) benign and (m,) attack scores."""
    if not len(benign):
        raise CellwardError("No benign window is left for the threshold: give more data.")
    rule = aim.rule or ("corner" if len(attack) and aim.false_alarm_rate is None else "cap")
    if rule == "cap":
        rate = aim.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE
        value = float(np.sort(benign)[-1 - int(rate * len(benign))])
    elif aim.false_alarm_rate is not None:
        raise CellwardError(
            f"The rule {rule} sets its own false-alarm rate: give one or the other."
        )
    elif not len(attack):
        raise CellwardError(f"The rule {rule} needs labelled attacks: give them with --calibrate.")
    else:
        value = _best_on_curve(benign, attack, rule)
    return Threshold(
        value=value,
        rule=rule,
        false_alarm_rate=float(np.mean(benign > np.float64(value))),
        benign_windows=len(benign),
        attack_windows=len(attack),
    )


def _best_on_curve(benign: Floats, attack: Floats, rule: Rule) -> float:
    from sklearn.metrics import roc_curve

    scores = np.concatenate([benign, attack])
    false, found, least = roc_curve(np.arange(len(scores)) >= len(benign), scores)
    distance = np.hypot(false, 1 - found) if rule == "corner" else false - found
    lowest_alert = float(least[1 + np.argmin(distance[1:])])
    # Halfway to the next lower score leaves a margin on both sides.
    below = scores[scores < lowest_alert]
    return (lowest_alert + float(below.max() if len(below) else lowest_alert - 1)) / 2
