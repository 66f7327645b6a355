import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.windows import window_ends

ROWS = st.lists(
    st.tuples(st.sampled_from("aab"), st.sampled_from([5, 5, 5, 15, 16]), st.integers(0, 5)),
    min_size=1,
    max_size=60,
)


@given(ROWS, st.integers(1, 5))
def test_windows_are_exactly_the_stretches_without_a_break(rows, window):
    who, steps, marks = zip(*rows, strict=True)
    frame = pl.DataFrame({"imsi": who, "time": np.cumsum(steps), "x": marks, "cell": marks})
    telemetry = read_frame(frame, Columns(max_gap=15))
    usable = telemetry.values[:, 0] > 0

    def whole(end):
        span = slice(end + 1 - window, end + 1)
        one = len(set(telemetry.subscriber[span])) == 1
        return one and usable[span].all() and (np.diff(telemetry.time[span]) <= 15e6).all()

    expected = [end for end in range(window - 1, len(rows)) if whole(end)]
    apart = []
    for end in expected:
        if not apart or end - apart[-1] >= window:
            apart.append(end)
    assert window_ends(telemetry, window, usable=usable).tolist() == expected
    assert window_ends(telemetry, window, usable=usable, disjoint=True).tolist() == apart


def test_taking_rows_keeps_the_subscribers_and_the_columns_aligned(read):
    telemetry = read("time,imsi,cell,x,label\n0,a,1,1,0\n0,b,2,2,1\n5,b,1,3,0\n")
    taken = telemetry.take(telemetry.subscriber == 1)
    assert taken.subscribers == ("a", "b")
    assert taken.frame().drop("time").rows() == [("b", 2, "2", True), ("b", 3, "1", False)]
    assert len(window_ends(telemetry.take(np.zeros(3, dtype=bool)), 2)) == 0
