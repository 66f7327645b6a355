"""The model and threshold in force."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellward.detector.model import Model


@dataclass(frozen=True)
class Detector:
    model: Model
    threshold: float

    @cached_property
    def name(self) -> str:
        return self.model.digest

    @property
    def window(self) -> int:
        return self.model.architecture.window

    def warm_up(self) -> None:
        """Compile now, and not while records wait."""
        rows = np.zeros((self.window, len(self.model.features)), np.float32)
        self.model.score(rows, np.array([self.window - 1]))
