import polars as pl
import pytest
from sklearn import metrics

import cellward
from cellward import CellwardError


def test_figures_are_those_of_the_scores_without_adjustment(trained, attacked_csv, tmp_path):
    found = cellward.evaluate(trained, attacked_csv, report=tmp_path / "r.html").as_dict()
    scores = cellward.score(trained, attacked_csv).frame()
    label = pl.read_csv(attacked_csv).filter(pl.col("time") >= 1_700_000_055)["label"]
    assert found["roc_auc"] == metrics.roc_auc_score(label, scores["score"])
    assert found["average_precision"] == metrics.average_precision_score(label, scores["score"])
    for name in ("precision", "recall", "f1"):
        assert found[name] == pytest.approx(
            getattr(metrics, f"{name}_score")(label, scores["alert"])
        )
    assert found["false_positive_rate"] == scores["alert"].filter(label == 0).mean()
    assert (found["attackers_found"], found["attackers"]) == (4, 4)
    assert (found["innocents_accused"], found["innocents"]) == (0, 56)
    assert 0 < found["time_to_detection"] < 150


def test_windows_that_set_the_threshold_are_not_judged(trained, benign_csv, tmp_path):
    found = cellward.evaluate(trained, benign_csv, report=tmp_path / "r.html").windows
    assert found.windows == 60 * (200 - 11) - trained.threshold.benign_windows
    assert found.roc_auc is None


def test_the_calibration_file_cannot_be_judged(benign_csv, tmp_path, make_table):
    make_table(seed=5).write_csv(tmp_path / "other.csv")
    run = cellward.train(benign_csv, tmp_path / "run", rounds=1, calibrate=tmp_path / "other.csv")
    make_table(seed=5).reverse().write_parquet(tmp_path / "renamed.parquet")
    with pytest.raises(CellwardError, match="fitted on this very data"):
        cellward.evaluate(run, tmp_path / "renamed.parquet")


def test_the_report_is_self_contained_and_keeps_text_as_text(trained, make_table, tmp_path):
    table = make_table(attackers=1, seed=2).with_columns(imsi="<img src=x>" + pl.col("imsi"))
    table.write_csv(tmp_path / "odd.csv")
    report = cellward.evaluate(trained, tmp_path / "odd.csv", report=tmp_path / "r.html").report
    page = report.read_text()
    assert "&lt;img src=x&gt;000" in page
    assert "<img src=x>" not in page
    assert "<script src" not in page
    assert page.count('class="plotly-graph-div"') == 4
