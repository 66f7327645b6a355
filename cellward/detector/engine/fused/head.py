"""The last stage: predictions, their loss, and its slope."""

from collections.abc import Callable

from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.stages import Affine
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import Index, Value

Loss = Callable[..., tuple[Value, list[Value]]]
"""From one target and the head's outputs for it, to the loss and its slope for each output."""


def _absolute(target: Value, guess: Value) -> tuple[Value, list[Value]]:
    miss = guess - target
    return abs(miss), [miss.like(1).where(miss > 0, miss.like(-1).where(miss < 0, miss))]


def _squared(target: Value, guess: Value) -> tuple[Value, list[Value]]:
    miss = guess - target
    return miss * miss, [miss + miss]


LOSSES: dict[str, Loss] = {"l1": _absolute, "mse": _squared}


class Head(Affine):
    """Its step forward already leaves the slopes of the window's mean loss in its outputs."""

    def __init__(self, layout: Layout, inputs: Array, targets: Array) -> None:
        weights, bias = layout.places["head.weight"], layout.places["head.bias"]
        super().__init__(layout, weights, bias, [inputs], layout.tape(len(inputs), len(bias)))
        self.layout, self.targets = layout, targets
        self.scores = layout.allocate(layout.lanes, 1)

    def reset(self) -> None:
        self.scores[0] = 0

    def forward(self, step: Index) -> None:
        super().forward(step)
        layout, (steps, features) = self.layout, self.targets.shape
        outputs = self.outputs.at(step)
        kinds = [outputs.columns(start, features) for start in range(0, len(outputs), features)]
        total, share = layout.variable(layout.lanes), 1 / (steps * features)
        for feature in layout.loop(features):
            guesses = [kind[feature] for kind in kinds]
            loss, slopes = LOSSES[layout.architecture.loss](self.targets[step, feature], *guesses)
            total.value += loss
            if layout.training:
                for kind, slope in zip(kinds, slopes, strict=True):
                    kind[feature] = slope * share
        self.scores[0] = total.value.times_plus(share, self.scores[0])

    def backward(self, step: Index, slopes: Array) -> Array:
        return super().backward(step, self.outputs.at(step))
