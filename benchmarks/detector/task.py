"""The job that every contender is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.scaling import scale

CLIP = 1.0
NOISE_MULTIPLIER = 1.0
LEARNING_RATE = 1e-4
LARGEST_BATCH = 16_384

Step = Callable[[], object]
Contender = Callable[["Task", int], Step]
"""Prepares one step on a batch of the given size."""


@dataclass(frozen=True)
class Task:
    architecture: Architecture
    threads: int

    @cached_property
    def weights(self) -> Floats:
        return self.architecture.initial_weights(0)

    @cached_property
    def values(self) -> Floats:
        """(rows, features) synthetic counters in real units, a third of them zero."""
        generator = np.random.default_rng(0)
        shape = LARGEST_BATCH + self.architecture.window, self.architecture.features
        values = generator.lognormal(3, 2, shape) * (generator.random(shape) > 1 / 3)
        return np.asarray(values, np.float32)

    @cached_property
    def rows(self) -> Floats:
        return scale(self.values)

    def ends(self, batch: int) -> Indices:
        return np.arange(batch) + self.architecture.window - 1

    def windows(self, batch: int) -> Floats:
        """(batch, window, features), scaled. Peers get them ready made, outside the timing."""
        steps = np.arange(1 - self.architecture.window, 1)
        return self.rows.take(self.ends(batch)[:, None] + steps, axis=0)
