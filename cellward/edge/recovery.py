"""What the audit log knows of an edge's spending, to find a ledger that was lost or rolled back."""

from datetime import datetime
from pathlib import Path
from typing import Any

from cellward.federation.audit import AUDIT_LOG, entries
from cellward.privacy.accounting import Cost, gaussian_cost
from cellward.privacy.balance import RunningTotal
from cellward.privacy.ledger import Ledger
from cellward.privacy.periods import period_at

LEDGER = "ledger.sqlite"
CONTRIBUTED, CAUGHT_UP = "contributed", "ledger caught up"
"""The events of the audit log that hold a running total."""


def spending_events(state: Path) -> list[dict[str, Any]]:
    """The last one with a running total, or else all that an edge of format 1 logged."""
    found: list[dict[str, Any]] = []
    path = state / AUDIT_LOG
    for entry in entries(path, verify=False) if path.exists() else ():
        if entry.get("event") in (CONTRIBUTED, CAUGHT_UP):
            if "total" in entry:
                found.clear()
            found.append(entry)
    return found


def logged_total(state: Path, ledger: Ledger, period_hours: int) -> RunningTotal | None:
    """What the audit log in `state` says that the edge has spent, if it says anything."""
    if not (events := spending_events(state)):
        return None
    if "total" in events[-1]:
        return RunningTotal.checked(**events[-1]["total"])
    if len(events) <= ledger.releases():
        return None
    # Format 1 logged only this edge's ε. Where that falls, it had begun a new ledger.
    spent = [event["epsilon_of_all_periods"] for event in events]
    peaks = [one for one, later in zip(spent, [*spent[1:], 0], strict=True) if later < one]
    delta, edges = ledger.budget.delta, ledger.limits.edges
    cost = sum((gaussian_cost(peak, delta) for peak in peaks), Cost()) * edges
    last = datetime.fromisoformat(events[-1]["time"])
    period = period_at(last.timestamp(), period_hours)
    return RunningTotal(
        day=last.date(), period=period, rounds=0, of_period=cost, of_year=cost, of_all_time=cost
    )
