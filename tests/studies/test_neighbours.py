"""Tables that differ in one subscriber must give all others the same data to train on."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellward
from cellward import CellwardError
from cellward.edge.holdout import benign, held_out
from cellward.edge.live.settings import Live
from cellward.edge.service import EdgeSettings
from cellward.edge.source import Files
from cellward.studies import dealing
from cellward.studies.loopback import LoopbackFederation
from cellward.studies.study import Study
from cellward.studies.threats import train_threats
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.windows import window_ends
from cellward.threats.examples import OTHER

WINDOW, START = 4, 1_700_000_000
SCHEMA = {"time": float, "cell": str, "x": float, "rx_total": float, "label": int}


def device(column, name, step, rows, cell="1", seed=0):
    """Rows about `step` seconds apart, with pauses on both sides of three times that."""
    chance = np.random.default_rng(seed)
    pauses = step * chance.choice([1, 2.5, 7, 40], rows, p=[0.85, 0.05, 0.05, 0.05])
    values = chance.uniform(0, 9, rows)
    columns = START + pauses.cumsum(), [cell] * rows, values, values.cumsum(), values > 8.8
    table = pl.DataFrame(dict(zip(SCHEMA, columns, strict=True))).cast(SCHEMA)
    return table.with_columns(pl.lit(name).alias(column))


def trained_on(telemetry):
    """Each row with its subscriber's name, its edge, and its part in training."""
    kept = held_out(telemetry, WINDOW)
    ends = window_ends(telemetry, WINDOW, usable=benign(telemetry) & ~kept)
    return telemetry.frame().with_columns(
        held_out=kept,
        ends_window=np.isin(np.arange(len(kept)), ends),
        edge=dealing.by_subscriber(telemetry, None, "subscriber").edge,
    )


@pytest.mark.parametrize("under", ["flags", "a run"])
@given(
    column=st.sampled_from(["imsi", "rnti"]),
    steps=st.lists(st.sampled_from([1, 5, 60]), min_size=1, max_size=4),
    step=st.sampled_from([0.001, 0.05, 1, 5, 3600]),
    rows=st.sampled_from([1, 2, 60, 3000]),
    cell=st.sampled_from(["0", "2", None]),
)
def test_one_subscriber_changes_nothing_that_another_trains_on(
    under, column, steps, step, rows, cell
):
    others = pl.concat(device(column, f"7{n}", own, 60, seed=n) for n, own in enumerate(steps))
    # It comes first in the file and by name, or has a known RNTI in another cell.
    added = device(column, "70" if column == "rnti" and cell else "0", step, rows, cell)
    without = trained_on(telemetry := read_frame(others, Columns()))
    assert without["ends_window"].any()
    columns = Columns() if under == "flags" else telemetry.mapping.for_training()
    found = trained_on(read_frame(pl.concat([added, others]), columns))
    assert found.filter(pl.col("entity").is_in(telemetry.subscribers)).equals(without)


@pytest.fixture
def with_fast_device(tmp_path):
    usual = (device("imsi", f"7{n}", 5, 40, seed=n) for n in range(100))
    pl.concat([*usual, device("imsi", "0", 0.05, 10_000)]).write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def test_one_fast_device_leaves_everybody_to_train_and_to_score(with_fast_device, tmp_path):
    assert Study.divide(Files(files=[with_fast_device]).read(), WINDOW).subscribers == 101
    run = cellward.train(with_fast_device, tmp_path / "run", window=WINDOW, rounds=1)
    assert cellward.score(run, with_fast_device).frame()["entity"].n_unique() == 101


def test_a_gap_that_is_given_holds_for_all_also_in_later_trainings(with_fast_device):
    table = pl.read_csv(with_fast_device)
    mapping = read_frame(table, Columns(max_gap=1)).mapping
    assert Study.divide(read_frame(table, mapping.for_training()), WINDOW).subscribers == 1


@pytest.fixture
def one_slow_device():
    """The last device's steps are longer than the gap that the others give."""
    steps = enumerate([1] * 24 + [60])
    return pl.concat(device("imsi", f"{n:02}", step, 200, seed=n) for n, step in steps)


def test_threats_are_learnt_from_each_subscribers_own_windows(one_slow_device, tmp_path):
    table = one_slow_device.with_columns(label=(pl.col("imsi") == "24").cast(int))
    run = cellward.train(table, tmp_path / "run", window=WINDOW, rounds=1)
    assert train_threats(run, table).examples[OTHER] > 20


def test_the_services_of_a_study_train_on_the_same_windows(one_slow_device, tmp_path, monkeypatch):
    def read_as_the_edges_would(federation, name):
        edges = (federation.folder / edge.name for edge in federation.roster.of("edge"))
        parts = [EdgeSettings.read(edge / "edge.toml").data.read() for edge in edges]
        raise CellwardError(f"{sum(len(window_ends(part, WINDOW)) for part in parts)} windows")

    monkeypatch.setattr(LoopbackFederation, "start", read_as_the_edges_would)
    windows = len(window_ends(read_frame(one_slow_device, Columns()), WINDOW))
    with pytest.raises(CellwardError, match=f"^{windows} windows"):
        cellward.train(one_slow_device, tmp_path / "run", window=WINDOW, services="embedded")


def test_a_stream_without_a_run_names_rntis_as_a_file_does():
    columns = {"time": "time", "entity": "rnti", "features": ["x"], "max_gap": 15}
    assert (
        Live.checked(source="kafka://broker:9092/ue", columns=columns).mapping(None).rnti_with_cell
    )
