"""All that a user can read from each stored format, as plain JSON values."""

from pydantic_core import to_jsonable_python

import cellward
from cellward.alerts import outbox
from cellward.alerts.store import IncidentStore
from cellward.federation.audit import entries
from cellward.privacy.ledger import Ledger
from cellward.studies.run import AUDIT, Run, fingerprints, ledger_path

PERIODS = ("2025-01-06T00Z/24h", "2025-01-07T00Z/24h")
SINK = "soc"


def of_run(folder):
    run = Run.open(folder / "run")
    scores = cellward.score(run, folder / "synthetic.parquet")
    ledgers = (ledger_path(run.folder, edge) for edge in range(len(run.record.edges)))
    return to_jsonable_python(
        {
            "record": run.record,
            "threshold": run.threshold,
            "fitted": [len(run.fitted()), int(run.fitted().sum())],
            "fingerprint": int(fingerprints(scores.telemetry, scores.ends).sum()),
            "spent": [Ledger(path).spent() for path in ledgers],
            "audit": [entry["event"] for entry in entries(run.folder / AUDIT)],
            "scores": scores.values.tolist(),
            "incidents": [one.model_dump(exclude={"explanation"}) for one in scores.incidents],
        }
    )


def of_ledger(folder):
    ledger = Ledger(folder / "ledger.sqlite")
    spent = {period: ledger.spent(period) for period in ledger.periods()}
    return to_jsonable_python(
        {"budget": ledger.budget, "plans": ledger.plans(), "spent": spent, "all": ledger.spent()}
    )


def of_store(folder):
    store = IncidentStore(folder / "incidents.sqlite")
    with store.database.reading() as db:
        waiting = list(outbox.waiting(db, SINK, 100).values())
    return to_jsonable_python(
        {
            "incidents": store.incidents(),
            "campaigns": store.campaigns(),
            "history": store.history(),
            "verdicts": store.verdicts(),
            "silences": store.silences(),
            "threshold": store.applied_threshold(),
            "status": store.status(),
            "outbox": waiting,
        }
    )
