import numpy as np
import polars as pl
import pytest

import cellward
from cellward import CellwardError
from cellward.studies.workspace.opening import Workspace
from cellward.studies.workspace.sources import Sources


@pytest.fixture(scope="module")
def mixed(make_table):
    """A quarter of the devices are cameras, whose uplink is more erratic."""

    def make(seed):
        table = make_table(200, 1000, seed=seed).drop("cell")
        camera = table["imsi"].cast(int).to_numpy() % 4 == 0
        spread = np.exp(camera * np.random.default_rng(seed).normal(0, 0.6, len(table)))
        kind = np.where(camera, "camera", "phone")
        return table.with_columns(up=pl.col("up") * spread, device_type=kind)

    return make(1), make(2)


def worst_ratio(run, table):
    kinds = table.select(entity="imsi", kind="device_type").unique()
    alerts = cellward.score(run, table).frame().cast({"entity": str}).join(kinds, "entity")
    return alerts.group_by("kind").agg(pl.mean("alert"))["alert"].max() / alerts["alert"].mean()


def test_thresholds_by_group_even_out_false_alarms_on_later_data(mixed, tmp_path):
    (monday, tuesday), options = mixed, {"window": 4, "private": False, "false_alarm_rate": 0.02}
    assert worst_ratio(cellward.train(monday, tmp_path / "one", **options), tuesday) > 2
    cellward.train(monday, run := tmp_path / "each", threshold_by="device_type", **options)
    assert worst_ratio(run, tuesday) < 1.25
    with pytest.raises(CellwardError, match="device_type"):
        cellward.score(run, tuesday.drop("device_type"))
    tuesday.drop("device_type").write_parquet(bare := tmp_path / "bare.parquet")
    with pytest.raises(CellwardError, match="device_type"):
        Workspace(Sources(run=run, data=(str(bare),)))
