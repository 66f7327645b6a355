"""The peers that run on PyTorch."""

import warnings

import torch
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from benchmarks.detector.stock import stock_model
from benchmarks.detector.task import CLIP, LEARNING_RATE, NOISE_MULTIPLIER, Step, Task


def opacus(task: Task, batch: int) -> Step:
    """With Opacus's ordinary noise, which is cheaper than secure noise."""
    warnings.filterwarnings("ignore", "Full backward hook")
    model = GradSampleModule(stock_model(task.architecture, task.weights, DPLSTM))
    optimiser = DPOptimizer(
        torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True),
        noise_multiplier=NOISE_MULTIPLIER,
        max_grad_norm=CLIP,
        expected_batch_size=batch,
    )
    return _training(model, optimiser, torch.tensor(task.windows(batch)))


def nonprivate(task: Task, batch: int) -> Step:
    model = stock_model(task.architecture, task.weights, nn.LSTM)
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    return _training(model, optimiser, torch.tensor(task.windows(batch)))


def score(task: Task, batch: int) -> Step:
    model = stock_model(task.architecture, task.weights, nn.LSTM).eval()
    windows = torch.tensor(task.windows(batch))
    return torch.inference_mode()(lambda: model.score(windows).numpy())


def _training(model: nn.Module, optimiser: torch.optim.Optimizer, windows: Tensor) -> Step:
    def step() -> None:
        optimiser.zero_grad(set_to_none=True)
        model(windows).mean().backward()
        optimiser.step()

    return step
