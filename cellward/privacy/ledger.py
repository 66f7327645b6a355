"""An edge's record of every release, on disk, which refuses the one that its limits cannot pay."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from cellward.errors import CellwardError
from cellward.privacy import accounting
from cellward.privacy.accounting import Cost
from cellward.privacy.balance import YEAR_DAYS, Balance, Limits, RunningTotal, packed, unpacked
from cellward.privacy.periods import period_at, period_hours
from cellward.privacy.plan import Budget, Plan, describe

FORMAT = 2
WHOLE_FILE = "all"
"""The one period of a study on files."""

# A sample of subscribers is paid for when it is drawn, and is used until a day later at most.
_COUNTED = timedelta(days=YEAR_DAYS + 2)
_NO_LIMITS = Limits()
_FORMAT_1 = (
    "CREATE TABLE budget (json TEXT NOT NULL)",
    """CREATE TABLE releases (
        id INTEGER PRIMARY KEY, at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        purpose TEXT NOT NULL, noise_multiplier REAL NOT NULL, sample_rate REAL NOT NULL,
        steps INTEGER NOT NULL)""",
    """CREATE TABLE charges (
        period TEXT NOT NULL, release INTEGER NOT NULL REFERENCES releases,
        PRIMARY KEY (period, release)) WITHOUT ROWID""",
)
_FORMAT_2 = (
    "CREATE TABLE limits (json TEXT NOT NULL)",
    "CREATE TABLE periods (name TEXT PRIMARY KEY, rounds INTEGER NOT NULL, cost TEXT NOT NULL)",
    "CREATE TABLE days (name TEXT PRIMARY KEY, rounds INTEGER NOT NULL, cost TEXT NOT NULL)",
    "CREATE TABLE prepaid (plan TEXT PRIMARY KEY, steps INTEGER NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)


class BudgetSpent(CellwardError):
    """The release would overdraw the budget, so it must not happen."""


class Ledger:
    """Composes all releases over rounds, runs, restarts and processes that share the file."""

    def __init__(
        self, path: Path, budget: Budget | None = None, limits: Limits = _NO_LIMITS
    ) -> None:
        """Open the ledger at `path`. With a `budget`, create it or set its budget and `limits`.

        Without one, `limits` only stand in for those that a ledger of format 1 lacks.
        """
        self.path, self.limits = path, limits
        self.budget = budget or Budget()
        if budget is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise CellwardError(f"There is no ledger at {path}.")
        with self._transaction(write=budget is not None, create=budget is not None) as db:
            stored = _stored_budget(db), Limits.model_validate_json(_json(db, "limits"))
            if budget is None:
                self.budget, self.limits = stored
            elif budget.unit != stored[0].unit:
                raise CellwardError(f"{path} counts per {stored[0].unit}; its unit cannot change.")
            elif (budget, limits) != stored:
                db.execute("UPDATE budget SET json = ?", (budget.model_dump_json(),))
                db.execute("UPDATE limits SET json = ?", (limits.model_dump_json(),))

    def charge(
        self,
        plan: Plan,
        purpose: str,
        periods: Sequence[str] = (WHOLE_FILE,),
        *,
        planned_steps: int = 0,
        amplified: Cost | None = None,
    ) -> None:
        """Durably pay for `plan` in each of `periods`, or raise and pay nothing.

        `planned_steps` fixes how many such steps there will be in all, for a tighter bound.
        `amplified` is what the yearly cap pays instead, if only a secret sample is read.
        """
        if plan.unit != self.budget.unit:
            raise CellwardError(f"A plan per {plan.unit} cannot be paid from {self.budget}.")
        if not periods:
            raise ValueError("a release belongs to at least one period")
        with self._transaction(write=True) as db:
            cost = self._cost(db, plan, periods, planned_steps) * self.limits.edges
            yearly = cost if amplified is None else amplified * self.limits.edges
            for period in set(periods):
                if limit := self._balance(db, period).shortfall(cost, yearly):
                    raise BudgetSpent(f"This release would overdraw {limit}.")
                _add(db, "periods", period, 1, cost)
            _add(db, "days", _today().isoformat(), 1, yearly)
            release = db.execute(
                "INSERT INTO releases (purpose, noise_multiplier, sample_rate, steps)"
                " VALUES (?, ?, ?, ?)",
                (purpose, plan.noise_multiplier, plan.sample_rate, plan.steps),
            ).lastrowid
            db.executemany(
                "INSERT INTO charges VALUES (?, ?)", [(p, release) for p in set(periods)]
            )

    def lacks(self, total: RunningTotal) -> bool:
        """Whether `total` holds spending that this ledger does not know of."""
        own = self.balance(total.period).total
        missing = total.of_all_time.beyond(own.of_all_time) + total.of_period.beyond(own.of_period)
        return bool(missing) or total.rounds > own.rounds

    def catch_up(self, total: RunningTotal) -> None:
        """Add what this ledger lacks of `total`, dated as late as it can have been spent."""
        with self._transaction(write=True) as db:
            own = self._balance(db, total.period).total
            rounds = max(total.rounds - own.rounds, 0)
            _add(db, "periods", total.period, rounds, total.of_period.beyond(own.of_period))
            missing = total.of_all_time.beyond(own.of_all_time)
            older = missing.beyond(total.of_year)
            _add(db, "days", date.min.isoformat(), 0, older)
            _add(db, "days", total.day.isoformat(), rounds, missing.beyond(older))
            db.execute("DELETE FROM prepaid")  # These steps may have been taken since.

    def balance(self, period: str = WHOLE_FILE) -> Balance:
        """Today's, with the spending of `period`."""
        with self._transaction(write=False) as db:
            return self._balance(db, period)

    def plans(self, period: str | None = None) -> list[Plan]:
        """What this edge released in one period, or in all. A catch-up brings none of it back."""
        with self._transaction(write=False) as db:
            rows = db.execute(
                "SELECT noise_multiplier, sample_rate, sum(steps) FROM releases"
                + ("" if period is None else " JOIN charges ON release = id AND period = :period")
                + " GROUP BY 1, 2",
                {"period": period},
            )
            return [self._plan(*row) for row in rows]

    def releases(self) -> int:
        with self._transaction(write=False) as db:
            return int(db.execute("SELECT count(*) FROM releases").fetchone()[0])

    def periods(self) -> list[str]:
        with self._transaction(write=False) as db:
            return [name for (name,) in db.execute("SELECT name FROM periods ORDER BY name")]

    def spent(self, period: str | None = None) -> float:
        """The ε of one period or of all time, composed over the edges."""
        balance = self.balance(period or WHOLE_FILE)
        return balance.period_epsilon if period else balance.all_time_epsilon

    def describe(self, span: str) -> str:
        """All that it spent. `span` says what that covers, such as "in this training"."""
        return describe(self.spent(), self.budget.delta, self.budget.unit, span)

    def _cost(
        self, db: sqlite3.Connection, plan: Plan, periods: Sequence[str], planned_steps: int
    ) -> Cost:
        """At this edge. The first of a fixed plan's steps pays the Gaussian bound of them all."""
        cost = accounting.cost(plan)
        if plan.sample_rate == 1 or planned_steps < plan.steps:
            return cost
        whole = self._plan(plan.noise_multiplier, plan.sample_rate, planned_steps)
        name = f"{sorted(periods)} {self.limits.edges} {whole.model_dump_json()}"
        take = "UPDATE prepaid SET steps = steps - :steps WHERE plan = :plan AND steps >= :steps"
        if db.execute(take, {"plan": name, "steps": plan.steps}).rowcount:
            return cost.with_gaussian_bound(Cost())
        db.execute("REPLACE INTO prepaid VALUES (?, ?)", (name, planned_steps - plan.steps))
        fixed = accounting.fixed_cost(whole, self.budget.delta, self.limits.edges)
        return cost.with_gaussian_bound(fixed)

    def _balance(self, db: sqlite3.Connection, period: str) -> Balance:
        today, (rounds, cost) = _today(), _row(db, "periods", period)
        days = {
            date.fromisoformat(day): unpacked(text)
            for day, text in db.execute("SELECT name, cost FROM days ORDER BY name")
        }
        recent = [day for day in days if today - day < _COUNTED and days[day]]
        total = RunningTotal(
            day=max([today, *recent]),
            period=period,
            rounds=rounds,
            of_period=cost,
            of_year=sum((days[day] for day in recent), Cost()),
            of_all_time=sum(days.values(), Cost()),
        )
        renews = recent[0] + _COUNTED if recent else None
        return Balance(budget=self.budget, limits=self.limits, total=total, renews=renews)

    def _plan(self, noise: float, rate: float, steps: int) -> Plan:
        unit = self.budget.unit
        return Plan(unit=unit, clip=1, noise_multiplier=noise, sample_rate=rate, steps=steps)

    def _upgrade(self, db: sqlite3.Connection) -> None:
        """From format 1, which knew no other edges and no year, and charged the rows' periods.

        A release stays charged to those, and is charged to the period in which it was made too.
        """
        for statement in _FORMAT_2:
            db.execute(statement)
        db.execute("INSERT INTO limits VALUES (?)", (self.limits.model_dump_json(),))
        rounds = Counter[tuple[str, str, float, float, int]]()
        for at, periods, noise, rate, steps in db.execute(
            "SELECT at, group_concat(period, char(10)), noise_multiplier, sample_rate, steps"
            " FROM releases JOIN charges ON release = id GROUP BY id"
        ):
            made, names = datetime.fromisoformat(at), set(periods.splitlines())
            if hours := period_hours(periods):
                names.add(period_at(made.timestamp(), hours))
            rows = ("days", made.date().isoformat()), *(("periods", name) for name in names)
            rounds.update((table, name, noise, rate, steps) for table, name in rows)
        for (table, name, noise, rate, steps), times in rounds.items():
            cost = accounting.cost(self._plan(noise, rate, steps))
            _add(db, table, name, times, cost * (times * self.limits.edges))

    @contextmanager
    def _transaction(self, *, write: bool, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A file of format 1 is upgraded by a writer. A reader upgrades a copy in memory."""
        try:
            with ExitStack() as stack:
                db = stack.enter_context(closing(sqlite3.connect(self.path, timeout=60)))
                stack.enter_context(db)
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version == 0 and create:
                    for statement in _FORMAT_1:
                        db.execute(statement)
                    db.execute("INSERT INTO budget VALUES (?)", (self.budget.model_dump_json(),))
                elif version == 0:
                    raise CellwardError(f"The ledger {self.path} is empty: restart its service.")
                elif version > FORMAT:
                    raise CellwardError(f"{self.path} is not a ledger of format {FORMAT} or lower.")
                if version < FORMAT:
                    if not write:
                        db.backup(copy := stack.enter_context(closing(sqlite3.connect(":memory:"))))
                        db = copy
                    self._upgrade(db)
                yield db
        except (sqlite3.DatabaseError, ValueError) as error:
            raise CellwardError(f"The ledger {self.path} cannot be used: {error}.") from None


def _today() -> date:
    return datetime.fromtimestamp(time.time(), UTC).date()


def _json(db: sqlite3.Connection, table: str) -> str:
    (text,) = db.execute(f"SELECT json FROM {table}").fetchone() or ("",)
    return str(text)


def _stored_budget(db: sqlite3.Connection) -> Budget:
    return Budget.model_validate_json(_json(db, "budget"))


def _row(db: sqlite3.Connection, table: str, name: str) -> tuple[int, Cost]:
    found = db.execute(f"SELECT rounds, cost FROM {table} WHERE name = ?", (name,)).fetchone()
    return (found[0], unpacked(found[1])) if found else (0, Cost())


def _add(db: sqlite3.Connection, table: str, name: str, rounds: int, cost: Cost) -> None:
    before, paid = _row(db, table, name)
    values = name, before + rounds, packed(paid + cost)
    db.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", values)
