"""The edge's policy, and its budget for each period of the clock and for any 365 days."""

import shutil

import numpy as np
import polars as pl
import pytest

from cellward.detector.order import HistogramOrder
from cellward.edge.policy import OrderRefused, Policy
from cellward.errors import CellwardError
from cellward.federation import provision
from cellward.federation.binding import Summing
from cellward.privacy.accounting import calibrated
from cellward.privacy.plan import Budget
from tests.edge.rig import PLAN, PRESET, TRAIN, Refused, count

SPLIT = TRAIN.changed(noise_shares=2)
HISTOGRAM = HistogramOrder(plan=count(20).plan, architecture=PRESET.architecture, borders=(1, 2))
WHOLE_DAY = count(calibrated(count(1).plan, Budget(), edges=3).noise_multiplier)
"""Spends the default budget at once."""
SHARP = {"budget": {"epsilon": 100}, "edges_per_subscriber": 1}
EXACT = count(0.1)
"""Spends `SHARP`'s budget at once."""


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
        ({"work": count(20).changed(window=10**6)}, "window"),
        ({"work": SPLIT}, "adds alone"),
        ({"work": HISTOGRAM}, "one of the tasks count, train, importance"),
        ({"work": count(3.731)}, r"enough noise .* at 3 edge"),
        ({"sample": count(0).plan.changed(sample_rate=0.1)}, "enough noise"),
        ({"weights": b"1234"}, "failed"),
    ],
)
def test_a_weaker_order_is_refused_and_costs_nothing(rig, changes, reason):
    with pytest.raises(Refused, match=reason):
        rig.start(cohort=3).ask(**changes)
    assert not rig.ledger.plans()


@pytest.mark.parametrize(
    "settings", [{"check": {"shared_threshold": True}}, {"tasks": ["histogram"]}]
)
def test_histograms_are_for_an_edge_that_takes_a_shared_threshold_or_lists_them(rig, settings):
    assert rig.start(**settings).ask(HISTOGRAM).shape == (6,)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"work": SPLIT.changed(noise_shares=3)}, "at most 2 edges"),
        ({"work": SPLIT.changed(plan=PLAN.changed(steps=2))}, "one step"),
        ({"work": SPLIT.changed(expected=1e9)}, "survives rounding"),
        ({"work": SPLIT, "summing": Summing(cohort=3, weighting="total")}, "equal weights"),
    ],
)
def test_split_noise_is_refused_where_it_would_be_unsound(rig, changes, reason):
    with pytest.raises(OrderRefused, match=reason):
        Policy(split_noise=True).check(rig.order(**changes), edges=3)


def test_with_split_noise_an_edge_adds_its_part_and_pays_for_the_whole(rig):
    rig.start(split_noise=True, edges_per_subscriber=1)
    loud = PLAN.changed(noise_multiplier=1000)
    alone, part = (
        np.concatenate([rig.ask(work.changed(plan=loud)) for _ in range(8)])
        for work in (TRAIN, SPLIT)
    )
    assert alone.var() / part.var() == pytest.approx(2, rel=0.15)
    assert [(p.noise_multiplier, p.steps) for p in rig.ledger.plans()] == [(1000, 16)]


def test_with_split_noise_a_subscriber_at_three_edges_moves_one_sum_by_three_clips(rig):
    rig.start(split_noise=True).ask(SPLIT)
    assert rig.ledger.balance().total.of_year.mu_squared == pytest.approx((3 / 20) ** 2)


def test_split_noise_is_never_shortened_however_large_the_edge():
    huge = np.full(SPLIT.size, 1e6)
    update = SPLIT.own_plan.noised(huge) / (PLAN.clip * SPLIT.expected)
    assert np.linalg.norm(update) < 0.95 * SPLIT.bound


def test_a_day_pays_once_and_a_file_of_a_past_day_trains_again_on_the_next(rig, clock):
    assert rig.start(**SHARP).ask(EXACT) == pytest.approx(40, abs=1.5)
    with pytest.raises(Refused, match="budget spent"):
        rig.start(**SHARP).ask(EXACT)
    clock.advance(days=1)
    assert rig.ask(EXACT) == pytest.approx(40, abs=1.5)
    ledger = rig.ledger
    assert ledger.periods() == ["2023-11-15T00Z/24h", "2023-11-16T00Z/24h"]
    assert max(map(ledger.spent, ledger.periods())) <= 100 < ledger.spent()


@pytest.mark.parametrize("days", [[1], [-1], range(1, 366)], ids=["tomorrow", "late", "a year"])
def test_one_subscribers_dates_change_neither_what_is_charged_nor_who_counts(rig, clock, days):
    today = rig.rows.with_columns(pl.col("time") + (clock.now - 1_700_000_000))
    odd = [today.head(1).with_columns(pl.col("time") + 86_400 * day) for day in days]
    rig.start(**SHARP)
    for night in range(2):
        rig.rows = pl.concat([today.with_columns(pl.col("time") + 86_400 * night), *odd])
        assert rig.ask(EXACT, training=str(night)) == pytest.approx(40, abs=1.5)
        with pytest.raises(Refused, match="budget spent"):
            rig.ask(EXACT, training=f"{night} again")
        assert len(rig.ledger.periods()) == night + 1
        clock.advance(days=1)


def test_a_period_is_charged_also_if_no_row_makes_a_window(rig):
    rig.rows = rig.rows.head(1)
    assert rig.start(**SHARP).ask(EXACT) == pytest.approx(0, abs=1.5)
    assert rig.ledger.spent() > 90


def test_a_training_that_runs_past_midnight_leaves_the_next_night_its_budget(rig, clock):
    half, started = count(1.415 * WHOLE_DAY.plan.noise_multiplier), clock.now
    rig.start().ask(half, started=started)
    clock.advance(hours=12.1)
    rig.ask(half, started=started)
    rig.ask(WHOLE_DAY, started=clock.now)
    assert len(rig.ledger.periods()) == 2


@pytest.mark.parametrize("days", [-400, -1, 1, 400])
def test_the_aggregator_cannot_name_another_period_to_get_a_second_budget(rig, clock, days):
    rig.start().ask(WHOLE_DAY, started=clock.now)
    with pytest.raises(Refused, match="budget spent"):
        rig.ask(WHOLE_DAY, started=clock.now + 86_400 * days)


def test_daily_orders_stop_at_an_epsilon_of_three_over_all_edges_in_any_365_days(rig, clock):
    rig.start()
    paid = []
    for day in (*range(10), *range(360, 375)):
        clock.now = 1_700_049_600 + 86_400 * day
        try:
            rig.ask(WHOLE_DAY)
            paid.append(day)
        except Refused:
            assert rig.terms(clock.now).balance.year_left < 1 / 6
    assert paid == [*range(6), *range(367, 373)]
    balance = rig.terms(clock.now).balance
    assert 2.5 < balance.year_epsilon <= 3 < balance.all_time_epsilon
    assert rig.journal.registry.get_sample_value("cellward_epsilon_year") == balance.year_epsilon


def test_an_edge_counts_the_edges_that_the_trustees_know_and_its_own_roster_does_not(rig):
    stale = (roster := rig.kits / "north" / "roster.json").read_text()
    provision.add_edge(rig.kits, "east")
    roster.write_text(stale)
    with pytest.raises(Refused, match="budget spent"):
        rig.start().ask(WHOLE_DAY)


def test_orders_that_cost_next_to_nothing_are_limited_in_number(rig):
    rig.start(most_rounds=3)
    for _ in range(3):
        rig.ask(count(1e9))
    with pytest.raises(Refused, match="budget spent"):
        rig.start(most_rounds=3).ask(count(1e9))


def test_orders_that_are_refused_only_after_the_rows_are_read_are_limited_too(rig):
    rig.start(most_rounds=2)
    for training, reason in enumerate(["other features"] * 2 + ["budget spent"]):
        with pytest.raises(Refused, match=reason):
            rig.ask(training=str(training), features=("a", "b", "c"))


def test_other_periods_cannot_buy_the_same_time_a_new_budget(rig):
    rig.start().ask()
    with pytest.raises(CellwardError, match="set period_hours back"):
        rig.start(period_hours=1)


def sampled(rig, training, noise=0.3):
    sample = count(0.17).plan.changed(sample_rate=0.5)
    return round(float(rig.ask(count(noise), training=training, sample=sample)[0]))


def test_a_training_keeps_one_secret_sample_and_the_next_draws_another(rig, clock, make_table):
    rig.rows, seen = make_table(subscribers=900, rows=12), []
    rig.start(**SHARP, yearly_epsilon=1000)
    for day in range(6):
        first, second = (sampled(rig, str(day)) for _ in range(2))
        assert abs(first - second) <= 2
        seen.append(first)
        clock.advance(days=1)
    everybody = rig.ask(EXACT)[0]
    assert np.mean(seen) == pytest.approx(everybody / 2, rel=0.05)
    assert np.ptp(seen) > 10


def test_a_sample_is_paid_for_once_covers_no_more_than_its_plan_and_is_lost_in_a_restart(rig):
    def year():
        return rig.ledger.balance().total.of_year.mu_squared

    rig.start(**SHARP)
    for _ in range(3):
        sampled(rig, "one")
        assert year() == pytest.approx(0.17**-2)
    with pytest.raises(Refused, match="budget spent"):
        sampled(rig, "one")
    sampled(rig.start(**SHARP, yearly_epsilon=1000), "one")
    assert year() == pytest.approx(2 * 0.17**-2)


def test_an_edge_claims_no_epsilon_per_subscriber_for_rntis(rig):
    rig.rows = rig.rows.rename({"imsi": "rnti"})
    with pytest.raises(Refused, match="failed"):
        rig.start().ask()
    assert "policy.budget.unit" in rig.events("refused")[0]["reason"]
    assert not rig.ledger.plans()
    window = count(20).changed(plan=count(20).plan.changed(unit="window"))
    shutil.rmtree(rig.state)
    assert rig.start(budget={"unit": "window"}).ask(window) > 100
