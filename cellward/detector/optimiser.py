"""The aggregator's step from an averaged update to the next model."""

import numpy as np

from cellward.arrays import Floats
from cellward.detector.descent import Descent
from cellward.detector.recipe import Recipe

_ADAM_DECAY = 0.999


class Optimiser:
    """All that a training remembers between rounds; each array is (size,)."""

    def __init__(self, recipe: Recipe, descent: Descent, weights: Floats) -> None:
        self._recipe, self._descent = recipe, descent
        self._velocity, self._variance = np.zeros_like(weights), np.zeros_like(weights)
        self.steps = 0
        self.weights = weights
        self.average = weights.copy()
        """The model to use: the mean of `weights` over the recipe's last rounds."""

    def step(self, update: Floats) -> None:
        """Descend along `update`, the edges' mean gradient in clips."""
        recipe = self._recipe
        rate = recipe.learning_rate * (1 - recipe.slowdown * self.steps / recipe.rounds)
        rate *= recipe.local_steps  # An update is the mean of these, and FedAvg takes them all.
        self.steps += 1
        self._velocity += (1 - recipe.momentum) * (update - self._velocity)
        direction = self._velocity / (1 - recipe.momentum**self.steps)
        if recipe.optimiser == "adam":
            self._variance += (1 - _ADAM_DECAY) * (np.square(update) - self._variance)
            direction /= np.sqrt(self._variance / (1 - _ADAM_DECAY**self.steps)) + 1e-8
        direction += recipe.weight_decay * self.weights
        self.weights = self._descent.moved(self.weights, -rate * self._descent.pace * direction)
        averaged = self.steps - round((1 - recipe.averaged) * recipe.rounds)
        self.average += (self.weights - self.average) / max(averaged, 1)
