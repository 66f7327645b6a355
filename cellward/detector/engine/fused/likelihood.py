"""The stages that only the default model has. `detector.likelihood_network` is their definition."""

from collections.abc import Callable

import numpy as np

from cellward.detector import likelihood as model
from cellward.detector.engine.fused.functions import log, sigmoid, softplus, tanh, tanh_slope
from cellward.detector.engine.fused.layout import ABSENT, Layout
from cellward.detector.engine.fused.products import Matrix
from cellward.detector.engine.fused.stages import Affine, Factors, Stage
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import Index, Value

TOGETHER = 4
"""Samples that are whitened side by side, since each one's sums must wait for one another."""


class Whitening(Stage):
    """Takes the whole window in one step. Its outputs have a further step of zeros at the end."""

    def __init__(self, layout: Layout, windows: Array) -> None:
        self.layout, self.windows = layout, windows
        self.steps, self.features = steps, features = windows.shape
        places = layout.places["whitening"]
        self.weights = layout.pack(places)
        self.white = layout.allocate(layout.lanes, steps, features)
        self.outputs = layout.allocate(layout.lanes, steps + 1, features + 1)
        self.filled = layout.allocate(layout.lanes, features, min(TOGETHER, steps))
        """The features so far, with expected values in place of zeros."""
        if layout.training:
            self.shares = layout.allocate(layout.lanes, steps, features)
            self.diagonal = layout.allocate(layout.lanes, 1, features)
            below = np.where(np.tri(features, k=-1, dtype=bool), places[:, 1:], ABSENT)
            self.factors = [
                Factors(self.shares, [self.white], np.column_stack([below, places[:, 0]])),
                Factors(self.diagonal, [], places.diagonal(1)[:, None]),
            ]

    def forward(self, step: Index) -> None:
        layout, together = self.layout, self.filled.shape[1]
        for start in layout.loop(self.steps, together):
            first = layout.index(start).at_most(self.steps - together)
            windows, white = self.windows.after(first), self.white.after(first)
            outputs = self.outputs.after(first)
            for sample in range(together):
                outputs[sample, self.features] = -1
            for feature in layout.loop(self.features):
                weights = self.weights.at(feature)
                sums = [layout.variable(layout.lanes, weights[0]) for _ in range(together)]
                for earlier in layout.loop(feature):
                    weight, values = weights[earlier + 1], self.filled.at(earlier)
                    for sample, total in enumerate(sums):
                        total.value = values[sample].times_plus(weight, total.value)
                own = weights[feature + 1]
                inverse = -1 / own
                for sample, total in enumerate(sums):
                    given = windows[sample, feature]
                    present = given.nonzero()
                    self.filled[feature, sample] = given.where(present, total.value * inverse)
                    whitened = given.times_plus(own, total.value).where(present, 0)
                    white[sample, feature] = whitened
                    outputs[sample, feature] = (whitened / model.REACH).at_most(1).at_least(-1)
                    busy = outputs[sample, self.features]
                    outputs[sample, self.features] = busy.like(1).where(present, busy)

    def backward(self, step: Index, slopes: Array) -> Array:
        """The relative gradient, which owes nothing to the later stages."""
        layout = self.layout
        for feature in layout.loop(self.features):
            total = layout.variable(layout.lanes)
            for sample in layout.loop(self.steps):
                white, present = (
                    self.white[sample, feature],
                    self.windows[sample, feature].nonzero(),
                )
                self.shares[sample, feature] = white * (1 / self.steps)
                total.value += white.times_plus(white, -1).where(present, 0)
            self.diagonal[0, feature] = total.value / self.steps
        return slopes


def contrasted(layout: Layout, level: Array, views: int) -> Array:
    """(views * features,) a whitened (features,) level in the first `views` of its contrasts."""
    rows = views * len(level)
    places = layout.derive(
        lambda parts: model.contrasts(parts["whitening"])[:views], rows, len(level)
    )
    contrasts = layout.allocate(layout.lanes, rows)
    Matrix(layout, places).multiply([level], contrasts)
    return contrasts


class Code(Affine):
    def __init__(self, layout: Layout, summary: Array) -> None:
        weights = layout.places["code.weight"]
        bias, outputs = np.full(len(weights), ABSENT), layout.tape(1, len(weights))
        super().__init__(layout, weights, bias, [summary], outputs)
        self.code = layout.tape(1, len(weights))

    def forward(self, step: Index) -> None:
        super().forward(step)
        for unit in range(model.CODE):
            self.code[step, unit] = tanh(self.outputs[step, unit]).value()

    def backward(self, step: Index, slopes: Array) -> Array:
        for unit in range(model.CODE):
            self.outputs[step, unit] = slopes[unit] * tanh_slope(self.code[step, unit])
        return super().backward(step, self.outputs.at(step))


class LikelihoodHead(Affine):
    """Its steps run from the last sample to the first. The last output is the odds of "busy"."""

    def __init__(self, layout: Layout, states: Array, whitening: Whitening) -> None:
        self.layout, places = layout, layout.places
        self.steps, self.features = steps, features = whitening.windows.shape
        weights = np.vstack([places["head.weight"], places["busy.weight"]])
        bias = np.append(np.full(features, ABSENT), places["busy.bias"])
        super().__init__(layout, weights, bias, [states], layout.tape(steps, features + 1))
        self.windows, self.white = whitening.windows.reversed(), whitening.white.reversed()
        self.inputs = whitening.outputs.first(steps).reversed()
        self.odds = layout.pack(places["present"])
        self.scores = layout.allocate(layout.lanes, 1)
        self.patterns = layout.allocate(layout.lanes, features, 2)
        """What an absent and a present feature add: to the score, or to the slope of its odds."""
        if layout.training:
            self.odds_slopes = layout.allocate(layout.lanes, 1, features)
            odds = Factors(self.odds_slopes, [], places["present"][:, None])
            self.factors = [*self.factors, odds]

    def reset(self) -> None:
        layout = self.layout
        for feature in layout.loop(self.features):
            odds = layout.constant(layout.lanes, 0).like(self.odds[feature])
            if layout.training:
                chance = sigmoid(odds).value()
                absent, present = chance / self.steps, (chance - 1) / self.steps
                self.odds_slopes[0, feature] = 0
            else:
                absent = softplus(odds) * model.PATTERN
                present = softplus(-odds).times_plus(model.PATTERN, model.PRESENT)
            self.patterns[feature, 0], self.patterns[feature, 1] = absent, present
        self.scores[0] = 0

    def forward(self, step: Index) -> None:
        super().forward(step)
        if self.layout.training:
            return
        layout, guesses = self.layout, self.outputs.at(step)
        patterns, misfits = layout.variable(layout.lanes), layout.variable(layout.lanes)
        for feature in layout.loop(self.features):
            present = self.windows[step, feature].nonzero()
            miss = (guesses[feature] - self.white[step, feature]).where(present, 0)
            misfits.value += log(miss.times_plus(miss / model.FREEDOM, 1))
            patterns.value += self.patterns[feature, 1].where(present, self.patterns[feature, 0])
        total = softplus(-guesses[self.features]).times_plus(model.TIMING, model.BUSY)
        total += misfits.value.times_plus(model.MISFIT * (model.FREEDOM + 1) / 2, patterns.value)
        self.scores[0] += total.where(self.inputs[step, self.features] > 0, 0)

    def finish(self) -> None:
        if not self.layout.training:
            self.scores[0] = self.scores[0] / self.steps + self._level_evidence()

    def _level_evidence(self) -> Value:
        layout, features = self.layout, self.features
        white, inputs = self.white.reversed(), self.inputs.reversed()

        def recent(value_at: Callable[[Index], Value]) -> Value:
            running = layout.variable(layout.lanes)
            for sample in layout.loop(self.steps):
                running.value = running.value.times_plus(model.RECENCY, value_at(sample))
            return running.value * float(model.recency(self.steps)[-1])

        busy = recent(lambda sample: inputs[sample, features].at_least(0))
        levels = layout.allocate(layout.lanes, features)
        for feature in layout.loop(features):
            level = recent(white.swapped().at(feature).__getitem__)
            levels[feature] = level / busy.at_least(model.LEAST_BUSY)
        contrasts, total = contrasted(layout, levels, 2), layout.variable(layout.lanes)
        for feature in layout.loop(features):
            excess, oddity = contrasts[feature].at_least(0), contrasts[features + feature]
            total.value += excess * excess * model.EXCESS + oddity * oddity * model.ODDITY
        return total.value

    def backward(self, step: Index, slopes: Array) -> Array:
        guesses, busy = self.outputs.at(step), self.inputs[step, self.features] > 0
        for feature in self.layout.loop(self.features):
            present = self.windows[step, feature].nonzero()
            miss = (guesses[feature] - self.white[step, feature]).where(present, 0)
            pull = miss * ((model.FREEDOM + 1) / self.steps)
            guesses[feature] = pull / miss.times_plus(miss, model.FREEDOM)
            pattern = self.patterns[feature, 1].where(present, self.patterns[feature, 0])
            self.odds_slopes[0, feature] += pattern.where(busy, 0)
        chance = sigmoid(guesses[self.features]).value()
        guesses[self.features] = (chance - 1).where(busy, chance) / self.steps
        return super().backward(step, guesses)
