"""The model and threshold in force."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.engine.interface import Engine, open_engine
from cellward.detector.model import Model
from cellward.detector.threshold import Threshold


@dataclass(frozen=True)
class Detector:
    model: Model
    threshold: Threshold
    private: bool = False
    """Whether the model was trained with differential privacy."""

    @cached_property
    def name(self) -> str:
        return self.model.digest

    @property
    def window(self) -> int:
        return self.model.architecture.window

    def score(self, scaled: Floats, ends: Indices) -> Floats:
        """As `Model.score`, for (rows, features) that are scaled already."""
        return self._engine.score(self.model.weights, scaled, ends)

    def warm_up(self) -> None:
        """Compile now, and not while records wait."""
        rows = np.zeros((self.window, len(self.model.features)), np.float32)
        self.score(rows, np.array([self.window - 1]))

    @cached_property
    def _engine(self) -> Engine:
        return open_engine(self.model.architecture)
