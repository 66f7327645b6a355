"""Fits a training to what the edges allow and can pay, before any of it is ordered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from cellward.aggregator.job import Job
from cellward.detector.order import Task
from cellward.detector.terms import Terms
from cellward.errors import CellwardError
from cellward.privacy.accounting import Cost, cost
from cellward.privacy.balance import YEAR_DAYS, Balance
from cellward.settings import Settings

OUTLOOK = "budget.json"
_SMALLEST_SAMPLE = 1000
"""Subscribers. With fewer, the noise of the default budget blurs the model."""
_FEWEST_ROUNDS = 1 / 30
"""Of the recipe's. With more, the noise of a year's trainings would pile up in the weights."""
_OPTIONS: dict[str, Task] = {"shared_threshold": "histogram", "importance": "importance"}


class Outlook(Settings):
    """What is left of the yearly cap, by the edges' word."""

    format: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    trainings_left: int
    """Like the next one, that enough edges can pay for."""
    balance: Balance
    """Of the edge that has spent most."""

    def __str__(self) -> str:
        renews = f" The oldest stops counting on {day}." if (day := self.balance.renews) else ""
        return f"{self.trainings_left:,} training(s) left. Spent: {self.balance}.{renews}"


@dataclass(frozen=True)
class Schedule:
    """Of trainings that follow each other, each going on from the model of the last."""

    every_hours: int
    units: float
    """In the whole federation, by the last noisy count."""


@dataclass(frozen=True)
class Planned:
    job: Job
    outlook: Outlook
    left_out: tuple[str, ...]
    """The optional settings of the training whose task too few edges allow."""
    obstacle: str | None
    """Why the training cannot start now."""


def plan_training(
    job: Job, terms: Mapping[str, Terms], cohort: int, schedule: Schedule | None = None
) -> Planned:
    """`job`, for the edges that gave their `terms`, of which `cohort` must take part."""
    willing = {name: one for name, one in terms.items() if {"count", "train"} <= set(one.tasks)}
    if len(willing) < cohort:
        raise CellwardError(f"Fewer than {cohort} edges allow count and train in policy.tasks.")
    left_out = []
    for option, task in _OPTIONS.items():
        allowing = {name: one for name, one in willing.items() if task in one.tasks}
        if getattr(job, option) and len(allowing) >= cohort:
            willing = allowing
        elif getattr(job, option):
            left_out.append(option)
    balances = {name: one.balance for name, one in willing.items()}
    # The noise covers as many edges as the edges count, but one alone cannot make it boundless.
    counted = sorted(balance.limits.edges for balance in balances.values())
    overlap = max(job.overlap, min(counted[-1], job.edges), counted[cohort - 1])
    job = job.changed(overlap=overlap, **dict.fromkeys(left_out, False))
    by_room = sorted(balances.values(), key=lambda balance: -balance.year_left)
    if schedule and job.unit == "subscriber":
        job = _sampled(job, by_room[cohort - 1], schedule)

    unsampled = job.changed(sample_rate=1)
    shortfalls = {
        name: limit
        for name, one in balances.items()
        if (limit := one.shortfall(_cost(unsampled, one), _cost(job, one), job.releases))
    }
    obstacle = None
    if len(balances) - len(shortfalls) < cohort:
        obstacle = " ".join(f"It would overdraw {v} at {k}." for k, v in shortfalls.items())
    left = sorted((one.times_left(_cost(job, one)) for one in by_room), reverse=True)[cohort - 1]
    outlook = Outlook(trainings_left=left, balance=by_room[-1])
    return Planned(job, outlook, tuple(left_out), obstacle)


def _sampled(job: Job, balance: Balance, schedule: Schedule) -> Job:
    """With the largest sample, up to a batch, of which what is left of the cap pays for a year."""
    units = max(schedule.units, 1)
    least, rate = _SMALLEST_SAMPLE / units, job.recipe.batch / units
    allowed = balance.year_left / max(YEAR_DAYS * 24 / schedule.every_hours, 1)
    rate = min(rate, 1)
    while rate > least:
        if balance.share_of_year(_cost(job.changed(sample_rate=rate), balance)) <= allowed:
            break
        rate *= 0.95
    rate = min(max(rate, least), 1)
    # A sample costs about the square of its rate, and moves the model in proportion to its cost.
    rounds = math.ceil(job.recipe.rounds * max(rate**2, _FEWEST_ROUNDS))
    return job.changed(sample_rate=rate, recipe=job.recipe.changed(rounds=rounds))


def _cost(job: Job, balance: Balance) -> Cost:
    return cost(job.whole_plan()) * balance.limits.edges
