"""What a ledger of format 2 spent must mean the same in every later version, from any record.

If one of these fails, add a migration or a new format. Do not write the fixtures again.
"""

import json
import shutil
from pathlib import Path

import pytest

from cellward.edge.recovery import LEDGER, logged_total
from cellward.mpc.attestation import RunningTotals
from cellward.privacy.balance import RunningTotal
from cellward.privacy.ledger import Ledger
from tests.formats.spending import view


@pytest.mark.parametrize("record", ["ledger", "audit log", "trustee"])
def test_the_spending_reads_as_when_it_was_written(tmp_path, record):
    folder = shutil.copytree(Path(__file__).with_name("2"), tmp_path / "2")
    ledger = Ledger(folder / LEDGER)
    if record != "ledger":
        ledger = Ledger(tmp_path / LEDGER, ledger.budget, ledger.limits)
        signed = RunningTotals(folder / "totals.json").of["north"]
        kept = RunningTotal.model_validate_json(signed.partition(" ")[2])
        ledger.catch_up(kept if record == "trustee" else logged_total(folder, ledger, 24))
    found, expected = view(ledger), json.loads((folder / "expected-ledger.json").read_text())
    assert found.pop("limits") == expected.pop("limits")
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, rel=1e-6)
