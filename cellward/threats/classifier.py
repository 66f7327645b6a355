"""Dense layers with a square between them: a polynomial, so encryption computes the same."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.files import read_whole, whole_file
from cellward.threats.card import Card
from cellward.threats.predictions import Predictions

CARD, WEIGHTS = "classifier.json", "classifier.safetensors"
WIDEST_LAYER = 1024
_LARGEST_FILE = 64 << 20


class Layer(NamedTuple):
    weights: Doubles
    """(outputs, inputs)"""
    biases: Doubles
    """(outputs,)"""


@dataclass(frozen=True)
class Classifier:
    card: Card
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        widths = [len(self.card.features), *(layer.biases.size for layer in self.layers)]
        fits = len(self.layers) == self.card.hidden_layers + 1 and widths[-1] == self.card.outputs
        for (weights, biases), width in zip(self.layers, widths, strict=False):
            fits &= weights.shape == (*biases.shape, width) and 0 < biases.size <= WIDEST_LAYER
            fits &= weights.dtype == biases.dtype == np.float64
            fits &= bool(np.isfinite(weights).all() and np.isfinite(biases).all())
        if not fits:
            raise CellwardError("The classifier's weights are not finite or do not fit its card.")

    def logits(self, inputs: Doubles) -> Doubles:
        """(rows, outputs) from what `Card.inputs` gives."""
        for weights, biases in self.layers[:-1]:
            inputs = np.square(inputs @ weights.T + biases)
        return inputs @ self.layers[-1].weights.T + self.layers[-1].biases

    def classify(self, values: Doubles, *, clip: bool = False) -> Predictions:
        """Label (rows, features) `values` in real units."""
        return Predictions.of(self.card.labels, self.logits(self.card.inputs(values, clip=clip)))

    def save(self, folder: Path) -> None:
        parts = {
            f"{number}.{name}": np.ascontiguousarray(part)
            for number, layer in enumerate(self.layers)
            for name, part in layer._asdict().items()
        }
        with whole_file(folder / WEIGHTS, private=True) as draft:
            draft.write_bytes(safetensors.numpy.save(parts))
        self.card.save(folder / CARD, private=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / CARD).is_file():
            raise CellwardError(f"{folder} holds no classifier: make one with `cellward threats`.")
        card = Card.load(folder / CARD)
        try:
            parts = safetensors.numpy.load(read_whole(folder / WEIGHTS, _LARGEST_FILE))
            layers = [
                Layer(*(parts[f"{number}.{name}"] for name in Layer._fields))
                for number in range(card.hidden_layers + 1)
            ]
        except (SafetensorError, KeyError) as error:
            raise CellwardError(f"{folder / WEIGHTS} is damaged: {error}.") from None
        return cls(card, tuple(layers))
