import numpy as np
import pytest

from cellward.detector.threshold import Aim, fit_threshold
from cellward.errors import CellwardError

BENIGN = np.arange(1000, dtype=np.float32)
NONE = BENIGN[:0]


@pytest.mark.parametrize("rate", [0.0001, 0.01, 0.0385, 0.5])
def test_the_cap_is_reached_and_not_passed(rate):
    threshold = fit_threshold(BENIGN, NONE, Aim(false_alarm_rate=rate))
    assert rate - 0.001 < np.mean(threshold.value < BENIGN) == threshold.false_alarm_rate <= rate


def test_tied_scores_do_not_pass_the_cap():
    assert fit_threshold(np.ones(100, np.float32), NONE, Aim()).false_alarm_rate == 0


def test_corner_and_youden_pick_their_own_points():
    # (0, 0.6) has the larger Youden index, and (0.25, 0.8) lies nearer to the corner.
    attack = np.repeat(np.float32([2000, 749.5, -1]), [6, 2, 2])
    assert fit_threshold(BENIGN, attack, Aim(rule="youden")).value == 1499.5
    assert fit_threshold(BENIGN, attack, Aim()).value == 749.25


def test_a_rule_that_needs_attacks_says_so():
    with pytest.raises(CellwardError, match="--calibrate"):
        fit_threshold(BENIGN, NONE, Aim(rule="youden"))
