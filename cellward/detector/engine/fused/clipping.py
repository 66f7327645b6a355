"""From the gradients of windows to the sum of the units' clipped gradients.

A unit's gradient is summed in float32 and stored. Its norm is then taken from those very numbers,
and they are scaled and added, all in float64. So the clip bounds what is really added.
"""

from collections.abc import Sequence

import numpy as np

from cellward.detector.engine.fused.gradients import Gradient
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.stages import Factors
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

    def add(self, first: Index) -> None:
        """Add the micro-batch whose backward pass has just run. It starts at window `first`."""
        layout, lanes = self.layout, self.layout.vectors.lanes
        for half in layout.loop(2):
            start = layout.index(first + half * lanes)
            with layout.when(start < layout.count):
                sizes = layout.argument("sizes", INDEX, 0).after(start)
                layout.fill(self.squares, 0)
                entry = 0
                for gradient in self.gradients:
                    for panel in gradient.compute(half, self.scratch):
                        self._fold(gradient.sums, entry + panel * gradient.entries, sizes)
                    entry += gradient.panels * gradient.entries
                self._add_finished(self._clip(sizes, start))

    def _fold(self, sums: Array, first: Index, sizes: Array) -> None:
        """Add up one panel's lanes by unit."""
        layout, lanes = self.layout, self.layout.vectors.lanes
        for block in layout.loop(len(sums), lanes):
            entry, square = first + block, sums.after(block)
            unfinished = layout.argument("unfinished", FLOAT, 0).after(entry)
            unfinished = unfinished.viewed(layout.register, 1)
            metric = layout.argument("metric", DOUBLE, 0).after(entry).viewed(self.doubles, 1)[0]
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

    def _clip(self, sizes: Array, start: Index) -> Index:
        """Find the norm and the factor of every finished unit, and return how many there are."""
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
        return slot.value

    def _add_finished(self, count: Index) -> None:
        layout, doubles = self.layout, vector(DOUBLE, self.layout.batch)
        blocks = len(self.places) // layout.batch
        total = layout.argument("total", doubles, blocks)
        with layout.when(layout.index(count) > 0):
            for block in layout.loop(blocks):
                running = Variable(total[block])
                for slot in layout.loop(count):
                    # Skipped rather than multiplied by zero, which would keep a NaN.
                    with layout.when(self.factors[slot] > 0):
                        unit = self.finished.at(slot).viewed(layout.lanes, blocks)[block]
                        running.value = unit.to(DOUBLE).times_plus(
                            self.factors[slot], running.value
                        )
                total[block] = running.value
