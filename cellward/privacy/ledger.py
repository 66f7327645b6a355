"""An edge's record of every release, on disk, which refuses the one that its budget cannot pay."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from cellward.errors import CellwardError
from cellward.privacy import accounting
from cellward.privacy.plan import Budget, Plan, describe

FORMAT = 1
WHOLE_FILE = "all"
"""The one period of a study on files."""

_SCHEMA = (
    "CREATE TABLE budget (json TEXT NOT NULL)",
    """CREATE TABLE releases (
        id INTEGER PRIMARY KEY, at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        purpose TEXT NOT NULL, noise_multiplier REAL NOT NULL, sample_rate REAL NOT NULL,
        steps INTEGER NOT NULL)""",
    """CREATE TABLE charges (
        period TEXT NOT NULL, release INTEGER NOT NULL REFERENCES releases,
        PRIMARY KEY (period, release)) WITHOUT ROWID""",
    f"PRAGMA user_version = {FORMAT}",
)


class BudgetSpent(CellwardError):
    """The release would overdraw a period's budget, so it must not happen."""


class Ledger:
    """Composes all releases over rounds, runs, restarts and processes that share the file."""

    def __init__(self, path: Path, budget: Budget | None = None) -> None:
        """Open the ledger at `path`. With a `budget`, create it or set its budget per period."""
        self.path = path
        if budget is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise CellwardError(f"There is no ledger at {path}.")
        with self._transaction(write=budget is not None) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version == 0 and budget is not None:
                for statement in _SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO budget VALUES (?)", (budget.model_dump_json(),))
            elif version != FORMAT:
                raise CellwardError(f"{path} is not a ledger of format {FORMAT}.")
            stored = Budget.model_validate_json(db.execute("SELECT json FROM budget").fetchone()[0])
            self.budget = budget or stored
            if self.budget.unit != stored.unit:
                raise CellwardError(f"{path} counts per {stored.unit}; its unit cannot change.")
            if self.budget != stored:
                db.execute("UPDATE budget SET json = ?", (self.budget.model_dump_json(),))

    def charge(self, plan: Plan, purpose: str, periods: Sequence[str] = (WHOLE_FILE,)) -> None:
        """Durably pay for `plan` in each period whose data it reads, or raise and pay nothing."""
        if plan.unit != self.budget.unit:
            raise CellwardError(f"A plan per {plan.unit} cannot be paid from {self.budget}.")
        if not periods:
            raise ValueError("a release reads at least one period")
        with self._transaction(write=True) as db:
            for period in periods:
                if not self._fits(db, plan, period):
                    raise BudgetSpent(f"This release would overdraw the budget of {self.budget}.")
            release = db.execute(
                "INSERT INTO releases (purpose, noise_multiplier, sample_rate, steps)"
                " VALUES (?, ?, ?, ?)",
                (purpose, plan.noise_multiplier, plan.sample_rate, plan.steps),
            ).lastrowid
            db.executemany(
                "INSERT INTO charges VALUES (?, ?)", [(p, release) for p in set(periods)]
            )

    def payable(self, plan: Plan, periods: Sequence[str]) -> list[str]:
        """Those of `periods` whose budget has room for `plan`."""
        with self._transaction(write=False) as db:
            return [period for period in periods if self._fits(db, plan, period)]

    def plans(self, period: str | None = None) -> list[Plan]:
        """What was released from one period's data, or from all."""
        with self._transaction(write=False) as db:
            return self._plans(db, period)

    def periods(self) -> list[str]:
        with self._transaction(write=False) as db:
            return [p for (p,) in db.execute("SELECT DISTINCT period FROM charges ORDER BY period")]

    def spent(self, period: str | None = None) -> float:
        """The ε of one period, or of a unit that is present in all of them."""
        return accounting.epsilon(self.plans(period), self.budget.delta)

    def describe(self, period: str | None = None) -> str:
        return describe(self.spent(period), self.budget.delta, self.budget.unit)

    def _fits(self, db: sqlite3.Connection, plan: Plan, period: str) -> bool:
        cost = accounting.epsilon([*self._plans(db, period), plan], self.budget.delta)
        return cost <= self.budget.epsilon

    def _plans(self, db: sqlite3.Connection, period: str | None) -> list[Plan]:
        rows = db.execute(
            "SELECT noise_multiplier, sample_rate, sum(steps) FROM releases"
            + (" JOIN charges ON release = id AND period = :period" if period is not None else "")
            + " GROUP BY 1, 2",
            {"period": period},
        )
        return [
            Plan(unit=self.budget.unit, clip=1, noise_multiplier=noise, sample_rate=rate, steps=n)
            for noise, rate, n in rows
        ]

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except sqlite3.DatabaseError as error:
            raise CellwardError(f"The ledger {self.path} cannot be used: {error}.") from None
