"""One plan ties sampler, clipping, noise and accountant, so that they cannot disagree."""

from typing import Literal

import numpy as np
from pydantic import Field

from cellward.arrays import Doubles, Floats, Indices
from cellward.privacy import noise
from cellward.settings import Settings

Unit = Literal["subscriber", "window"]
FEWEST_SUBSCRIBERS = 20
"""With fewer, the noise that hides one subscriber drowns all of them."""


class Budget(Settings):
    """An (ε, δ) guarantee for adding or removing one unit."""

    unit: Unit = "subscriber"
    epsilon: float = Field(default=1.0, ge=0.01, le=100)
    delta: float = Field(default=1e-5, ge=1e-12, le=1e-3)

    def __str__(self) -> str:
        return describe(self.epsilon, self.delta, self.unit)


def describe(epsilon: float, delta: float, unit: Unit, span: str = "") -> str:
    """The one way in which an ε is printed: never without its unit.

    An ε that was spent also names the `span` that it covers, such as "in this training".
    """
    text = f"ε = {epsilon:.3g} per {unit} (δ = {delta:g})"
    return f"{text} over all edges {span}" if span else text


class Plan(Settings):
    """`steps` noisy sums, each over a Poisson sample of units clipped to the L2 norm `clip`."""

    unit: Unit
    clip: float = Field(gt=0)
    noise_multiplier: float = Field(ge=0, le=1e9, description="0 means no privacy")
    sample_rate: float = Field(default=1.0, gt=0, le=1)
    steps: int = Field(default=1, ge=1)

    @property
    def deviation(self) -> float:
        """Of the noise on each coordinate of one sum."""
        return self.noise_multiplier * self.clip

    def sample(self, units: int) -> Indices:
        """The units of one step."""
        return noise.poisson_sample(units, self.sample_rate)

    def noised(self, total: Floats | Doubles) -> Floats:
        """(n,) one step's sum of clipped units, made private."""
        return (total + noise.gaussian(total.size, self.deviation)).astype(np.float32)
