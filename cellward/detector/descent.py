"""Which weights may learn how much under a given noise, and how a step moves them."""

import numpy as np

from cellward.arrays import Floats
from cellward.detector import likelihood
from cellward.detector.architecture import Architecture

_HALF_CALM = 0.016


class Descent:
    """Under much noise only a few dozen weights can be learnt, so they get most of the clip.

    `noise` is public: the deviation, in clips, on one weight's mean update over a whole training.
    """

    def __init__(self, architecture: Architecture, noise: float) -> None:
        self.architecture = architecture
        self.scale: Floats = np.ones(architecture.size, np.float32)
        """(size,) multiplies a unit's gradient before it is clipped, and each step."""
        self.pace = 1.0
        """The share of the recipe's learning rate that the noise allows."""
        if architecture.loss == "likelihood":
            calm = 1 / (1 + (noise / _HALF_CALM) ** 2)
            self.pace = 0.18 + 0.82 * calm
            self._favour_the_head(calm)

    def moved(self, weights: Floats, step: Floats) -> Floats:
        """(size,) `weights` after a (size,) `step` in scaled coordinates."""
        move = self.scale * step
        moved = weights + move
        if self.architecture.loss == "likelihood":
            old, turn, new = (
                self.architecture.views(v)["whitening"] for v in (weights, move, moved)
            )
            new[:] = likelihood.turned(old, turn)
        return moved

    def _favour_the_head(self, calm: float) -> None:
        self.scale[:] = 0.5 * calm
        parts, features = self.architecture.views(self.scale), self.architecture.features
        parts["head.weight"][:] = 0.2 * calm
        parts["present"][:] = 1
        parts["busy.bias"][:] = parts["busy.weight"][:] = 8
        parts["busy.weight"][len(likelihood.MEMORIES) :] = 0.8
        offsets, spreads = parts["whitening"][:, 0], parts["whitening"][:, 1:]
        offsets[:] = 1
        spreads[:] = (0.3 + 0.7 * calm) * np.tri(features, k=-1) + 0.7 * np.eye(features)
