"""The model in PyTorch: the definition that the fused engine must agree with."""

import math

import torch
from torch import Tensor, nn

from cellward.arrays import Floats
from cellward.detector import likelihood_network
from cellward.detector.architecture import NORM_EPSILON, Architecture
from cellward.detector.likelihood_network import Parts, Recurrence


class Network(nn.Module):
    """Scores (windows, window, features) scaled values, differentiably and without dropout."""

    def __init__(self, architecture: Architecture, weights: Floats) -> None:
        super().__init__()
        self.architecture = architecture
        self.weights = nn.Parameter(torch.tensor(weights))

    def forward(self, windows: Tensor) -> Tensor:
        """(windows,) scores."""
        return self.errors(windows).mean((1, 2))

    def errors(self, windows: Tensor) -> Tensor:
        """(windows, steps, features): the errors whose mean is a window's score."""
        return errors(self.architecture, split(self.architecture, self.weights), windows)


def split(architecture: Architecture, weights: Tensor) -> dict[str, Tensor]:
    """The parts of (..., size) weights by name."""
    shapes = architecture.shapes
    pieces = weights.split([math.prod(shape) for shape in shapes.values()], -1)  # type: ignore[no-untyped-call]
    return {
        name: piece.unflatten(-1, shape)
        for (name, shape), piece in zip(shapes.items(), pieces, strict=True)
    }


def run_lstm(inputs: Tensor, *parameters: Tensor) -> Tensor:
    """(windows, steps, width) outputs of an LSTM with two matrices, and two biases or none."""
    start = inputs.new_zeros(1, len(inputs), parameters[1].shape[1])
    biased, training = len(parameters) > 2, torch.is_grad_enabled()
    return torch.lstm(inputs, (start, start), parameters, biased, 1, 0.0, training, False, True)[0]


def bias_of(name: str, parts: Parts) -> Tensor:
    """The whole bias of an LSTM."""
    return parts[f"{name}.bias_ih"] + parts.get(f"{name}.bias_hh", 0)


def _plain_lstm(name: str, parts: Parts, inputs: Tensor) -> Tensor:
    matrices, bias = (parts[f"{name}.weight_ih"], parts[f"{name}.weight_hh"]), bias_of(name, parts)
    return run_lstm(inputs, *matrices, bias, torch.zeros_like(bias))


def errors(architecture: Architecture, parts: Parts, windows: Tensor) -> Tensor:
    """(windows, steps, features) errors whose mean is the score."""
    if architecture.loss == "likelihood":
        found = likelihood_network.errors(parts, windows, _plain_lstm)
        if not architecture.hardened:
            return found
        return likelihood_network.hardened(found, likelihood_network.least_errors(parts, windows))
    return _reconstruction_errors(architecture, parts, windows, {}, _plain_lstm)


def losses(
    architecture: Architecture, parts: Parts, windows: Tensor, masks: Parts, lstm: Recurrence
) -> Tensor:
    """(windows,) what training descends. `masks` holds dropout factors by layer name, if any.

    If `lstm` allows it, each part may have a leading axis that gives every window its own copy.
    """
    if architecture.loss == "likelihood":
        return likelihood_network.losses(parts, windows, lstm)
    return _reconstruction_errors(architecture, parts, windows, masks, lstm).mean((1, 2))


def _reconstruction_errors(
    architecture: Architecture, parts: Parts, windows: Tensor, masks: Parts, lstm: Recurrence
) -> Tensor:
    values = windows
    for name, _, width, summarises in architecture.layers:
        values = lstm(name, parts, values)
        if summarises:
            values = values[:, -1:]
        if architecture.layer_norm:
            values = nn.functional.layer_norm(values, (width,), eps=NORM_EPSILON)
            values = values * parts[f"{name}.norm_weight"].unsqueeze(-2)
            values = values + parts[f"{name}.norm_bias"].unsqueeze(-2)
        if masks:
            values = values * masks[name]
        if summarises:
            values = values.expand(-1, architecture.window, -1)
    miss = values @ parts["head.weight"].mT + parts["head.bias"].unsqueeze(-2) - windows
    return miss.abs() if architecture.loss == "l1" else miss.square()
