"""What an edge has spent and may still spend. It follows from orders alone, so it is public."""

import base64
import math
from datetime import date
from typing import Annotated

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from cellward.privacy.accounting import Cost
from cellward.privacy.plan import Budget, describe
from cellward.settings import Settings

YEAR_DAYS = 365


def packed(cost: Cost) -> str:
    return base64.b64encode(cost.terms.astype("<f8").tobytes()).decode()


def unpacked(text: object) -> Cost:
    """The inverse of `packed`. Raises `ValueError` unless `text` holds a possible cost."""
    if isinstance(text, Cost):
        return text
    terms = np.frombuffer(base64.b64decode(str(text), validate=True), "<f8")
    if terms.shape != Cost().terms.shape or not ((terms >= 0) & (terms < 1e100)).all():
        raise ValueError("this is no privacy cost")
    return Cost(terms)


_Cost = Annotated[Cost, PlainValidator(unpacked), PlainSerializer(packed)]


class Limits(Settings):
    """What a ledger enforces beside its budget for one period."""

    edges: int = Field(default=1, ge=1, le=1_000_000)
    """The most edges that see one unit. Each release is charged that many times."""
    yearly_epsilon: float | None = Field(default=None, gt=0)
    """The cap for any 365 days."""
    rounds: int | None = Field(default=None, ge=1)
    """The most releases in one period."""


class RunningTotal(Settings):
    """A ledger in brief: enough to bring a lost or older copy of it up to date."""

    day: date
    period: str = Field(max_length=64)
    rounds: int = Field(ge=0, lt=2**53)
    """In `period`."""
    of_period: _Cost
    of_year: _Cost
    """Of the 365 days up to `day`."""
    of_all_time: _Cost


class Balance(Settings):
    """A running total beside its limits. Every ε is composed over `limits.edges` edges."""

    budget: Budget
    limits: Limits
    total: RunningTotal
    renews: date | None = None
    """When the oldest spending of the last 365 days stops counting."""

    @property
    def period_epsilon(self) -> float:
        return min(self.total.of_period.epsilon(self.budget.delta), self.all_time_epsilon)

    @property
    def year_epsilon(self) -> float:
        return self.total.of_year.epsilon(self.budget.delta)

    @property
    def all_time_epsilon(self) -> float:
        return self.total.of_all_time.epsilon(self.budget.delta)

    @property
    def year_left(self) -> float:
        """The share of the yearly cap that is unspent."""
        return max(1 - self.share_of_year(self.total.of_year), 0)

    def share_of_year(self, cost: Cost) -> float:
        cap = self.limits.yearly_epsilon
        return 0.0 if cap is None else cost.share_of(cap, self.budget.delta)

    def times_left(self, cost: Cost) -> int:
        """How often the yearly cap can still pay for `cost`."""
        return math.floor(self.year_left / max(self.share_of_year(cost), 1e-9))

    def shortfall(self, of_period: Cost, of_year: Cost, rounds: int = 1) -> str | None:
        """The limit that more releases at these costs would pass, if there is one."""
        budget, limits, total = self.budget, self.limits, self.total
        if limits.rounds is not None and total.rounds + rounds > limits.rounds:
            return f"the limit of {limits.rounds:,} rounds in a period"
        if not (total.of_period + of_period).epsilon(budget.delta) <= budget.epsilon:
            return f"the budget of {budget} for a period"
        if of_year and not self.share_of_year(total.of_year + of_year) <= 1:
            cap = describe(limits.yearly_epsilon or 0, budget.delta, budget.unit)
            return f"the cap of {cap} for any {YEAR_DAYS} days"
        return None

    def __str__(self) -> str:
        span = f"in the last {YEAR_DAYS} days"
        spent = describe(self.year_epsilon, self.budget.delta, self.budget.unit, span)
        return (
            f"{spent}, which leaves {self.year_left:.0%} of the cap; "
            f"ε = {self.all_time_epsilon:.3g} since the start"
        )
