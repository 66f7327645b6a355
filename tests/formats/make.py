"""Writes the fixtures of a new format: `python -m tests.formats.make tests/formats/N`.

Those of an older format are never written again. All data is synthetic and all keys are worthless.
"""

import json
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

import cellward
from cellward.alerts import outbox
from cellward.alerts.records import Rules, Silence, WatchList
from cellward.alerts.store import IncidentStore
from cellward.datasets.generator import Scenario, write_network
from cellward.federation.provision import Layout, provision
from cellward.privacy.ledger import Ledger
from cellward.privacy.plan import Budget, Plan
from cellward.telemetry.profiles import NCSRD_FEATURES
from tests.formats.views import PERIODS, SINK, of_ledger, of_run, of_store

_NETWORK = Scenario(subscribers=200, cells=1, minutes=20, flash_crowd=False)
_ATTACKED = _NETWORK.changed(
    subscribers=4, minutes=9, attacks=("syn", "udp"), attack_at=2, attack_minutes=7
)
_WARNING = "Throwaway keys for tests. They are public, so they must never guard anything.\n"


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        write_network(_NETWORK, benign := Path(scratch, "benign.parquet"))
        write_network(_ATTACKED, attacked := Path(scratch, "attacked.parquet"))
        cellward.train(
            benign, folder / "run", rounds=10, edges=2, window=12, epsilon=8, false_alarm_rate=0.05
        )
        rows = pl.read_parquet(attacked).select("_time", "imeisv", "cell_id", *NCSRD_FEATURES)
        rows.write_parquet(folder / "synthetic.parquet")

    ledger = Ledger(folder / "ledger.sqlite", Budget(epsilon=2))
    plan = Plan(unit="subscriber", clip=1, noise_multiplier=5)
    ledger.charge(plan, "count", PERIODS)
    ledger.charge(plan.changed(sample_rate=0.1, steps=20), "train", PERIODS[:1])

    _fill_store(folder / "incidents.sqlite", folder)
    provision(folder / "throwaway-kits", Layout(federation="throwaway", edges=("north",)))
    (folder / "throwaway-kits" / "README").write_text(_WARNING)
    for key in folder.glob("throwaway-kits/*/*.key"):
        key.write_text(_WARNING + key.read_text())

    views = {"run": of_run(folder), "ledger": of_ledger(folder), "store": of_store(folder)}
    for name, view in views.items():
        (folder / f"expected-{name}.json").write_text(json.dumps(view) + "\n")
    (folder / "incidents.sqlite-setup").unlink()


def _fill_store(path, folder):
    first, second, *_ = cellward.score(folder / "run", folder / "synthetic.parquet").incidents
    store = IncidentStore(path)
    store.configure(Rules(campaign_subscribers=2), [])
    with store.database.writing() as db:
        outbox.add_reader(db, SINK)
    store.watch(WatchList(name="cameras", subscribers=(first.entity,)), "ana")
    store.record(ongoing=[first], closed=[second])
    store.set_state([second.id], "resolved", "ana", "threat: UDP flood")
    always = {"start": first.start, "end": datetime(2200, 1, 1, tzinfo=UTC)}
    store.silence(Silence(cell="9", **always), "ana")
    store.apply_threshold(7.5, "model", "ana")
    store.raise_notice("source silent", "No telemetry.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
