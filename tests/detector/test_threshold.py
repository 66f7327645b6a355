import numpy as np
import pytest

from cellward.detector.threshold import Aim, fit_threshold, lasting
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


def test_false_alarms_that_last_lower_the_default_rate_but_not_a_chosen_one():
    ends = np.arange(1000)
    scattered = np.random.default_rng(0).permutation(BENIGN)
    assert fit_threshold(scattered, NONE, Aim(), lasting(scattered, ends, 3)).value == 989
    held = lasting(BENIGN, ends, 3)
    assert fit_threshold(BENIGN, NONE, Aim(), held).value == 996
    assert fit_threshold(BENIGN, NONE, Aim(false_alarm_rate=0.01), held).value == 989


def test_a_lasting_stretch_spans_no_break():
    assert lasting(BENIGN[:6], np.array([0, 1, 2, 7, 8, 9]), 2).tolist() == [0, 3]
    assert lasting(BENIGN[:2], np.array([0, 1]), 5).tolist() == []
