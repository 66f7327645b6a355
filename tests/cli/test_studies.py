import json
import subprocess
import sys

import pytest


def cellward(*arguments, python=()):
    command = [sys.executable, *python, "-m", "cellward", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_train_score_and_evaluate(benign_csv, attacked_csv, tmp_path):
    run = tmp_path / "run"
    flags = "--time time --entity imsi --label label --features up,retries --window 12 --edges 2"
    trained = cellward("train", attacked_csv, *flags.split(), "--epsilon", 4, "--out", run)
    assert "ε = 4 per subscriber" in trained.stdout
    assert "spends privacy again" in trained.stdout
    assert "320 rows labelled as attacks" in trained.stderr

    out = "--out", tmp_path / "scores.csv"
    scored = cellward("score", run, benign_csv, *out, python=["-X", "importtime"])
    assert "11,340" in scored.stdout
    loaded = {line.split("|")[-1].strip() for line in scored.stderr.splitlines()}
    assert "polars" in loaded
    assert not loaded & {"torch", "opacus", "flwr", "sklearn", "plotly"}

    assert json.loads(cellward("evaluate", run, attacked_csv, "--json").stdout)["roc_auc"] > 0.9
    assert (run / "report.html").is_file()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--features", "up,sideways"], "sideways"),
        (["--epsilon", "nan"], "epsilon"),
        (["--window", "500"], "--window"),
        (["--edges", "0"], "--edges"),
        (["--calibrate", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(benign_csv, tmp_path, flags, cause):
    refused = cellward("train", benign_csv, *flags, "--out", tmp_path / "run")
    assert refused.returncode == 1
    (line,) = refused.stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())
