"""The peers built from PyTorch's and Opacus's own layers. The tests use them as the oracle."""

import warnings
from collections.abc import Mapping

import torch
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from benchmarks.detector.task import CLIP, LEARNING_RATE, NOISE_MULTIPLIER, Step, Task
from cellward.arrays import Floats
from cellward.detector.architecture import Architecture


class Stock(nn.Module):
    """The autoencoder from stock layers. `named` holds its parameters under Cellward's names."""

    def __init__(self, architecture: Architecture, weights: Floats, lstm: type[nn.Module]) -> None:
        super().__init__()
        self.architecture, layers = architecture, architecture.layers
        self.lstms = nn.ModuleList(lstm(it.inputs, it.width, batch_first=True) for it in layers)
        norm = nn.LayerNorm if architecture.layer_norm else nn.Identity
        self.norms = nn.ModuleList(norm(layer.width) for layer in layers)
        self.head = nn.Linear(layers[-1].width, architecture.features)
        self.named: dict[str, Tensor] = dict(self.head.named_parameters("head"))
        for layer, cell, normaliser in zip(layers, self.lstms, self.norms, strict=True):
            for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
                self.named[f"{layer.name}.{part}"] = getattr(cell, f"{part}_l0")
            for part, parameter in normaliser.named_parameters():
                self.named[f"{layer.name}.norm_{part}"] = parameter
        for name, view in architecture.views(weights).items():
            self.named[name].data.copy_(torch.tensor(view))

    def forward(self, windows: Tensor, masks: Mapping[str, Tensor] | None = None) -> Tensor:
        """(windows,) losses. `masks` replaces the random dropout."""
        values, architecture = windows, self.architecture
        for layer, lstm, norm in zip(architecture.layers, self.lstms, self.norms, strict=True):
            values = lstm(values)[0]
            values = norm(values[:, -1:] if layer.summarises else values)
            if masks:
                values = values * masks[layer.name]
            else:
                values = nn.functional.dropout(values, architecture.dropout, self.training)
            values = values.expand(-1, architecture.window, -1)
        loss = nn.functional.l1_loss if architecture.loss == "l1" else nn.functional.mse_loss
        return loss(self.head(values), windows, reduction="none").mean((1, 2))


def opacus(task: Task, batch: int) -> Step:
    """With Opacus's ordinary noise, which is cheaper than secure noise."""
    warnings.filterwarnings("ignore", "Full backward hook")
    model = GradSampleModule(Stock(task.architecture, task.weights, DPLSTM))
    optimiser = DPOptimizer(
        torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True),
        noise_multiplier=NOISE_MULTIPLIER,
        max_grad_norm=CLIP,
        expected_batch_size=batch,
    )
    return _training(model, optimiser, torch.tensor(task.windows(batch)))


def nonprivate(task: Task, batch: int) -> Step:
    model = Stock(task.architecture, task.weights, nn.LSTM)
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    return _training(model, optimiser, torch.tensor(task.windows(batch)))


def score(task: Task, batch: int) -> Step:
    model = Stock(task.architecture, task.weights, nn.LSTM).eval()
    windows = torch.tensor(task.windows(batch))
    return torch.inference_mode()(lambda: model(windows).numpy())


def _training(model: nn.Module, optimiser: torch.optim.Optimizer, windows: Tensor) -> Step:
    def step() -> None:
        optimiser.zero_grad(set_to_none=True)
        model(windows).mean().backward()
        optimiser.step()

    return step
