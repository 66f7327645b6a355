import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellward.alerts.evidence import accumulate, no_evidence

WINDOW = 10


def episodes(alerts, times=None, cuts=()):
    scores = np.float32(alerts)
    times = np.arange(len(scores)) if times is None else np.int64(times)
    state = no_evidence(1)
    closed = [
        accumulate(
            state, np.zeros(len(part), np.int64), times[part], scores[part], 0.5, WINDOW, 3.0
        )
        for part in np.split(np.arange(len(scores)), sorted(cuts))
    ]
    return np.concatenate([*closed, state[state["open"]]])[["start", "raised", "end"]].tolist()


def test_one_odd_row_is_no_incident_though_it_alerts_in_every_window_that_holds_it():
    assert episodes([0] * 5 + [1] * WINDOW + [0] * 50) == []


def test_an_attack_with_pauses_is_one_incident():
    assert episodes([0] * 5 + ([1] * 20 + [0] * 15) * 4) == [(5, 19, 129)]


def test_attacks_far_apart_are_two_incidents_whether_quiet_or_silence_parts_them():
    assert len(episodes([1] * 200 + [0] * 70 + [1] * 20)) == 2
    assert len(episodes([1] * 40, [*range(20), *range(1000, 1020)])) == 2


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 70))), st.sets(st.integers(0, 300)))
def test_batches_do_not_change_the_incidents(stretches, cuts):
    alerts = [alert for alert, length in stretches for _ in range(length)]
    assert episodes(alerts, cuts=cuts) == episodes(alerts)
