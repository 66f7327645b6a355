"""DP-SGD at one edge: sample units, clip each one's gradient, sum, add noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.descent import Descent
from cellward.detector.engine.interface import Engine
from cellward.detector.recipe import Recipe
from cellward.privacy import noise
from cellward.privacy.plan import Plan


@dataclass(frozen=True)
class Units:
    """An edge's training windows, grouped by the unit that privacy protects."""

    rows: Floats
    """(rows, features), scaled."""
    ends: Indices
    """(windows,) the last row of each window, a unit's windows side by side."""
    offsets: Indices
    """(units + 1,) where each unit's windows begin in `ends`."""

    @classmethod
    def grouped(cls, rows: Floats, ends: Indices, owner: Indices) -> Self:
        """Group `ends` by their (windows,) ascending `owner`."""
        return cls(rows, ends, np.append(np.flatnonzero(np.diff(owner, prepend=-1)), len(ends)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def draw(self, chosen: Indices, most: int) -> tuple[Indices, Indices]:
        """Ends and offsets of up to `most` windows of each chosen unit, spread evenly over it."""
        owned = np.diff(self.offsets)[chosen]
        taken = np.minimum(owned, most)
        offsets = np.append(0, np.cumsum(taken))
        unit = np.repeat(np.arange(len(chosen)), taken)
        stratum = np.arange(offsets[-1]) - offsets[unit] + noise.uniform(offsets[-1])
        # Rounding must never reach into the next unit's windows.
        within = np.minimum(stratum * (owned / taken)[unit], owned[unit] - 1).astype(np.int64)
        return self.ends[self.offsets[chosen][unit] + within], offsets


def noisy_sum(
    engine: Engine,
    weights: Floats,
    units: Units,
    plan: Plan,
    windows_per_unit: int,
    scale: Floats | None = None,
) -> Floats:
    """(weights,) one step of `plan`. An empty sample gives the noise alone."""
    ends, offsets = units.draw(plan.sample(len(units)), windows_per_unit)
    total, _ = engine.clipped_sum(weights, units.rows, ends, offsets, plan.clip, scale)
    return plan.noised(total)


def local_update(
    engine: Engine,
    weights: Floats,
    units: Units,
    plan: Plan,
    recipe: Recipe,
    descent: Descent,
    expected: float,
) -> Floats:
    """(weights,) the mean direction of the plan's local steps, in clips a unit.

    `expected` is the public size of an average edge's sample. Dividing by the real size would
    leak it; this way the mean over edges also weighs each by its units, as FedAvg does.
    """
    stride = recipe.learning_rate * descent.pace
    moved = np.zeros_like(weights)
    for step in range(plan.steps):
        here = descent.moved(weights, -stride * moved) if step else weights
        total = noisy_sum(engine, here, units, plan, recipe.windows_per_unit, descent.scale)
        moved += total / (plan.clip * expected) - recipe.proximal * moved
    return moved / np.float32(plan.steps)
