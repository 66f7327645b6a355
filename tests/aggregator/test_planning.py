"""Fitting a training to the edges' terms, and a year of daily trainings on a real ledger."""

import time

import pytest

from cellward.aggregator.planning import Schedule, plan_training
from cellward.aggregator.settings import Training
from cellward.detector.order import charged_plan, planned_steps
from cellward.detector.terms import Terms
from cellward.edge.policy import Policy
from cellward.errors import CellwardError
from cellward.privacy.ledger import Ledger
from cellward.privacy.sampling import SecretSample

TRAINING = Training(features=("up", "down"), every_hours=24)


def terms(ledger, period="day", tasks=("count", "train")):
    return Terms(tasks=tasks, trustee_keys=(), balance=ledger.balance(period))


def ledger_under(path, **policy):
    policy = Policy(**policy)
    return Ledger(path / f"{len(list(path.iterdir()))}.sqlite", policy.budget, policy.limits(3))


def carry_out(job, ledger, period, subscribers):
    """Charge all of the job's releases, as an edge does."""
    count = job.count_order()
    train = job.train_order(count, subscribers * job.sample_rate / job.edges)
    sample = job.sample and SecretSample(job.sample, 0)
    for work in (count, *[train] * job.recipe.rounds):
        plan = charged_plan(work, 3)
        amplified = sample.cost(plan) if sample else None
        ledger.charge(plan, "", [period], planned_steps=planned_steps(work), amplified=amplified)
        if sample:
            sample.use(plan)


def daily(ledger, subscribers, days, monkeypatch):
    """What is planned on each day. It is carried out if nothing stands in its way."""
    for day in range(days):
        monkeypatch.setattr(time, "time", lambda day=day: 1.7e9 + 86_400 * day)
        schedule = Schedule(24, subscribers) if day else None
        all_terms = dict.fromkeys("abc", terms(ledger, str(day)))
        yield (planned := plan_training(TRAINING.job(3), all_terms, 3, schedule))
        if not planned.obstacle:
            carry_out(planned.job, ledger, str(day), subscribers)


def test_20_000_subscribers_train_every_day_of_a_year_within_the_cap(tmp_path, monkeypatch):
    ledger = ledger_under(tmp_path)
    year = list(daily(ledger, 20_000, 365, monkeypatch))
    assert not any(planned.obstacle for planned in year)
    assert min(planned.job.sample_rate for planned in year) * 20_000 > 1000
    assert min(planned.outlook.trainings_left for planned in year[1:]) >= 365
    assert ledger.balance().year_epsilon == ledger.spent() <= 3


def test_a_small_federation_is_told_how_many_trainings_are_left_and_starts_no_more(
    tmp_path, monkeypatch
):
    week = list(daily(ledger_under(tmp_path), 600, 7, monkeypatch))
    assert [planned.outlook.trainings_left for planned in week] == [6, 5, 4, 3, 2, 1, 0]
    assert [bool(planned.obstacle) for planned in week] == [False] * 6 + [True]
    assert "cap of ε = 3 per subscriber (δ = 1e-05) for any 365 days at a" in week[-1].obstacle
    assert "stops counting on 2024-11-15" in str(week[-1].outlook)
    assert {(planned.job.sample_rate, planned.job.recipe.rounds) for planned in week} == {(1, 60)}


@pytest.mark.parametrize(("second", "overlap"), [(1, 1), (None, 3)])
def test_subscribers_count_as_partitioned_only_if_every_edge_says_so(tmp_path, second, overlap):
    edges = {
        name: terms(ledger_under(tmp_path, edges_per_subscriber=handover))
        for name, handover in zip("abc", (1, second, 1), strict=True)
    }
    planned = plan_training(TRAINING.changed(partitioned=True).job(3), edges, 2)
    assert (planned.job.overlap, planned.obstacle) == (overlap, None)


def test_an_option_whose_task_too_few_edges_allow_is_left_out(tmp_path):
    edges = dict.fromkeys("abc", terms(ledger_under(tmp_path), tasks=Policy().tasks))
    job = TRAINING.changed(shared_threshold=True, importance=True).job(3)
    planned = plan_training(job, edges, 3)
    assert planned.left_out == ("shared_threshold",)
    assert (planned.job.shared_threshold, planned.job.importance) == (False, True)
    with pytest.raises(CellwardError, match=r"policy\.tasks"):
        plan_training(job, edges | {"c": edges["c"].changed(tasks=("count",))}, 3)


def test_a_training_with_more_rounds_than_the_edges_allow_does_not_start(tmp_path):
    edges = dict.fromkeys("abc", terms(ledger_under(tmp_path, most_rounds=60)))
    assert "60 rounds in a period" in plan_training(TRAINING.job(3), edges, 3).obstacle
