import pytest

import cellward
from cellward import CellwardError

KPIS = ["dl_rx_count", "dl_retx_count", "dl_err_count", "ul_tx_count", "ul_retx_count", "ul", "dl"]


def test_private_training_names_the_attackers_of_slice_attack(shared_data, tmp_path):
    folder = shared_data / "slice-attack"
    run = cellward.train(folder / "benign_2024-09-06.csv.gz", tmp_path / "run", features=KPIS)
    found = cellward.evaluate(run, folder / "malicious_2024-09-06.csv.gz")
    assert found.windows.roc_auc >= 0.95
    assert found.windows.roc_auc > found.untrained_roc_auc
    assert found.incidents.attackers_found >= 40


@pytest.mark.parametrize(
    ("name", "label"),
    [("jamming/shielded_box.csv", "Jammer_On"), ("tractor/multi_ue_metrics.csv.gz", None)],
)
def test_testbeds_train_and_score_with_the_window_as_unit(shared_data, tmp_path, name, label):
    with pytest.raises(CellwardError, match="--privacy-unit window"):
        cellward.train(shared_data / name, tmp_path / "run", label=label)
    run = cellward.train(
        shared_data / name, tmp_path / "run", label=label, privacy_unit="window", rounds=5
    )
    scores = cellward.score(run, shared_data / name)
    assert len(scores.values) > 0.9 * len(scores.telemetry.time)
    assert 0 < scores.alerts.mean() < 0.25
