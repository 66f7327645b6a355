"""What the aggregator asks of the edges in one round. It is data, and all of it is public."""

import math
from typing import Literal

from pydantic import Field

from cellward.detector.architecture import Architecture
from cellward.detector.recipe import Recipe
from cellward.privacy.plan import Plan
from cellward.settings import Settings

LARGEST_COUNT = 2**20
"""An edge with more units reports this many; the ring then still resolves one unit."""
_LARGEST_EDGE = 4.0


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


class Order(Settings):
    format: Literal[1] = 1
    federation: str = Field(max_length=200)
    round: int = Field(ge=0)
    features: tuple[str, ...]
    work: CountOrder | TrainOrder = Field(discriminator="task")
