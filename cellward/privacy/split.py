"""One edge's part of noise that several edges add together."""

import math

import numpy as np
from pydantic import Field

from cellward.arrays import Doubles, Floats
from cellward.privacy import noise
from cellward.privacy.plan import Plan


class SplitPlan(Plan):
    """Gives the plan's guarantee only to the sum of `shares` honest edges, over one step."""

    shares: int = Field(ge=2)
    radius: float = Field(gt=0)
    """The L2 norm to which the sum is shortened before noise is added.

    Shortening it afterwards would also shrink noise that the other edges count on. Projecting on
    a ball moves two sums no further apart, so one unit still changes it by at most the clip.
    """

    def noised(self, total: Floats | Doubles) -> Floats:
        exact = total.astype(np.float64)
        exact /= max(1.0, float(np.linalg.norm(exact)) / self.radius)
        own = noise.gaussian(total.size, self.deviation / math.sqrt(self.shares))
        return (exact + own).astype(np.float32)
