"""Each window's gradient of one matrix, as a single product over time.

With one window in each lane this costs no more than the summed gradient of ordinary training. It
is made a panel of rows at a time, and a panel is handed on while it is still in the near caches.
"""

from collections.abc import Callable, Iterator
from math import ceil

import numpy as np

from cellward.arrays import Indices
from cellward.detector.engine.fused.layout import ABSENT, Layout
from cellward.detector.engine.fused.products import accumulate
from cellward.detector.engine.fused.stages import CACHED_BYTES, Factors
from cellward.detector.engine.jit.memory import Array, bytes_of
from cellward.detector.engine.jit.values import Index

PANEL_BYTES = 20 * 1024
"""How much of a panel's slopes is used at once. It should stay in the first-level cache."""


class Gradient:
    """A panel is `height` rows, cut into tiles of `width` columns that fill the registers. Time is
    cut into spans. Slopes and sources are first copied into the order in which tiles read them.
    """

    def __init__(self, layout: Layout, factors: Factors) -> None:
        self.layout, self.factors = layout, factors
        self.steps, (self.rows, self.columns) = len(factors.slopes), factors.places.shape
        height, width = (8, 3) if layout.vectors.registers >= 32 else (6, 2)
        self.panels, self.tiles = ceil(self.rows / height), ceil(self.columns / width)
        self.height, self.width = ceil(self.rows / self.panels), ceil(self.columns / self.tiles)
        self.spans = ceil(self.steps * self.height * bytes_of(layout.register) / PANEL_BYTES)
        self.span = ceil(self.steps / self.spans)
        self.entries = self.tiles * self.height * self.width
        self.entries += -self.entries % layout.batch
        self.sums = layout.allocate(layout.register, self.entries)
        self.slopes = layout.allocate(layout.register, self.span, self.height)
        self.source_items = self.spans * self.tiles * self.span * self.width
        """The size of the packed sources. Their memory is shared with the other matrices."""

    def places(self) -> Indices:
        """(panels * entries,): the weight that each entry belongs to, if any."""
        padded = np.full((self.rows, self.tiles * self.width), ABSENT)
        padded[:, : self.columns] = self.factors.places
        places = np.full((self.panels, self.entries), ABSENT)
        for panel in range(self.panels):
            rows = padded[min(panel * self.height, self.rows - self.height) :][: self.height]
            order = rows.reshape(self.height, self.tiles, self.width).transpose(1, 0, 2)
            places[panel, : order.size] = order.ravel()
            rows[:] = ABSENT  # The last panel may overlap this one.
        return places.ravel()

    def compute(
        self, half: Index, scratch: Array, prefetch: Callable[[Index, int], None]
    ) -> Iterator[Index]:
        """For one register of windows, fill `sums` with each panel and yield its first entry.

        Meanwhile `prefetch(first, count)` is told of the panel's entries, a few at a time.
        """
        share = ceil(self.entries / (self.spans * self.tiles))
        layout = self.layout
        sources = scratch.viewed(layout.register, self.spans, self.tiles, self.span, self.width)
        self._pack_sources(half, sources)
        for panel in layout.loop(self.panels):
            first = layout.index(panel * self.height).at_most(self.rows - self.height)
            slopes = self.factors.slopes.half(half).swapped().after(first).swapped()
            for span in layout.loop(self.spans):
                self._pack_slopes(slopes, span * self.span)
                for tile in layout.loop(self.tiles):
                    self._prefetch(slopes, span, tile)
                    prefetch(panel * self.entries + (span * self.tiles + tile) * share, share)
                    self._add_tile(tile, sources.at(span, tile), span)
            yield panel * self.entries

    def _pack_sources(self, half: Index, packed: Array) -> None:
        """Steps beyond the last, which fill up the last span, are zero here and in the slopes."""
        layout, width = self.layout, self.width
        for span in layout.loop(self.spans):
            for offset in layout.loop(self.span):
                step = layout.index(span * self.span + offset)
                real, row = step < self.steps, packed.at(span).swapped().at(offset)
                start = 0
                for source in self.factors.sources:
                    values = source.half(half).at(step.at_most(self.steps - 1))
                    # The items that fill whole tiles go in a loop, those around them one by one.
                    head = min(-start % width, len(values))
                    whole = (len(values) - head) // width
                    for tile in layout.loop(whole):
                        some, out = values.after(tile * width + head), row.after(tile)
                        for column in range(width):
                            out[ceil(start / width), column] = some[column].where(real, 0)
                    for item in (*range(head), *range(head + whole * width, len(values))):
                        row[divmod(start + item, width)] = values[item].where(real, 0)
                    start += len(values)
                for column in range(start, self.tiles * width):
                    row[divmod(column, width)] = float(column < self.columns)

    def _pack_slopes(self, slopes: Array, start: Index) -> None:
        layout = self.layout
        count = layout.index(self.steps - start).at_most(self.span)
        for step in layout.loop(count):
            values, out = slopes.at(start + step), self.slopes.at(step)
            for row in range(self.height):
                out[row] = values[row]
        if self.steps % self.span:
            for step in layout.loop(self.span - count):
                layout.fill(self.slopes.at(count + step), 0)

    def _prefetch(self, slopes: Array, span: Index, tile: Index) -> None:
        """This tile's share of the same span of the next panel."""
        if self.steps * slopes.strides[0] < CACHED_BYTES:
            return
        share = ceil(self.span / self.tiles)
        for step in self.layout.loop(share):
            following = slopes.at(span * self.span + tile * share + step).after(self.height)
            for row in range(self.height):
                following.after(row).prefetch(1)

    def _add_tile(self, tile: Index, sources: Array, span: Index) -> None:
        layout = self.layout
        out = self.sums.viewed(layout.register, self.tiles, self.height, self.width).at(tile)
        cells = [(row, column) for row in range(self.height) for column in range(self.width)]
        sums = [
            [layout.variable(layout.register) for _ in range(self.width)]
            for _ in range(self.height)
        ]
        if self.spans > 1:
            with layout.when(layout.index(span) > 0):
                for row, column in cells:
                    sums[row][column].value = out[row, column]
        accumulate(layout, sums, self.slopes, sources)
        for row, column in cells:
            out[row, column] = sums[row][column].value
