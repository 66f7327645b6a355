"""The aggregator's step from an averaged update to the next model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellward.arrays import Floats
from cellward.detector.recipe import Recipe

_ADAM_DECAY = 0.999


@dataclass
class Optimiser:
    """All that a training remembers between rounds; each array is (weights,)."""

    weights: Floats
    average: Floats
    """The model to use: the mean of `weights` over the recipe's last rounds."""
    velocity: Floats
    variance: Floats
    steps: int = 0

    @classmethod
    def start(cls, weights: Floats) -> Self:
        return cls(weights.copy(), weights.copy(), np.zeros_like(weights), np.zeros_like(weights))

    def step(self, recipe: Recipe, update: Floats, scale: Floats | None = None) -> None:
        """Descend along `update`, a mean gradient in clips that was multiplied by `scale`."""
        self.steps += 1
        self.velocity += (1 - recipe.momentum) * (update - self.velocity)
        direction = self.velocity / (1 - recipe.momentum**self.steps)
        if recipe.optimiser == "adam":
            self.variance += (1 - _ADAM_DECAY) * (np.square(update) - self.variance)
            direction /= np.sqrt(self.variance / (1 - _ADAM_DECAY**self.steps)) + 1e-8
        if scale is not None:
            direction *= scale
        self.weights -= recipe.learning_rate * (direction + recipe.weight_decay * self.weights)
        averaged = self.steps - round((1 - recipe.averaged) * recipe.rounds)
        self.average += (self.weights - self.average) / max(averaged, 1)
