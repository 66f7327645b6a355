"""The two kernels of an architecture: one scores, one sums clipped gradients."""

from functools import lru_cache

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.engine.fused.clipping import Clipping
from cellward.detector.engine.fused.layout import Layout, merged_places
from cellward.detector.engine.fused.model import Model
from cellward.detector.engine.jit.machine import Kernel, Vectors
from cellward.detector.engine.jit.values import FLOAT, INT


class Compiled:
    """A kernel and its plan. Arrays with an item for each window must fill whole micro-batches."""

    def __init__(self, layout: Layout, entries: Indices | None = None) -> None:
        self.kernel = Kernel(layout.finish())
        self.batch, self.workspace_bytes = layout.batch, layout.workspace_bytes
        self.merged = merged_places(layout.architecture)
        self._architecture, self._derivations = layout.architecture, layout.derivations
        self._packing = np.concatenate(layout.packing)
        self.entries = np.empty(0, np.int64) if entries is None else entries
        """The weight that each entry of a gradient belongs to, or `ABSENT`."""

    def pack(self, weights: Floats) -> Floats:
        weights = weights.astype(np.float32, copy=False)
        derived = (
            derive(self._architecture.views(weights)).ravel() for derive in self._derivations
        )
        numbers = np.concatenate([np.bincount(self.merged, weights, len(weights)), *derived, [0]])
        return numbers.astype(np.float32)[self._packing]

    def padded(self, ends: Indices) -> Indices:
        """The first window is repeated in the spare lanes."""
        padded = np.full(len(ends) + -len(ends) % self.batch, ends[0], np.int64)
        padded[: len(ends)] = ends
        return padded


@lru_cache(maxsize=16)
def scoring_kernel(architecture: Architecture, vectors: Vectors) -> Compiled:
    layout = Layout(architecture, vectors, "rows", "ends", "scores", training=False)
    model = Model(layout)
    for first in layout.loop(layout.count, layout.batch):
        model.load(first)
        model.forward()
        scores = layout.argument("scores", FLOAT, 0).after(first)
        scores.viewed(layout.lanes, 1)[0] = model.head.scores[0]
    return Compiled(layout)


@lru_cache(maxsize=16)
def training_kernel(architecture: Architecture, vectors: Vectors) -> Compiled:
    arrays = "rows", "ends", "keys", "sizes", "norms", "clip", "metric", "unfinished", "total"
    layout = Layout(architecture, vectors, *arrays, training=True)
    model = Model(layout)
    clipping = Clipping(layout, [matrix for stage in model.stages for matrix in stage.factors])
    for first in layout.loop(layout.count, layout.batch):
        model.load(first)
        model.keys[0] = layout.argument("keys", INT, 0).after(first).viewed(model.keys.kind, 1)[0]
        model.forward()
        model.backward()
        clipping.add(first)
    clipping.finish()
    return Compiled(layout, clipping.places)
