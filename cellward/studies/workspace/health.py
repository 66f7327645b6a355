"""How each edge fares, and what is left of its privacy budget."""

import math
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cellward.aggregator.planning import OUTLOOK, Outlook
from cellward.alerts.drift import DRIFT
from cellward.alerts.records import Notice, ReplicaStatus, Status
from cellward.privacy.balance import YEAR_DAYS
from cellward.privacy.plan import Unit
from cellward.studies.run import Run

SILENT_AFTER = timedelta(minutes=2)
_YEAR = f"in the last {YEAR_DAYS} days"


class Account(NamedTuple):
    """One edge's ledger. Each ε is composed over the edges."""

    edge: str
    unit: str
    span: str
    """What `budget` and `spent` cover, such as "in this training"."""
    budget: float
    spent: float
    left: float
    """The share of the budget that is unspent."""
    total: float
    """Since the ledger's start."""


class Health(NamedTuple):
    edge: str
    troubles: list[str]
    replicas: int
    subscribers: int
    records_per_second: float | None
    lag_seconds: float | None
    lag_records: int | None
    drift: Notice | None
    newest: ReplicaStatus | None
    account: Account | None


def health(edge: str, status: Status, now: datetime | None = None) -> Health:
    """Replicas that have fallen silent are left out of the figures."""
    since = (now or datetime.now(UTC)) - SILENT_AFTER
    alive = [replica for replica in status.replicas if replica.at >= since]
    newest = max(status.replicas, key=lambda replica: replica.at, default=None)
    holders = [
        replica for replica in status.replicas if replica.unit
    ]  # Only the leader reports it.
    leader = max(holders, key=lambda replica: replica.at, default=None)
    troubles = [notice.message for notice in status.notices if notice.kind != DRIFT]
    troubles += [f"Sink {sink.name}: {sink.trouble}" for sink in status.sinks if sink.trouble]
    if not alive:
        troubles.insert(0, "No replica reports: check the edge's log, and its clock.")
    rates = [r.records_per_second for r in alive if r.records_per_second is not None]
    behind = [r.lag_records for r in alive if r.lag_records is not None]
    return Health(
        edge=edge,
        troubles=troubles,
        replicas=len(alive),
        subscribers=sum(replica.subscribers for replica in alive),
        records_per_second=sum(rates) if rates else None,
        lag_seconds=max((r.lag_seconds for r in alive if r.lag_seconds is not None), default=None),
        lag_records=sum(behind) if behind else None,
        drift=next((one for one in status.notices if one.kind == DRIFT), None),
        newest=newest,
        account=_account(edge, leader) if leader else None,
    )


def _account(edge: str, replica: ReplicaStatus) -> Account | None:
    cap, spent, left = replica.epsilon_year_cap, replica.epsilon_year, replica.year_left
    if replica.unit is None or cap is None or spent is None or left is None:
        return None
    return Account(edge, replica.unit, _YEAR, cap, spent, left, replica.epsilon_total or spent)


def aggregator_accounts(state: Path) -> list[Account]:
    """That of the edge which has spent most, as the aggregator last heard; empty before that."""
    if not (state / OUTLOOK).is_file():
        return []
    outlook = Outlook.load(state / OUTLOOK)
    one, name = outlook.balance, f"Most spent, on {outlook.time:%Y-%m-%d}"
    figures = one.limits.yearly_epsilon or math.inf, one.year_epsilon, one.year_left
    return [Account(name, one.budget.unit, _YEAR, *figures, one.all_time_epsilon)]


def run_accounts(run: Run) -> list[Account]:
    """Empty for a run without privacy. All of a run's edges spend the same."""
    budget, spent = run.record.budget, run.record.epsilon
    if budget is None or spent is None:
        return []
    left = max(1 - spent / budget.epsilon, 0)
    return [
        Account(edge, budget.unit, "in this training", budget.epsilon, spent, left, spent)
        for edge in run.record.edges
    ]


def in_plain_words(epsilon: float, unit: Unit | str) -> str:
    """What an ε promises, leaving aside its tiny δ."""
    guess = 1 / (1 + math.exp(-epsilon))
    what, caveat = "any one subscriber's telemetry", ""
    if unit != "subscriber":
        what = "any one window of telemetry"
        caveat = " A subscriber has many windows, and is protected far less as a whole."
    right = f"at most {math.ceil(guess * 100)} times in 100" if guess < 0.99 else "almost always"
    verb = "is" if guess < 0.99 else "may be"
    return (
        f"With ε = {epsilon:.3g} per {unit}, someone who sees all that the edges sent, and must "
        f"guess whether {what} was used, {verb} right {right}. A coin is right 50 times.{caveat}"
    )
