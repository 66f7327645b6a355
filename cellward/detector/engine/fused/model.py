"""An architecture as a chain of stages, run over one micro-batch of windows."""

from cellward.detector.engine.fused.head import Head
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.stages import (
    Dropout,
    LastStep,
    LayerNorm,
    Lstm,
    Projection,
    Stage,
)
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import FLOAT, INDEX, INT, Index, transposed, vector


class Model:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        architecture, steps = layout.architecture, layout.architecture.window
        self.windows = layout.allocate(layout.lanes, steps, architecture.features)
        self.keys = layout.allocate(vector(INT, layout.batch), 1)
        self.phases: list[tuple[int, list[Stage]]] = [(steps, [])]
        """Stages that take their steps together, and how many they take."""
        values, summarised = self.windows, False
        for number, layer in enumerate(architecture.layers):
            inputs: Array | Projection = values
            if summarised:
                inputs = Projection(layout, layer.name, values)
                self._add(inputs)
                self.phases.append((steps, []))
            values = self._add(Lstm(layout, layer.name, inputs, steps, first=number == 0))
            if summarised := layer.summarises:
                values = self._add(LastStep(layout, values))
                self.phases.append((1, []))
            if architecture.layer_norm:
                values = self._add(LayerNorm(layout, layer.name, values))
            if architecture.dropout and layout.training:
                values = self._add(Dropout(layout, number, values, self.keys))
        self.head = Head(layout, values, self.windows)
        self._add(self.head)

    @property
    def stages(self) -> list[Stage]:
        return [stage for _, stages in self.phases for stage in stages]

    def load(self, first: Index) -> None:
        """Turn the windows that end at `ends[first:first + batch]` into lanes."""
        layout, lanes = self.layout, self.layout.vectors.lanes
        steps, features = self.windows.shape
        rows = layout.argument("rows", FLOAT, 0, features).after(1 - steps)
        ends = layout.argument("ends", INDEX, 0).after(first)
        count = steps * features
        if count < lanes:
            for window in layout.loop(layout.batch):
                source = rows.after(ends[window]).viewed(FLOAT, count)
                for item in range(count):
                    self.windows.viewed(FLOAT, count, layout.batch)[item, window] = source[item]
            return
        for half in layout.loop(2):
            some, out = ends.after(half * lanes), self.windows.viewed(layout.lanes, count)
            for block in layout.loop(count, lanes):
                start = layout.index(block).at_most(count - lanes)
                sources = (rows.after(some[lane]).viewed(FLOAT, count) for lane in range(lanes))
                square = [source.after(start).viewed(layout.register, 1)[0] for source in sources]
                items = out.half(half).after(start)
                for item, column in enumerate(transposed(square)):
                    items[item] = column

    def forward(self) -> None:
        for stage in self.stages:
            stage.reset()
        for steps, stages in self.phases:
            for step in self.layout.loop(steps):
                for stage in stages:
                    stage.forward(step)

    def backward(self) -> None:
        slopes = self.head.scores
        for steps, stages in reversed(self.phases):
            for done in self.layout.loop(steps):
                for stage in reversed(stages):
                    slopes = stage.backward(steps - 1 - done, slopes)

    def _add(self, stage: Stage) -> Array:
        self.phases[-1][1].append(stage)
        return stage.outputs
