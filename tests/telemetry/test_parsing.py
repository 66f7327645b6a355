import numpy as np
import pytest

from cellward.errors import CellwardError

INSTANT = 1723896001_700000
TIMES = [
    *("1723896001.7", "1723896001700", "1723896001700000", "1723896001700000999", "1.7238960017e9"),
    *("2024-08-17 12:00:01.7", "2024-08-17T12:00:01.700Z", "2024-08-17 12:00:01.700000+00:00"),
    *("2024-08-17T17:30:01.700000999+0530", "2024/08/17 12:00:01.7", "2024-08-17 12:00:01.7 UTC"),
    *("17.08.2024 12:00:01.7", "17 Aug 2024 12:00:01.7", "17-Aug-2024 12:00:01.700"),
]


@pytest.mark.parametrize("times", [*([time] for time in TIMES), TIMES])
def test_every_spelling_of_an_instant_agrees_alone_or_mixed(read, times):
    table = "imsi,time,x\n" + "".join(f"{n},{time},1\n" for n, time in enumerate(times))
    assert read(table).time.tolist() == [INSTANT] * len(times)


def test_times_with_and_without_fractions_mix(read):
    table = "time,x\n2024-08-17 12:00:01.7,1\n2024-08-17 12:00:06,1\n2024-08-17 12:01,1\n"
    assert (read(table).time - INSTANT).tolist() == [0, 4_300_000, 58_300_000]


@pytest.mark.parametrize(
    "time", ["01/02/2024 10:00", "12:00:01", "45521.5", "20240817120001", "-5"]
)
def test_a_doubtful_time_is_refused(read, time):
    with pytest.raises(CellwardError, match=f"line 3, column 'time': '{time}'"):
        read(f"time,x\n2024-08-17 12:00:01,1\n{time},1\n")


def test_a_day_and_a_time_of_day_in_two_columns_make_one_time(read):
    table = "Date,Time,x\n2024-08-16,23:59:59,1\n2024-08-17,12:00:01.7,1\n"
    assert (read(table).time - INSTANT).tolist() == [-43_202_700_000, 0]


def test_a_format_settles_day_and_month_and_the_mapping_still_reads_iso(read):
    first = read("time,x\n8/17/2024 12:00:01.700,1\n", time_format="%m/%d/%Y %H:%M:%S.%f")
    again = read("time,x\n2024-08-17T12:00:01.7Z,1\n", first.mapping)
    assert first.time.tolist() == again.time.tolist() == [INSTANT]
    with pytest.raises(CellwardError, match=r"line 2.*not a time of the form"):
        read("time,x\n17/8/2024 12:00:01.700,1\n", first.mapping)


@pytest.mark.parametrize("time", ["14.03.25 09:00:00", "14/03/25 09:00:00", "14-Mar-25 09:00:00"])
def test_a_year_of_two_digits_is_refused(read, time):
    with pytest.raises(CellwardError, match="--time-format"):
        read(f"time,x\n{time},1\n")


def test_a_column_of_spreadsheet_days_is_refused(read):
    with pytest.raises(CellwardError, match="day numbers"):
        read("time,x\n45521.5,1\n45521.500058,1\n")


@pytest.mark.parametrize("imsi", ["8.64E+15", "8642840401612300.0", '"8,642,840,401,612,300"'])
def test_an_identifier_saved_as_a_number_is_refused(read, imsi):
    with pytest.raises(CellwardError, match="export the column as text"):
        read(f"imsi,x\n{imsi},1\n")


def test_identifiers_stay_as_written(read):
    names = ("007", "192.168.100.101", "4E21", "7", "=A1", "imsi-00101")
    assert read("imsi,x\n" + "".join(f"{name},1\n" for name in names)).subscribers == names


@pytest.mark.parametrize(
    "table",
    [
        'x,y\n"1,234",5\n',
        "x;y\n1.234;5\n",
        "x;y\n1,234;5\n",
        "x;y\n1.234;5,5\n",
        "x;y\n1,234;5.5\n",
        "x;y\n1.234,5;5\n",
        "x,y\n12%,5\n",
        "x,y\n13/0,5\n",
    ],
)
def test_an_ambiguous_number_is_refused(read, table):
    with pytest.raises(CellwardError, match="line 2, column 'x'"):
        read(table)


@pytest.mark.parametrize("table", ["x;y\n1,250;0,5\n", "x;y\n1.250;0.5\n", "x\ty\n1.250\t.5\n"])
def test_other_numbers_settle_the_decimal_mark(read, table):
    assert read(table).values.tolist() == [[1.25, 0.5]]


def test_values_are_finite_and_what_was_mended_is_counted(read):
    cells = ["1", "", "NaN", "-inf", "n/a", "1e999", "1e300", "-1e39"]
    telemetry = read(
        "time,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)), features=["x"]
    )
    assert np.array_equal(telemetry.values[:, 0], np.float32([1, 0, 0, 0, 0, 0, 1e18, -1e18]))
    assert telemetry.notes["empty or non-finite values read as 0"] == 5
    assert telemetry.notes["huge values cut to ±1e+18"] == 2


def test_labels_may_be_numbers_truth_values_or_words(read):
    labels = ["0", "0.0", "False", "Benign", "normal", "no attack", ""]
    labels += ["1", "3", "TRUE", "attack", "syn_flood"]
    telemetry = read("x,label\n" + "".join(f"1,{label}\n" for label in labels))
    assert telemetry.attack.tolist() == [False] * 7 + [True] * 5
    assert telemetry.notes["rows without a label read as benign"] == 1


def test_beside_benign_rows_the_name_of_an_attack_is_an_attack(read):
    telemetry = read("x,class\n1,Port Scan\n1,BENIGN\n1,Bot\n")
    assert telemetry.attack.tolist() == [True, False, True]
    assert telemetry.notes["rows with a label such as 'Port Scan' read as attacks"] == 2


@pytest.mark.parametrize(
    "labels", ["-1", "0.5", "video", "0 video", "benign unknown", "benign benign."]
)
def test_a_doubtful_label_is_refused(read, labels):
    with pytest.raises(CellwardError, match="is not a label"):
        read("x,label\n" + "".join(f"1,{label}\n" for label in labels.split()))
