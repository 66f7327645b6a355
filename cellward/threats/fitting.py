"""A classifier for any labelled table, trained in the clear."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from cellward.errors import CellwardError
from cellward.threats.card import Card
from cellward.threats.classifier import WIDEST_LAYER, Classifier, Layer
from cellward.threats.table import Table

_BATCH = 256
_LEARNING_RATE = 0.01
# A rare flag lies many deviations from its mean, and each square would multiply that.
_SMALLEST_DEVIATION = 0.1


def fit_table(table: Table, hidden: Sequence[int] = (16,), steps: int = 2000) -> Classifier:
    """`hidden` holds the widths of the hidden layers. The same table gives the same classifier."""
    if steps < 1 or not all(1 <= width <= WIDEST_LAYER for width in hidden):
        raise CellwardError(f"Choose at least one step, and layers of 1 to {WIDEST_LAYER} units.")
    card = Card.covering(table.features, table.values, table.labels, len(hidden))
    inputs = card.inputs(table.values)
    mean = inputs.mean(axis=0)
    # A column that never varied in training must not sway the label when it does.
    gain = (np.ptp(inputs, axis=0) > 0) / np.maximum(inputs.std(axis=0), _SMALLEST_DEVIATION)
    rows = torch.from_numpy((inputs - mean) * gain).float()
    layers = _descend(
        rows, torch.from_numpy(table.label), [len(mean), *hidden, card.outputs], steps
    )

    weights, biases = layers[0]
    layers[0] = Layer(weights * gain, biases - weights @ (mean * gain))
    for number in range(len(hidden)):
        (weights, biases), after = layers[number : number + 2]
        layers[number] = Layer(weights / 2, biases / 2 + 1)
        layers[number + 1] = Layer(after.weights, after.biases - after.weights.sum(axis=1))
    return Classifier(card, tuple(layers))


def _descend(rows: torch.Tensor, label: torch.Tensor, widths: list[int], steps: int) -> list[Layer]:
    """The activation is (z/2 + 1)² − 1: a square, but close to z at first, so it trains stably."""
    chance = torch.Generator().manual_seed(0)
    layers = [
        (torch.randn(after, before, generator=chance) / (2 * before**0.5), torch.zeros(after))
        for before, after in pairwise(widths)
    ]
    parts = [part.requires_grad_() for layer in layers for part in layer]
    optimiser = torch.optim.AdamW(parts, weight_decay=0.05)
    for step in range(steps):
        chosen = torch.randint(len(rows), (_BATCH,), generator=chance)
        flow = rows[chosen]
        for layer in layers[:-1]:
            flow = (functional.linear(flow, *layer) / 2 + 1).square() - 1
        logits = functional.pad(functional.linear(flow, *layers[-1]), (int(widths[-1] == 1), 0))
        optimiser.zero_grad()
        torch.autograd.backward(functional.cross_entropy(logits, label[chosen]))
        torch.nn.utils.clip_grad_norm_(parts, 1.0)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        optimiser.step()
    return [Layer(*(part.detach().double().numpy() for part in layer)) for layer in layers]
