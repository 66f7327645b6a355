"""An architecture as a chain of stages, run over one micro-batch of windows."""

from cellward.detector.engine.fused.head import Head
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.likelihood import Code, LikelihoodHead, Whitening
from cellward.detector.engine.fused.regularisers import Dropout, LayerNorm
from cellward.detector.engine.fused.stages import LastStep, Lstm, Projection, Stage
from cellward.detector.engine.fused.volume import HardenedHead
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import FLOAT, INDEX, INT, Index, transposed, vector


class Model:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        architecture, steps = layout.architecture, layout.architecture.window
        self.windows = layout.allocate(layout.lanes, steps, architecture.features)
        self.keys = layout.allocate(vector(INT, layout.batch), 1)
        self.phases: list[tuple[int, list[Stage]]] = []
        """Stages that take their steps together, and how many they take."""
        self.head = self._default() if architecture.loss == "likelihood" else self._autoencoder()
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
        self.head.finish()

    def backward(self) -> None:
        slopes = self.head.scores
        for steps, stages in reversed(self.phases):
            for done in self.layout.loop(steps):
                for stage in reversed(stages):
                    slopes = stage.backward(steps - 1 - done, slopes)

    def _autoencoder(self) -> Head:
        layout, architecture = self.layout, self.layout.architecture
        values, projection = self.windows, None
        self.phases.append((architecture.window, []))
        for number, layer in enumerate(architecture.layers):
            values = self._add(Lstm(layout, layer.name, [] if projection else [values], projection))
            projection = None
            if layer.summarises:
                values = self._add(LastStep(layout, values))
                self.phases.append((1, []))
            if architecture.layer_norm:
                values = self._add(LayerNorm(layout, layer.name, values))
            if architecture.dropout and layout.training:
                values = self._add(Dropout(layout, number, values, self.keys))
            if layer.summarises:
                projection = Projection(layout, "decoder.0", values)
                self._add(projection)
                self.phases.append((architecture.window, []))
        return Head(layout, values, self.windows)

    def _default(self) -> LikelihoodHead:
        layout, steps = self.layout, len(self.windows)
        whitening = Whitening(layout, self.windows)
        encoder = Lstm(layout, "encoder.0", [whitening.outputs.first(steps)], None)
        summary = LastStep(layout, encoder.outputs)
        code = Code(layout, summary.outputs)
        projection = Projection(layout, "decoder.0", code.code)
        after = whitening.outputs.reversed().first(steps)
        decoder = Lstm(layout, "decoder.0", [after], projection)
        self.phases += [(1, [whitening]), (steps, [encoder, summary])]
        self.phases += [(1, [code, projection]), (steps, [decoder])]
        hardened = layout.architecture.hardened and not layout.training
        return (HardenedHead if hardened else LikelihoodHead)(layout, decoder.outputs, whitening)

    def _add(self, stage: Stage) -> Array:
        self.phases[-1][1].append(stage)
        return stage.outputs
