"""The edge's policy and its budget for each period of data."""

import numpy as np
import polars as pl
import pytest

from cellward.detector import presets
from cellward.detector.order import CountOrder, Order, TrainOrder
from cellward.edge.guard import LEDGER, Guard
from cellward.edge.policy import OrderRefused, Policy
from cellward.edge.source import Files
from cellward.errors import CellwardError
from cellward.federation.binding import Summing
from cellward.federation.journal import Journal
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.privacy.plan import Budget, Plan

FEATURES = ("up", "down", "retries")
PRESET = presets.preset("default", 3, 6)
WEIGHTS = PRESET.architecture.initial_weights(0).tobytes()
PLAN = Plan(unit="subscriber", clip=0.1, noise_multiplier=20)
TRAIN = TrainOrder(
    plan=PLAN, architecture=PRESET.architecture, recipe=PRESET.recipe, expected=40, noise=0.1
)
SPLIT = TRAIN.changed(noise_shares=2)
ORDER = Order(federation="f", round=0, features=FEATURES, summing=Summing(cohort=3), work=TRAIN)


@pytest.fixture
def open_guard(tmp_path, make_table):
    make_table(subscribers=40, rows=60).write_csv(tmp_path / "1.csv")
    source = Files(files=(tmp_path / "*.csv",), columns={"features": FEATURES})
    return lambda hours=24, **policy: Guard(
        "f", Policy(**policy), source, hours, tmp_path, Journal(tmp_path)
    )


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"federation": "other"}, "another federation"),
        ({"features": ("up", "down", "cell")}, "other features"),
        ({"summing": Summing(cohort=2)}, "cohort of at least 3"),
        ({"summing": Summing(cohort=3, weights={"other": 0.01})}, "weights of at least 1"),
        ({"work": TRAIN.changed(plan=PLAN.changed(noise_multiplier=1))}, "enough noise"),
        ({"work": TRAIN.changed(plan=PLAN.changed(clip=1e-30))}, "a clip"),
        ({"work": TRAIN.changed(plan=PLAN.changed(steps=10**9))}, "steps a round"),
        ({"work": CountOrder(plan=PLAN, window=10**6)}, "window"),
        ({"work": SPLIT}, "adds alone"),
    ],
)
def test_a_weaker_order_is_refused_and_costs_nothing(open_guard, tmp_path, changes, reason):
    with pytest.raises(OrderRefused, match=reason):
        open_guard().release(ORDER.changed(**changes), WEIGHTS)
    assert not Ledger(tmp_path / LEDGER).plans()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"work": SPLIT.changed(noise_shares=3)}, "at most 2 edges"),
        ({"work": SPLIT.changed(plan=PLAN.changed(steps=2))}, "one step"),
        ({"work": SPLIT.changed(expected=1e9)}, "survives rounding"),
        ({"work": SPLIT, "summing": Summing(cohort=3, weighting="total")}, "equal weights"),
    ],
)
def test_split_noise_is_refused_where_it_would_be_unsound(changes, reason):
    with pytest.raises(OrderRefused, match=reason):
        Policy(split_noise=True).check(ORDER.changed(**changes))


def test_with_split_noise_an_edge_adds_its_part_and_pays_for_the_whole(open_guard, tmp_path):
    guard = open_guard(split_noise=True)
    loud = PLAN.changed(noise_multiplier=1000)
    works = (work.changed(plan=loud) for work in (TRAIN, SPLIT))
    alone, part = (
        np.concatenate(
            [guard.release(ORDER.changed(round=8 * n + i, work=work), WEIGHTS) for i in range(8)]
        )
        for n, work in enumerate(works)
    )
    assert alone.var() / part.var() == pytest.approx(2, rel=0.15)
    assert [(p.noise_multiplier, p.steps) for p in Ledger(tmp_path / LEDGER).plans()] == [
        (1000, 16)
    ]


def test_split_noise_is_never_shortened_however_large_the_edge():
    huge = np.full(SPLIT.size, 1e6)
    update = SPLIT.own_plan.noised(huge) / (PLAN.clip * SPLIT.expected)
    assert np.linalg.norm(update) < 0.95 * SPLIT.bound


def test_a_spent_day_is_left_out_and_a_new_day_has_its_own_budget(open_guard, tmp_path, make_table):
    budget = Budget(epsilon=10)
    count = CountOrder(plan=Plan(unit="subscriber", clip=1, noise_multiplier=0.6), window=6)

    def counted(round):
        order = ORDER.changed(round=round, training=str(round), work=count)
        return open_guard(budget=budget).release(order, b"")[0]

    assert counted(0) == pytest.approx(40, abs=4)
    with pytest.raises(BudgetSpent):
        counted(1)
    next_day = make_table(subscribers=10, rows=60).with_columns(pl.col("time") + 86400)
    next_day.write_csv(tmp_path / "2.csv")
    assert counted(2) == pytest.approx(10, abs=4)
    ledger = Ledger(tmp_path / LEDGER)
    assert ledger.periods() == ["2023-11-14T00Z/24h", "2023-11-15T00Z/24h"]
    assert max(map(ledger.spent, ledger.periods())) <= budget.epsilon < ledger.spent()


def test_other_periods_cannot_buy_the_same_data_a_new_budget(open_guard):
    open_guard().release(ORDER, WEIGHTS)
    with pytest.raises(CellwardError, match="set period_hours back"):
        open_guard(hours=1)
