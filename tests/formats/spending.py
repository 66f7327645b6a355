"""Writes an edge's spending in a new format: `python -m tests.formats.spending tests/formats/N`.

That is its ledger, its audit log and a trustee's running totals, after synthetic orders.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from cellward.edge.recovery import LEDGER
from cellward.federation.audit import AUDIT_LOG
from tests.edge.rig import PLAN, TRAIN, Rig, count


def view(ledger):
    balance = ledger.balance()
    periods = {period: ledger.spent(period) for period in ledger.periods()}
    return {"limits": balance.limits.model_dump(), "periods": periods, "all": ledger.spent()}


def main(folder):
    folder.mkdir(exist_ok=True)
    row = {"time": [1.7e9], "imsi": ["1"], "down": [1], "retries": [1], "up": [1]}
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(Path(scratch), pl.DataFrame(row)).start()
        rig.ask(TRAIN.changed(plan=PLAN.changed(sample_rate=0.1)))
        rig.ask(count(20), sample=count(10).plan.changed(sample_rate=0.1))
        for path in (rig.state / LEDGER, rig.state / AUDIT_LOG, rig.kits / "trustee-1/totals.json"):
            shutil.copy(path, folder)
        (folder / "expected-ledger.json").write_text(json.dumps(view(rig.ledger)) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
