import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellward.errors import CellwardError
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.privacy.plan import Budget, Plan

QUARTER = Plan(unit="subscriber", clip=1, noise_multiplier=2 * 3.731)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.sqlite"


def test_the_budget_survives_restarts(path):
    for _ in range(4):
        Ledger(path, Budget()).charge(QUARTER, "train")
    with pytest.raises(BudgetSpent, match="ε = 1 per subscriber"):
        Ledger(path, Budget()).charge(QUARTER, "train")
    assert 0.99 < Ledger(path).spent() <= 1


def test_racing_writers_cannot_overdraw(path):
    def attempt(_):
        try:
            Ledger(path, Budget()).charge(QUARTER, "train")
        except BudgetSpent:
            return False
        return True

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(attempt, range(12))) == 4


def test_each_period_has_its_budget_and_the_total_composes_them(path):
    ledger = Ledger(path, Budget())
    ledger.charge(QUARTER.changed(steps=4), "train", ["monday"])
    ledger.charge(QUARTER, "train", ["tuesday"])
    with pytest.raises(BudgetSpent):
        ledger.charge(QUARTER, "train", ["tuesday", "monday"])
    assert ledger.periods() == ["monday", "tuesday"]
    assert [plan.steps for plan in ledger.plans("tuesday")] == [1]
    assert ledger.spent("tuesday") < ledger.spent("monday") <= 1 < ledger.spent()


def test_a_release_without_noise_or_of_another_unit_is_refused(path):
    ledger = Ledger(path, Budget())
    for weaker in (QUARTER.changed(noise_multiplier=0), QUARTER.changed(unit="window")):
        with pytest.raises(CellwardError):
            ledger.charge(weaker, "train")
    with pytest.raises(CellwardError, match="unit cannot change"):
        Ledger(path, Budget(unit="window"))
    assert ledger.spent() == 0


def test_a_damaged_or_newer_ledger_is_not_taken_for_an_empty_one(path):
    Ledger(path, Budget())
    with sqlite3.connect(path) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(CellwardError, match="format 2"):
        Ledger(path, Budget())
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(CellwardError, match="cannot be used"):
        Ledger(path, Budget())
