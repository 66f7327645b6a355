import polars as pl
import pytest

from cellward.datasets.generator import Scenario, network_chunks
from cellward.datasets.layout import spell_time
from cellward.datasets.ncsrd import FILE
from tests.datasets.conftest import mirror  # noqa: F401
from tests.manual.pages import follow, quickly


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_two_days_hold_the_same_subscribers():
    quickly("datasets.md#the-synthetic-network", generate="--subscribers 20 --minutes 3")
    monday, tuesday = map(pl.read_parquet, ("monday.parquet", "tuesday.parquet"))
    assert set(monday["imeisv"]) == set(tuesday["imeisv"])
    assert (monday["attack_number"].max(), tuesday["attack_number"].max()) == (0, 6)


def test_three_scenarios_of_change():
    quickly("datasets.md#attacks", generate="--subscribers 20")
    tables = (pl.read_parquet(f"{name}.parquet") for name in ("shift", "mass", "ramp"))
    assert [table.filter(attack=1)["imeisv"].n_unique() for table in tables] == [0, 12, 1]


def test_python_gives_the_rows_that_it_writes(tmp_path):
    counts = follow("datasets.md#in-python", tmp_path).split()
    assert sum(map(int, counts)) == pl.read_csv("network.csv.gz").height > 40_000


def test_the_download_and_its_study_run_on_a_mirror(mirror, tmp_path):  # noqa: F811
    day = Scenario(subscribers=9, minutes=40, attacks=("syn",), attack_minutes=8)
    days = (day.changed(start=f"2024-08-{number}T12:00") for number in (18, 21))
    rows = pl.concat(chunk for scenario in days for chunk in network_chunks(scenario))
    mirror.body = spell_time(rows).write_csv().encode()
    flags = {"datasets": f"--base-url {mirror.url}", "train": "--rounds 3"}
    assert "Demokritos" in quickly("datasets.md#ncsrd-ds-5gddos", **flags)
    assert (tmp_path / "data" / FILE).read_bytes() == mirror.body
    assert "ROC-AUC" in quickly("datasets.md#repeating-the-study", **flags)
    assert len(mirror.ranges) == 1
