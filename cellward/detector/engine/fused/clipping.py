"""From the gradients of windows to the sum of the units' clipped gradients.

A unit's gradient is summed in float32 and stored. Its norm is then taken from those very numbers,
and they are scaled and added, all in float64. So the clip bounds what is really added.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cellward.detector.engine.fused.gradients import Gradient
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.stages import CACHED_BYTES, Factors
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.program import Variable
from cellward.detector.engine.jit.values import DOUBLE, FLOAT, INDEX, Index, transposed, vector


class Clipping:
    """Works on one register of windows at a time. A unit may run on over any number of them.

    Arguments of the kernel, where an entry is a position in `places`:
      sizes      (windows,) the size of the unit that a window is the last of, else 0
      norms      (windows,) receives that unit's norm
      clip       (1,)
      metric     (entries,) the weight of each entry's square in the squared norm
      unfinished (entries,) the sum so far of the unit that is still open
      total      (entries,) receives the sum
    """

    def __init__(self, layout: Layout, factors: Sequence[Factors]) -> None:
        self.layout, lanes = layout, layout.vectors.lanes
        self.gradients = [Gradient(layout, matrix) for matrix in factors]
        self.places = np.concatenate([gradient.places() for gradient in self.gradients])
        scratch = max(gradient.source_items for gradient in self.gradients)
        self.scratch = layout.allocate(layout.register, scratch)
        self.doubles = vector(DOUBLE, lanes)
        # An odd number of cache lines in a row keeps the rows from sharing cache sets.
        self.finished = layout.allocate(FLOAT, lanes, (len(self.places) // 16 + 1 | 1) * 16)
        """The gradients of the units that end in this register of windows."""
        self.squares = layout.allocate(self.doubles, lanes)
        self.factors = layout.allocate(DOUBLE, lanes)
        self.waiting = layout.variable(INDEX)
        """How many finished units are not yet in the total."""
        self.metric, self.total = (layout.argument(name, DOUBLE, 0) for name in ("metric", "total"))
        self.unfinished = layout.argument("unfinished", FLOAT, 0)

    def add(self, first: Index) -> None:
        """Take the micro-batch whose backward pass has just run. It starts at window `first`."""
        layout, lanes = self.layout, self.layout.vectors.lanes
        for half in layout.loop(2):
            start = layout.index(first + half * lanes)
            with layout.when(start < layout.count):
                sizes = layout.argument("sizes", INDEX, 0).after(start)
                layout.fill(self.squares, 0)
                base = 0
                for gradient in self.gradients:
                    for entry in gradient.compute(
                        half, self.scratch, partial(self._prefetch, base)
                    ):
                        # Finished units wait until just before their memory is written again,
                        # so that it is fetched once, and while the products run.
                        self._add_waiting(base + entry, gradient.entries)
                        self._fold(gradient.sums, base + entry, sizes)
                    base += gradient.panels * gradient.entries
                self._clip(sizes, start)

    def finish(self) -> None:
        self._add_waiting(0, len(self.places))

    def _prefetch(self, base: int, first: Index, count: int) -> None:
        if len(self.finished) * self.finished.strides[0] < CACHED_BYTES:
            return
        for array in (self.metric, self.total, self.unfinished):
            array.after(base + first).prefetch(count * array.strides[0])
        for slot in self.layout.loop(self.waiting.value):
            self.finished.at(slot).after(base + first).prefetch(count * self.finished.strides[1])

    def _fold(self, sums: Array, first: Index, sizes: Array) -> None:
        """Add up one panel's lanes by unit."""
        layout, lanes = self.layout, self.layout.vectors.lanes
        for block in layout.loop(len(sums), lanes):
            entry, square = first + block, sums.after(block)
            unfinished = self.unfinished.after(entry).viewed(layout.register, 1)
            metric = self.metric.after(entry).viewed(self.doubles, 1)[0]
            finished = self.finished.swapped().after(entry).swapped()
            running, slot = Variable(unfinished[0]), layout.variable(INDEX)
            for lane, window in enumerate(transposed([square[item] for item in range(lanes)])):
                running.value += window
                with layout.when(sizes[lane] > 0):
                    finished.at(slot.value).viewed(layout.register, 1)[0] = running.value
                    exact = running.value.to(DOUBLE)
                    self.squares[lane] = (exact * metric).times_plus(exact, self.squares[lane])
                    running.value, slot.value = window.like(0), slot.value + 1
            unfinished[0] = running.value

    def _clip(self, sizes: Array, start: Index) -> None:
        """Find the norm and the factor of every finished unit."""
        layout, lanes = self.layout, self.layout.vectors.lanes
        slot = layout.variable(INDEX)
        for lane in layout.loop(lanes):
            with layout.when(sizes[lane] > 0):
                squares, size = self.squares[lane], sizes[lane].to(DOUBLE)
                total = sum((squares.lane(part) for part in range(1, lanes)), squares.lane(0))
                norm = total.sqrt() / size
                layout.argument("norms", FLOAT, 0)[start + lane] = norm.to(FLOAT)
                factor = (layout.argument("clip", DOUBLE, 1)[0] / norm).at_most(1) / size
                self.factors[slot.value] = factor.where(norm < np.inf, 0)
                slot.value += 1
        self.waiting.value = slot.value

    def _add_waiting(self, first: Index, count: int) -> None:
        layout, doubles = self.layout, vector(DOUBLE, self.layout.batch)
        with layout.when(self.waiting.value > 0):
            for block in layout.loop(count, layout.batch):
                total = self.total.after(first + block).viewed(doubles, 1)
                running = Variable(total[0])
                for slot in layout.loop(self.waiting.value):
                    factor = self.factors[slot]
                    # Skipped rather than multiplied by zero, which would keep a NaN.
                    with layout.when(factor > 0):
                        unit = self.finished.at(slot).after(first + block).viewed(layout.lanes, 1)
                        running.value = unit[0].to(DOUBLE).times_plus(factor, running.value)
                total[0] = running.value
