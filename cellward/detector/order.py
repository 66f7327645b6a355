"""What the aggregator asks of the edges in one round. It is data, and all of it is public."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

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


class CountOrder(Settings):
    """Release the number of training units, which sizes samples and steps."""

    task: Literal["count"] = "count"
    plan: Plan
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
        """What one edge carries out. Its ledger is charged with `plan`."""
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
    plan: Plan
    window: int = Field(ge=2)
    centres: tuple[_Point, ...] = Field(min_length=1)
    whitenings: tuple[tuple[_Point, ...], ...]
    """For each kind, the matrix that takes its ball to the unit ball."""

    @model_validator(mode="after")
    def _is_one_sum_of_unit_vectors(self) -> Self:
        if (self.plan.clip, self.plan.sample_rate, self.plan.steps) != (1, 1, 1):
            raise ValueError("moments are one sum over all units, with a clip of 1")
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
    plan: Plan
    architecture: Architecture
    borders: tuple[float, ...] = Field(min_length=1, max_length=64)

    @property
    def size(self) -> int:
        return 2 * (len(self.borders) + 1)

    @property
    def bound(self) -> float:
        return LARGEST_COUNT


class ImportanceOrder(Settings):
    """Release the sum over units of the KPIs' shares in each one's highest score."""

    task: Literal["importance"] = "importance"
    plan: Plan
    architecture: Architecture

    @model_validator(mode="after")
    def _is_one_sum_of_unit_vectors(self) -> Self:
        if (self.plan.clip, self.plan.sample_rate, self.plan.steps) != (1, 1, 1):
            raise ValueError("importance is one sum over all units, with a clip of 1")
        return self

    @property
    def size(self) -> int:
        return self.architecture.features

    @property
    def bound(self) -> float:
        """Room for the noise. A larger edge counts as one of 65,536 units, with its own shares."""
        return math.hypot(2**16, self.plan.deviation * (math.sqrt(self.size) + 5))


Work = CountOrder | TrainOrder | HistogramOrder | ThreatOrder | ImportanceOrder


class Order(Settings):
    format: Literal[1] = 1
    federation: str = Field(max_length=200)
    round: int = Field(ge=0)
    training: str = Field(default="", max_length=64, description="the same in all of its rounds")
    features: tuple[str, ...]
    summing: Summing = Summing()
    work: Work = Field(discriminator="task")

    def binding(self, weights: bytes) -> Binding:
        """Ties a contribution to this very order, and to the `weights` that came with it."""
        return Binding(
            federation=self.federation,
            round=self.round,
            digest=digest(self.model_dump_json().encode(), weights),
            size=self.work.size + self.summing.private_weights,
            summing=self.summing,
        )
