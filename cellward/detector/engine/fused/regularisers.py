"""The optional stages that follow an LSTM."""

import numpy as np

from cellward.detector.architecture import NORM_EPSILON
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.stages import Factors, Stage
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import INT, Index


class LayerNorm(Stage):
    def __init__(self, layout: Layout, name: str, inputs: Array) -> None:
        self.layout, self.inputs = layout, inputs
        steps, self.width = inputs.shape
        places = np.stack([layout.places[f"{name}.norm_{part}"] for part in ("weight", "bias")])
        self.weights = layout.pack(places)
        self.outputs, self.moments = layout.tape(steps, self.width), layout.tape(steps, 2)
        self.slopes = layout.allocate(layout.lanes, self.width)
        self.gradient = layout.allocate(layout.lanes, 2, self.width)
        summed = self.gradient.viewed(layout.lanes, 1, 2 * self.width)
        self.factors = [Factors(summed, [], places.reshape(-1, 1))]

    def reset(self) -> None:
        if self.layout.training:
            self.layout.fill(self.factors[0].slopes.at(0), 0)

    def forward(self, step: Index) -> None:
        layout, inputs = self.layout, self.inputs.at(step)
        total, squares = layout.variable(layout.lanes), layout.variable(layout.lanes)
        for unit in layout.loop(self.width):
            total.value += inputs[unit]
        self.moments[step, 0] = mean = total.value / self.width
        for unit in layout.loop(self.width):
            centred = inputs[unit] - mean
            squares.value = centred.times_plus(centred, squares.value)
        self.moments[step, 1] = gain = 1 / (squares.value / self.width + NORM_EPSILON).sqrt()
        for unit in layout.loop(self.width):
            normal = (inputs[unit] - mean) * gain
            self.outputs[step, unit] = normal.times_plus(
                self.weights[0, unit], self.weights[1, unit]
            )

    def backward(self, step: Index, slopes: Array) -> Array:
        layout, inputs = self.layout, self.inputs.at(step)
        mean, gain = self.moments[step, 0], self.moments[step, 1]
        level, aligned = layout.variable(layout.lanes), layout.variable(layout.lanes)
        for unit in layout.loop(self.width):
            normal, slope = (inputs[unit] - mean) * gain, slopes[unit]
            self.gradient[0, unit] = slope.times_plus(normal, self.gradient[0, unit])
            self.gradient[1, unit] += slope
            self.slopes[unit] = weighted = slope * self.weights[0, unit]
            level.value += weighted
            aligned.value = weighted.times_plus(normal, aligned.value)
        shift, tilt = level.value / self.width, aligned.value / self.width * gain
        for unit in layout.loop(self.width):
            self.slopes[unit] = (self.slopes[unit] - shift - (inputs[unit] - mean) * tilt) * gain
        return self.slopes


class Dropout(Stage):
    """A mask is a hash of a window's random key and a counter, so none needs storing."""

    def __init__(self, layout: Layout, layer: int, inputs: Array, keys: Array) -> None:
        self.layout, self.layer, self.inputs, self.keys = layout, layer, inputs, keys
        self.outputs = layout.tape(*inputs.shape)
        self.slopes = layout.allocate(layout.lanes, inputs.shape[1])

    def forward(self, step: Index) -> None:
        self._mask(step, self.inputs.at(step), self.outputs.at(step))

    def backward(self, step: Index, slopes: Array) -> Array:
        self._mask(step, slopes, self.slopes)
        return self.slopes

    def _mask(self, step: Index, values: Array, out: Array) -> None:
        layout, rate, keys = self.layout, self.layout.architecture.dropout, self.keys[0]
        for unit in layout.loop(len(out)):
            counter = layout.index((step * len(out) + unit) * 16 + self.layer).to(INT)
            bits = keys + counter * 0x3779B9B1
            bits = (bits ^ (bits >> 16)) * 0x7FEB352D
            bits = (bits ^ (bits >> 15)) * 0x046CA68B
            kept = (bits >> 8) > round(rate * 2**24) - 1
            out[unit] = (values[unit] * (1 / (1 - rate))).where(kept, 0)
