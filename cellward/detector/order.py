"""What the aggregator asks of the edges in one round. It is data, and all of it is public."""

import math
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cellward.detector.architecture import Architecture
from cellward.detector.recipe import Recipe
from cellward.federation.binding import Binding, Summing, digest
from cellward.privacy.plan import Plan
from cellward.privacy.split import SplitPlan
from cellward.settings import Settings

LARGEST_COUNT = 2**20
"""An edge with more units reports this many; the ring then still resolves one unit."""
_LARGEST_EDGE = 4.0
# With at most half of the noise's variance, an update this long never reaches the bound.
_LARGEST_SPLIT_EDGE = 2.5

Task = Literal["count", "train", "histogram", "importance", "threats"]


def _one_sum(plan: Plan) -> Plan:
    if (plan.clip, plan.sample_rate, plan.steps) != (1, 1, 1):
        raise ValueError("this task is one sum over all units, with a clip of 1")
    return plan


_OneSum = Annotated[Plan, AfterValidator(_one_sum)]


class CountOrder(Settings):
    """Release the number of training units, which sizes samples and steps."""

    task: Literal["count"] = "count"
    plan: _OneSum
    window: int = Field(ge=2)

    @property
    def size(self) -> int:
        return 1

    @property
    def bound(self) -> float:
        return LARGEST_COUNT


class TrainOrder(Settings):
    """Release an update to the weights that travel with this order."""

    task: Literal["train"] = "train"
    plan: Plan
    architecture: Architecture
    recipe: Recipe
    expected: float = Field(gt=0, description="units in an average edge's sample")
    noise: float = Field(ge=0, description="on one weight's mean update over the whole training")
    noise_shares: int = Field(default=1, ge=1, description="edges that add the noise together")

    @property
    def own_plan(self) -> Plan:
        """What one edge carries out. Its ledger is charged with `charged_plan`."""
        if self.noise_shares == 1:
            return self.plan
        radius = _LARGEST_SPLIT_EDGE * self.plan.clip * self.expected
        return SplitPlan(**dict(self.plan), shares=self.noise_shares, radius=radius)

    @property
    def size(self) -> int:
        return self.architecture.size

    @property
    def bound(self) -> float:
        """The L2 norm to which an edge shortens its update; a longer one is rejected.

        It leaves room for the noise and for an edge several times the average size.
        """
        spread = self.plan.noise_multiplier / self.expected / math.sqrt(self.plan.steps)
        return math.hypot(_LARGEST_EDGE, spread * (math.sqrt(self.size) + 5))


_Point = tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...]


class ThreatOrder(Settings):
    """Release the moments of the labelled examples within a ball for each kind of threat."""

    task: Literal["threats"] = "threats"
    plan: _OneSum
    window: int = Field(ge=2)
    centres: tuple[_Point, ...] = Field(min_length=1)
    whitenings: tuple[tuple[_Point, ...], ...]
    """For each kind, the matrix that takes its ball to the unit ball."""

    @model_validator(mode="after")
    def _has_one_width(self) -> Self:
        rows = [row for matrix in self.whitenings for row in matrix]
        widths = set(map(len, (*self.centres, *self.whitenings, *rows)))
        if len(widths) != 1 or len(self.centres) != len(self.whitenings):
            raise ValueError("each kind needs a centre and a square matrix of one width")
        return self

    @property
    def size(self) -> int:
        return len(self.centres) * math.comb(len(self.centres[0]) + 2, 2)

    @property
    def bound(self) -> float:
        """Room for the noise. A larger edge counts as one of 65,536 units, with its own moments."""
        return math.hypot(2**16, self.plan.deviation * (math.sqrt(self.size) + 5))


class HistogramOrder(Settings):
    """Release the histograms of benign and attack scores under the weights that travel with it."""

    task: Literal["histogram"] = "histogram"
    plan: _OneSum
    architecture: Architecture
    borders: tuple[float, ...] = Field(min_length=1, max_length=64)

    @model_validator(mode="after")
    def _borders_rise(self) -> Self:
        # NumPy's search among unsorted borders would let one unit's score move another's bin.
        if any(low >= high for low, high in pairwise(self.borders)):
            raise ValueError("the borders must rise")
        return self

    @property
    def size(self) -> int:
        return 2 * (len(self.borders) + 1)

    @property
    def bound(self) -> float:
        return LARGEST_COUNT


class ImportanceOrder(Settings):
    """Release the sum over units of the KPIs' shares in each one's highest score."""

    task: Literal["importance"] = "importance"
    plan: _OneSum
    architecture: Architecture

    @property
    def size(self) -> int:
        return self.architecture.features

    @property
    def bound(self) -> float:
        """Room for the noise. A larger edge counts as one of 65,536 units, with its own shares."""
        return math.hypot(2**16, self.plan.deviation * (math.sqrt(self.size) + 5))


Work = CountOrder | TrainOrder | HistogramOrder | ThreatOrder | ImportanceOrder


def window_of(work: Work) -> int:
    return work.architecture.window if hasattr(work, "architecture") else work.window


def charged_plan(work: Work, edges: int) -> Plan:
    """What each of `edges` that see one unit pays for `work`.

    With split noise they share one dose of noise, so each can count on only its part of that.
    """
    if isinstance(work, TrainOrder) and work.noise_shares > 1:
        return work.plan.changed(noise_multiplier=work.plan.noise_multiplier / math.sqrt(edges))
    return work.plan


def planned_steps(work: Work) -> int:
    """The steps like those of `work` that its training has in all, if that is fixed."""
    return work.recipe.rounds * work.plan.steps if isinstance(work, TrainOrder) else 0


class Order(Settings):
    format: Literal[1] = 1
    federation: str = Field(max_length=200)
    round: int = Field(ge=0, lt=2**53)
    training: str = Field(default="", max_length=64, description="the same in all of its rounds")
    started: float | None = None
    """When the training began, in seconds since 1970. That names the period which pays."""
    sample: Plan | None = None
    """The training reads a secret sample of the subscribers, and costs no more than this sum."""
    features: tuple[str, ...]
    summing: Summing = Summing()
    work: Work = Field(discriminator="task")

    @model_validator(mode="after")
    def _samples_subscribers(self) -> Self:
        if (sample := self.sample) and not sample.unit == self.work.plan.unit == "subscriber":
            raise ValueError("only a training per subscriber can read a sample of them")
        if sample and (sample.clip, sample.steps) != (1, 1):
            raise ValueError("a sample is paid for as one sum, with a clip of 1")
        return self

    def binding(self, weights: bytes) -> Binding:
        """Ties a contribution to this very order, and to the `weights` that came with it."""
        return Binding(
            federation=self.federation,
            round=self.round,
            digest=digest(self.model_dump_json().encode(), weights),
            size=self.work.size + self.summing.private_weights,
            summing=self.summing,
        )
