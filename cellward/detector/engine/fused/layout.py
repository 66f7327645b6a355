"""Where weights and activations lie while a kernel runs."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.engine.jit.machine import Vectors
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.program import Program
from cellward.detector.engine.jit.values import FLOAT, vector

ABSENT = -1
"""The place of an extra, last weight that is zero and whose gradient counts for nothing."""


class Layout(Program):
    """A program that also plans the order in which it wants the weights, as argument "weights"."""

    def __init__(
        self, architecture: Architecture, vectors: Vectors, *arrays: str, training: bool
    ) -> None:
        super().__init__(vectors, "weights", *arrays)
        self.architecture, self.training = architecture, training
        self.batch = 2 * vectors.lanes
        """Windows in a micro-batch. With two registers of them, a loaded weight is used twice."""
        self.lanes = vector(FLOAT, self.batch)
        self.places = architecture.views(np.arange(architecture.size))
        """The position in the flat weights of every entry of every part."""
        self.packing: list[Indices] = []
        self.derivations: list[Callable[[dict[str, Floats]], Floats]] = []
        self._extent = architecture.size

    def derive(self, derivation: Callable[[dict[str, Floats]], Floats], *shape: int) -> Indices:
        """Places, after those of the weights, for numbers that each call works out from them."""
        places = self._extent + np.arange(math.prod(shape)).reshape(shape)
        self.derivations.append(derivation)
        self._extent += places.size
        return places

    def pack(self, places: Indices) -> Array:
        """The weights at `places`, as a dense array of that shape."""
        start = sum(map(len, self.packing))
        self.packing.append(places.ravel())
        return self.argument("weights", FLOAT, 0).after(start).viewed(FLOAT, *places.shape)

    def tape(self, steps: int, width: int) -> Array:
        """(steps, width) activations. Scoring keeps no past, so there all steps share one row."""
        if self.training:
            return self.allocate(self.lanes, steps, width)
        return every_step(self.allocate(self.lanes, width), steps)


def every_step(row: Array, steps: int) -> Array:
    """A (width,) array as (steps, width)."""
    return replace(row, shape=(steps, *row.shape), strides=(0, *row.strides))


def merged_places(architecture: Architecture) -> Indices:
    """(size,) positions in which an LSTM's two biases coincide: only their sum matters."""
    places = np.arange(architecture.size)
    parts = architecture.views(places)
    for name, part in parts.items():
        part[:] = parts[name.replace("bias_hh", "bias_ih")]
    return places
