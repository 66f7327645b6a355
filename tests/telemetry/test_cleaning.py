import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns, Mapping
from cellward.telemetry.reading import read_frame
from cellward.telemetry.windows import window_ends

SCHEMA = {"imsi": str, "time": int, "cell": int, "label": int, "x": int, "rx_total": int}
MAPPING = Mapping(
    **{"profile": None, "time": "time", "entity": "imsi", "label": "label", "cell": "cell"},
    features=("x", "rx_total"),
    counters=("rx_total",),
    max_gap=3,
)
VALUE = st.none() | st.integers(0, 9)
ROW = st.tuples(st.sampled_from("ab"), st.integers(0, 9), VALUE, st.integers(0, 1), VALUE, VALUE)
ROWS = st.lists(ROW, max_size=25).map(lambda rows: [("a", 0, 1, 0, 1, 1), *rows])


def cleaned(rows):
    return read_frame(pl.DataFrame(rows, SCHEMA, orient="row"), MAPPING).frame()


@given(ROWS, st.randoms())
def test_neither_order_nor_repetition_of_rows_matters(rows, random):
    again = rows + random.sample(rows, len(rows) // 2)
    random.shuffle(again)
    assert cleaned(again).equals(cleaned(rows))
    assert cleaned(rows).height == len({row[:2] for row in rows})


@given(ROWS)
def test_one_subscriber_never_changes_the_rows_of_another(rows):
    alone = cleaned([row for row in rows if row[0] == "a"])
    assert cleaned(rows).filter(entity="a").equals(alone)


def test_a_handover_keeps_the_serving_cell_and_the_window(read):
    table = "time,imsi,cell,x,label\n0,a,1,7,0\n5,a,1,0,1\n5,a,2,8,0\n10,a,2,9,0\n10,a,2,9,0\n"
    telemetry = read(table)
    assert telemetry.frame().drop("entity", "time").rows() == [
        (7, "1", False),
        (8, "2", True),
        (9, "2", False),
    ]
    assert window_ends(telemetry, 3).tolist() == [2]
    assert telemetry.notes == {
        "duplicate rows dropped": 1,
        "rows merged into another of the same subscriber and time": 1,
    }


def test_counters_become_rates_across_resets_empty_cells_and_gaps(read):
    big = 10**12
    readings = {0: big, 5: big + 10, 10: 15, 15: "", 20: 55, 500: 9000, 505: 9005}
    rows = "".join(f"{time},a,{value},{value}\n" for time, value in readings.items())
    telemetry = read("time,imsi,ul_total_bytes,x\n" + rows + "505,b,99999,1\n")
    assert telemetry.mapping.counters == ("ul_total_bytes",)
    assert telemetry.values[:, 0].tolist() == [2, 2, 3, 0, 4, 1, 1, 0]
    assert telemetry.notes["counter resets, counted from 0"] == 1


def test_a_rising_column_is_a_counter_only_when_named(read):
    table = "time,x\n0,10\n2,20\n4,40\n"
    assert read(table).values[:, 0].tolist() == [10, 20, 40]
    assert read(table, counters=["X"]).values[:, 0].tolist() == [5, 5, 10]


@pytest.mark.parametrize(("step", "gap"), [(4.9, 15), (5.14, 15), (0.25, 0.6), (1, 3), (60, 150)])
def test_the_gap_tells_only_the_rough_sampling_interval(read, step, gap):
    assert read("time,x\n" + "".join(f"{n * step},1\n" for n in range(5))).mapping.max_gap == gap


@pytest.mark.parametrize(
    ("others", "slow"),
    [([(0.05, 2000)], 0), ([(3600, 2)] * 9, 9)],
    ids=["one fast device", "passers-by"],
)
def test_the_gap_for_scoring_is_that_of_the_usual_subscriber(read, others, slow):
    devices = enumerate([(5, 30), *others])
    rows = (f"{n * step:.2f},{who},1\n" for who, (step, count) in devices for n in range(count))
    telemetry = read("time,imsi,x\n" + "".join(rows))
    assert telemetry.mapping.max_gap == 15
    assert sum(count for note, count in telemetry.notes.items() if "too seldom" in note) == slow


def test_rows_without_time_or_subscriber_are_counted(read):
    telemetry = read("time,imsi,x\n0,a,1\n,a,2\n5,,3\n,,\n")
    assert telemetry.values.tolist() == [[1]]
    assert telemetry.notes == {
        "empty rows dropped": 1,
        "rows without a time dropped": 1,
        "rows without a subscriber dropped": 1,
    }


def test_without_times_each_subscriber_counts_its_own_seconds():
    frame = pl.DataFrame({"ue": list("abba"), "x": [1, 2, 3, 3]})
    assert read_frame(frame, Columns()).time.tolist() == [0, 1_000_000, 0, 1_000_000]


@pytest.mark.parametrize(("header", "cause"), [("n", "--entity"), ("imsi", "times in full")])
def test_many_rows_at_one_time_are_refused_not_merged(read, header, cause):
    with pytest.raises(CellwardError, match=cause):
        read(f"time,{header},x\n" + "".join(f"{n // 10},1,{n}\n" for n in range(40)))
