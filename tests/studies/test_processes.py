"""`cellward federate`: seven real processes, started by one command."""

import pytest

import cellward
from cellward.errors import CellwardError
from cellward.federation.audit import entries
from tests.federation.cluster import confined_mpspdz

KPIS = ("dl_rx_count", "dl_retx_count", "dl_err_count", "ul_tx_count", "ul_retx_count", "ul", "dl")


def test_services_train_on_slice_attack_as_well_as_one_process(shared_data, tmp_path):
    benign = shared_data / "slice-attack" / "benign_2024-09-06.csv.gz"
    attacked = benign.with_name("malicious_2024-09-06.csv.gz")
    # Little noise, so that a difference cannot hide in it or come from it.
    options = {"features": KPIS, "epsilon": 50, "rounds": 15}
    runs = [
        cellward.train(benign, tmp_path / str(services), services=services, **options)
        for services in (None, "embedded")
    ]
    alone, together = (cellward.evaluate(run.folder, attacked) for run in runs)
    assert together.windows.roc_auc == pytest.approx(alone.windows.roc_auc, abs=0.01)
    assert runs[1].threshold.value == pytest.approx(runs[0].threshold.value, rel=0.1)
    assert runs[1].record.epsilon == pytest.approx(runs[0].record.epsilon, rel=0.01)
    assert len(list((runs[1].folder / "audit").iterdir())) == 7


def test_services_train_and_share_a_threshold_with_mpspdz(attacked_csv, tmp_path):
    with confined_mpspdz():
        pass
    options = {"window": 12, "rounds": 8, "epsilon": 100, "shared_threshold": True}
    run = cellward.train(attacked_csv, tmp_path / "run", services="mpspdz", **options)
    released = [e for e in entries(run.folder / "audit" / "trustee-1.jsonl") if "rejected" in e]
    assert len(released) > 8
    assert not any(entry["rejected"] for entry in released)
    assert run.threshold.rule == "shared"
    assert run.threshold.false_alarm_rate < 0.1


@pytest.mark.parametrize("options", [{"edges": 1}, {"private": False}, {"cell": "cell"}])
def test_what_services_cannot_do_is_refused_and_writes_nothing(benign_csv, tmp_path, options):
    with pytest.raises(CellwardError, match="cellward train"):
        cellward.train(benign_csv, tmp_path / "run", services="embedded", window=12, **options)
    assert not list(tmp_path.iterdir())
