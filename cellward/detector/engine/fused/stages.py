"""The layers of the model, each with its step forward and its step back.

A stage's `outputs` are (steps, width). `backward` takes the (width,) slopes of the loss with
respect to one step's outputs, and returns those with respect to its inputs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cellward.arrays import Indices
from cellward.detector.engine.fused.functions import sigmoid, tanh, tanh_slope
from cellward.detector.engine.fused.layout import Layout, every_step
from cellward.detector.engine.fused.products import Matrix
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import Index

CACHED_BYTES = 2**18
"""A longer tape will have left the near caches, so the next step of it is prefetched."""


class Factors(NamedTuple):
    """The gradient of the weights at `places` is Σ over steps of slopes ⊗ (sources, 1)."""

    slopes: Array
    """(steps, rows)"""
    sources: Sequence[Array]
    """Each (steps, width)."""
    places: Indices
    """(rows, columns). The last column is the bias, if the sources leave it over."""


class Stage:
    outputs: Array
    factors: Sequence[Factors] = ()

    def reset(self) -> None:
        """Prepare for a new micro-batch."""

    def forward(self, step: Index) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """After the last step forward."""

    def backward(self, step: Index, slopes: Array) -> Array:
        raise NotImplementedError


class Affine(Stage):
    """weights @ sources + bias. The slopes replace the outputs, which saves a pass over memory."""

    def __init__(
        self,
        layout: Layout,
        weights: Indices,
        bias: Indices | Array,
        sources: Sequence[Array],
        outputs: Array,
        skipped: int = 0,
    ) -> None:
        """A `bias` that is an array differs by window. The first `skipped` inputs get no slope."""
        self.sources, self.outputs = sources, outputs
        self.matrix = Matrix(layout, weights)
        self.bias = bias if isinstance(bias, Array) else layout.pack(bias)
        if layout.training:
            self.transposed = Matrix(layout, weights.T[skipped:])
            self.input_slopes = layout.allocate(layout.lanes, self.transposed.rows)
            places = weights if isinstance(bias, Array) else np.column_stack([weights, bias])
            self.factors = [Factors(outputs, sources, places)]

    def forward(self, step: Index) -> None:
        sources = [source.at(step) for source in self.sources]
        self.matrix.multiply(sources, self.outputs.at(step), self.bias, self._record(step + 1))

    def backward(self, step: Index, slopes: Array) -> Array:
        """`slopes` must be this step's row of the outputs."""
        self.transposed.multiply([slopes], self.input_slopes, ahead=self._record(step - 1))
        return self.input_slopes

    def _record(self, step: Index) -> Array | None:
        """A whole step of the tape that the outputs are the start of."""
        record, item = self.outputs.strides
        if len(self.outputs) * record < CACHED_BYTES:
            return None
        return self.outputs.at(step).columns(0, record // item)


class Projection(Affine):
    """An LSTM's gates from its last inputs, which are the same at every step: computed once."""

    def __init__(self, layout: Layout, name: str, constant: Array) -> None:
        weights, bias = layout.places[f"{name}.weight_ih"], layout.places[f"{name}.bias_ih"]
        weights = weights[:, -constant.shape[1] :]
        super().__init__(layout, weights, bias, [constant], layout.tape(1, len(bias)))


class Lstm(Stage):
    """Its step back returns the slopes of its projection if it has one, else of its inputs."""

    def __init__(
        self, layout: Layout, name: str, inputs: Sequence[Array], projection: Projection | None
    ) -> None:
        self.layout, self.steps = layout, layout.architecture.window
        steps, recurrent = self.steps, layout.places[f"{name}.weight_hh"]
        self.width = width = len(recurrent) // 4
        # A step's record holds its gates, and the cells and states that it starts from.
        tape = layout.tape(steps + 1, 6 * width)
        self.cells, self.states = tape.columns(4 * width, width), tape.columns(5 * width, width)
        self.outputs = self.states.after(1).first(steps)
        gates, earlier = tape.columns(0, 4 * width).first(steps), self.states.first(steps)
        varying = sum(source.shape[1] for source in inputs)
        weights = np.hstack([layout.places[f"{name}.weight_ih"][:, :varying], recurrent])
        self.projected = projection.outputs.at(0) if projection else None
        bias = layout.places[f"{name}.bias_ih"] if self.projected is None else self.projected
        reads_data = projection is not None or name == layout.architecture.layers[0].name
        self.gates = Affine(layout, weights, bias, [*inputs, earlier], gates, varying * reads_data)
        self.factors = self.gates.factors
        if layout.training:
            self.cell_slopes = layout.allocate(layout.lanes, width)
            self.state_slopes = self.gates.input_slopes.columns(
                len(self.gates.input_slopes) - width, width
            )

    def reset(self) -> None:
        slopes = [self.cell_slopes, self.state_slopes] if self.layout.training else []
        for array in (self.cells.at(0), self.states.at(0), *slopes):
            self.layout.fill(array, 0)

    def forward(self, step: Index) -> None:
        self.gates.forward(step)
        before, cells, states = self.cells.at(step), self.cells.at(step + 1), self.outputs.at(step)
        admit, forget, offer, emit = self._gates(step)
        training = self.layout.training
        # Two loops, because the processor overlaps short chains of operations better.
        for unit in self.layout.loop(self.width):
            admitted, kept, offered = sigmoid(admit[unit]), sigmoid(forget[unit]), tanh(offer[unit])
            share = kept.value()
            cells[unit] = share.times_plus(before[unit], admitted.times(offered))
            if training:
                admit[unit], forget[unit], offer[unit] = admitted.value(), share, offered.value()
        for unit in self.layout.loop(self.width):
            emitted = sigmoid(emit[unit])
            states[unit] = emitted.times(tanh(cells[unit]))
            if training:
                emit[unit] = emitted.value()

    def backward(self, step: Index, slopes: Array) -> Array:
        layout, before, cells = self.layout, self.cells.at(step), self.cells.at(step + 1)
        admit, forget, offer, emit = self._gates(step)
        for unit in layout.loop(self.width):
            squashed, emitted = tanh(cells[unit]).value(), emit[unit]
            passed = (slopes[unit] + self.state_slopes[unit]) * emitted
            emit[unit] = passed * squashed * (1 - emitted)
            cell = passed.times_plus(tanh_slope(squashed), self.cell_slopes[unit])
            admitted, kept, offered = admit[unit], forget[unit], offer[unit]
            self.cell_slopes[unit] = carried = cell * kept
            forget[unit] = carried * before[unit] * (1 - kept)
            entered = cell * admitted
            admit[unit] = entered * offered * (1 - admitted)
            offer[unit] = entered * tanh_slope(offered)
        gates = self.gates.outputs.at(step)
        input_slopes = self.gates.backward(step, gates)
        if self.projected is None:
            return input_slopes
        # The projection's slopes are summed over the steps, and replace its outputs.
        begun = layout.index(step) < self.steps - 1
        for gate in layout.loop(len(gates)):
            self.projected[gate] = self.projected[gate].where(begun, 0) + gates[gate]
        return self.projected

    def _gates(self, step: Index) -> Iterator[Array]:
        gates = self.gates.outputs.at(step)
        return (gates.columns(gate * self.width, self.width) for gate in range(4))


class LastStep(Stage):
    """Passes on only the final step of its inputs."""

    def __init__(self, layout: Layout, inputs: Array) -> None:
        self.layout, self.last = layout, len(inputs) - 1
        self.outputs = every_step(inputs.at(self.last), 1)
        self.slopes = layout.allocate(layout.lanes, inputs.shape[1])

    def forward(self, step: Index) -> None:
        pass

    def backward(self, step: Index, slopes: Array) -> Array:
        final = self.layout.index(step) > self.last - 1
        for unit in self.layout.loop(len(self.slopes)):
            self.slopes[unit] = slopes[unit].where(final, 0)
        return self.slopes
