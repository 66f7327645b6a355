"""Matrix products whose sums stay in registers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

from cellward.arrays import Indices
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.program import Program, Variable
from cellward.detector.engine.jit.values import Index

UNROLL = 4


def accumulate(
    program: Program,
    sums: Sequence[Sequence[Variable]],
    left: Array,
    right: Array,
    ahead: Array | None = None,
) -> None:
    """sums[r][c] += Σ left[k, r] · right[k, c]. Row k of `ahead` is prefetched meanwhile."""

    def add(start: Index, count: int) -> None:
        lefts, rights = left.after(start), right.after(start)
        if ahead is not None:
            ahead.after(start).prefetch(count * ahead.strides[0])
        for k in range(count):
            columns = [rights[k, column] for column in range(len(sums[0]))]
            for row, totals in enumerate(sums):
                factor = columns[0].like(lefts[k, row])
                for total, column in zip(totals, columns, strict=True):
                    total.value = column.times_plus(factor, total.value)

    rest = len(right) % UNROLL
    for start in program.loop(len(right) - rest, UNROLL):
        add(start, UNROLL)
    add(len(right) - rest, rest)


class Matrix:
    """Weights that multiply one vector of activations for every window of the micro-batch."""

    def __init__(self, layout: Layout, places: Indices) -> None:
        """`places` is (rows, columns). Each tile of rows is packed in the order it is read."""
        self.layout, (self.rows, self.columns) = layout, places.shape
        # A row's sums take two registers. A quarter of the registers is left for the operands.
        self.tiles = ceil(self.rows / (layout.vectors.registers * 3 // 8))
        low, taller = divmod(self.rows, self.tiles)
        split = taller * (low + 1)
        self.bands = [
            layout.pack(band.reshape(-1, height, self.columns).transpose(0, 2, 1))
            for band, height in ((places[:split], low + 1), (places[split:], low))
        ]

    def multiply(
        self,
        sources: Sequence[Array],
        out: Array,
        start: Array | None = None,
        ahead: Array | None = None,
    ) -> None:
        """out = start + weights @ the sources end to end. All of `ahead` is prefetched meanwhile.

        `out` and `start` are (rows,); `start` may hold scalars.
        """
        layout = self.layout
        if ahead is not None:  # Each tile fetches a few bytes of it for each column.
            share = ceil(len(ahead) * ahead.strides[0] / (self.tiles * self.columns))
            ahead = replace(ahead, shape=(0, 0), strides=(share * self.columns, share))
        for number, first, weights in self._tiles():
            rows = range(weights.shape[1])
            begin = None if start is None else start.after(first)
            sums = [layout.variable(out.kind, 0 if begin is None else begin[row]) for row in rows]
            done = 0
            for source in sources:
                accumulate(
                    layout,
                    [[total] for total in sums],
                    weights.after(done),
                    source.viewed(source.kind, len(source), 1),
                    None if ahead is None else ahead.at(number).after(done),
                )
                done += len(source)
            results = out.after(first)
            for row in rows:
                results[row] = sums[row].value

    def _tiles(self) -> Iterator[tuple[Index, Index, Array]]:
        """Each tile's number, its first row, and its (columns, height) weights."""
        tiles = rows = 0
        for band in self.bands:
            count, _, height = band.shape
            for tile in self.layout.loop(count):
                yield tile + tiles, tile * height + rows, band.at(tile)
            tiles, rows = tiles + count, rows + count * height
