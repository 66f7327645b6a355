"""The README, and the pages on studies, detection and speed."""

import json
import shlex
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.manual.pages import ROOT, commands, follow, quickly, shell

SMALL = {
    "generate": "--subscribers 60",
    "train": "--window 4 --rounds 10",
    "compare": "--window 4 --runs 1 --epsilons 1",
    "tune": "--trials 1",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_make_demo_finds_attackers_and_make_test_runs_this_suite(folder):
    demo, test = commands("README.md#cellward")
    installed = (
        f"-f {ROOT}/Makefile -o .venv/.product -o .venv/.dev BIN={Path(sys.executable).parent}"
    )
    shown = shell(demo.replace("make", f"make {installed}", 1), folder)
    (run,) = Path("runs").iterdir()
    assert "synthetic" in shown
    assert f"cellward dashboard {run}\n" in shown
    assert "ε = 1 per subscriber" in shown
    assert len((run / "incidents.jsonl").read_text().splitlines()) >= 20
    assert "/pytest" in shell(test.replace("make", f"make -n {installed}", 1), folder)


def test_ones_own_telemetry_is_studied(folder, benign_csv, attacked_csv, monkeypatch):
    Path("benign.csv").symlink_to(benign_csv)
    Path("today.csv").symlink_to(attacked_csv)
    served = []
    monkeypatch.setattr("cellward.dashboards.server.serve", lambda *given: served.append(given))
    assert "4 of 4" in quickly("README.md#on-your-own-telemetry")
    assert served[0][0].data == ("today.csv",)


def test_the_walk_through_of_a_study_runs(folder):
    quickly("studies.md#studying-files")
    assert Path("incidents.jsonl").stat().st_size
    assert "ε = 1 per subscriber" in follow("studies.md#in-python", folder)
    assert Path("run-2", "report.html").exists()


@pytest.mark.parametrize(
    ("section", "data", "least"),
    [
        ("detection.md#real-attacks-slice-attack", "slice-attack", 0.8),
        ("detection.md#testbeds", "jamming", 0.5),
    ],
)
def test_the_real_data_is_compared(folder, shared_data, section, data, least):
    for path in (shared_data / data).glob("*.csv*"):
        Path(path.name).symlink_to(path)
    quickly(section, **SMALL | {"compare": SMALL["compare"] + " --edges 1"})
    central = json.loads(Path("compare.json").read_text())["standings"][0]
    assert central["measures"]["AUC"]["median"] > least


def test_the_synthetic_figures_can_be_repeated(folder):
    assert "of 6" in quickly("detection.md#synthetic-floods", **SMALL)
    for path in folder.glob("*.parquet"):
        path.unlink()
    small = SMALL | {"generate": "--subscribers 60 --cells 2"}
    assert "alone" in quickly("detection.md#a-small-edge-gains-by-joining", **small)


def test_a_tuned_preset_trains(folder, benign_csv, attacked_csv):
    Path("benign.csv").symlink_to(benign_csv)
    Path("attacks.csv").symlink_to(attacked_csv)
    quickly("detection.md#tuning", **SMALL)
    assert (
        pl.read_json("preset.json")["recipe"][0]["clip"]
        == pl.read_json("run/run.json")["recipe"][0]["clip"]
    )


def test_the_benchmark_times_every_peer():
    """At one size and for an instant, so its figures mean nothing here."""
    line = commands("performance.md#against-the-peers")[1]
    hurried = (
        "import runpy, benchmarks.detector.race as race;"
        "race.TURNS, race.LARGEST_BATCH, race.SHORTEST_SECONDS = 1, 8, 0.001;"
        "runpy.run_module('benchmarks')"
    )
    found = json.loads(shell(line.replace("-m benchmarks", f"-c {shlex.quote(hurried)}"), ROOT))
    assert len(found["windows_per_second"]) == 7
    assert min(found["ratios"].values()) > 0


def test_the_tests_of_mp_spdz_are_where_the_page_says():
    (line,) = commands("secure-sum.md#mp-spdz")
    assert "test_mpspdz.py" in shell(f"{line} --collect-only -q", ROOT)
