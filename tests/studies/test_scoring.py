import json
import shutil

import polars as pl
import pytest

import cellward
from cellward import CellwardError


def written(run, data, folder):
    cellward.score(run, data, folder / "scores.csv", incidents=folder / "incidents.jsonl")
    lines = (folder / "incidents.jsonl").read_text().splitlines()
    return pl.read_csv(folder / "scores.csv", infer_schema=False), list(map(json.loads, lines))


def test_each_row_that_ends_a_window_has_a_score(trained, attacked_csv, tmp_path):
    scores, _ = written(trained.folder, attacked_csv, tmp_path)
    assert scores.columns == ["entity", "time", "score", "alert"]
    assert len(scores) == 60 * (200 - 11)
    assert scores.row(0)[:2] == ("000000000000000", "2023-11-14T22:14:15.000000Z")


def test_each_attack_is_one_incident(trained, attacked_csv, tmp_path):
    _, incidents = written(trained, attacked_csv, tmp_path)
    assert sorted(one["entity"] for one in incidents) == [f"{n:015}" for n in range(4)]
    assert all(one["start"] < "2023-11-14T22:20" < one["end"] for one in incidents)


def test_a_score_depends_on_its_own_window_alone(trained, attacked_csv, make_table, tmp_path):
    whole, _ = written(trained, attacked_csv, tmp_path)
    make_table(attackers=4, seed=1)[255:267].reverse().write_csv(tmp_path / "one.csv")
    alone, _ = written(trained, tmp_path / "one.csv", tmp_path)
    assert len(alone) == 1
    assert alone.row(0) in whole.rows()


def test_scores_never_replace_the_data(trained, attacked_csv):
    with pytest.raises(CellwardError, match="overwritten"):
        cellward.score(trained, attacked_csv, attacked_csv)


@pytest.mark.parametrize(
    "name", ["run.json", "model/model.json", "model/model.safetensors", "local/threshold.json"]
)
def test_a_damaged_run_is_named(trained, attacked_csv, tmp_path, name):
    run = shutil.copytree(trained.folder, tmp_path / "run")
    (run / name).write_bytes((run / name).read_bytes()[:40])
    with pytest.raises(CellwardError, match=name):
        cellward.score(run, attacked_csv)
