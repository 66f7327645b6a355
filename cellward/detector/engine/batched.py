"""The engine for GPUs: PyTorch, with the gradients of many windows from one backward pass."""

import warnings
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.engine.contract import CLIP_MARGIN, check_units, check_windows
from cellward.detector.likelihood_network import Parts
from cellward.detector.network import bias_of, errors, losses, run_lstm, split
from cellward.errors import CellwardError

BATCH_VALUES = {"cpu": 2**22, "cuda": 2**27}
"""About how many gradients and activations a micro-batch may hold."""


class BatchedEngine:
    """An `Engine` on a PyTorch device."""

    def __init__(self, architecture: Architecture, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise CellwardError("PyTorch finds no CUDA GPU here: use --device cpu.")
        # cuDNN gathers an LSTM's weights for each micro-batch, which costs little, and says so.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single")
        self.architecture = architecture
        self.device = torch.device(device)
        widths = sum(layer.width for layer in architecture.layers)
        values = architecture.size + 8 * widths * architecture.window
        self.batch = 16 * int(np.clip(BATCH_VALUES[device] // values // 16, 1, 256))

    def score(self, weights: Floats, rows: Floats, ends: Indices) -> Floats:
        check_windows(self.architecture, weights, rows, ends)
        parts = split(self.architecture, self._tensor(weights))
        scores = np.empty(len(ends), np.float32)
        for start in range(0, len(ends), self.batch):
            some = ends[start : start + self.batch]
            # A library picks its algorithm, and so its rounding, by the size of the batch.
            windows = self._windows(rows, np.resize(some, self.batch))
            with torch.no_grad(), _full_precision():
                found = errors(self.architecture, parts, windows).mean((1, 2))
            scores[start : start + self.batch] = found[: len(some)].cpu().numpy()
        return scores

    def clipped_sum(
        self,
        weights: Floats,
        rows: Floats,
        ends: Indices,
        units: Indices,
        clip: float,
        scale: Floats | None = None,
    ) -> tuple[Doubles, Floats]:
        check_windows(self.architecture, weights, rows, ends)
        check_units(weights, ends, units, clip, scale)
        flat = self._tensor(weights)
        factors = 1.0 if scale is None else self._tensor(scale)
        total = torch.zeros_like(flat, dtype=torch.float64)
        unfinished = torch.zeros_like(total)
        norms = np.zeros(len(units) - 1, np.float32)
        for start in range(0, len(ends), self.batch):
            stop = min(start + self.batch, len(ends))
            owners = np.searchsorted(units, np.arange(start, stop), "right") - 1
            present, slots = np.unique(owners, return_inverse=True)
            gradients = self._gradients(flat, rows, ends[start:stop])
            sums = total.new_zeros(len(present), len(flat))
            sums[0] = unfinished
            sums.index_add_(0, torch.tensor(slots, device=self.device), gradients.double())
            if units[present[-1] + 1] > stop:
                unfinished, sums, present = sums[-1], sums[:-1], present[:-1]
            else:
                unfinished = torch.zeros_like(total)
            means = sums * factors / self._tensor(units[present + 1] - units[present])[:, None]
            lengths = torch.linalg.vector_norm(means, dim=1)
            finite = lengths.isfinite()
            total += (clip * CLIP_MARGIN / lengths[finite]).clamp(max=1) @ means[finite]
            norms[present] = lengths.float().cpu().numpy()
        return total.cpu().numpy(), norms

    def _gradients(self, weights: Tensor, rows: Floats, ends: Indices) -> Tensor:
        """(windows, size): each window has a copy of the weights, and so a gradient of its own."""
        shared = split(self.architecture, weights)
        copies = weights.expand(len(ends), -1).requires_grad_()

        def lstm(name: str, parts: Parts, inputs: Tensor) -> Tensor:
            gates = inputs @ parts[f"{name}.weight_ih"].mT + bias_of(name, parts)[:, None]
            states = torch.empty(0)

            def recurrent_gradient(slopes: Tensor) -> None:
                recurrent[name] = slopes[:, 1:].mT @ states[:, :-1]

            # The library's LSTM takes one recurrent matrix for all windows and hides its gates.
            # Fed through an identity, their slopes come back as those of its input.
            gates.register_hook(recurrent_gradient)  # type: ignore[no-untyped-call]
            identity = torch.eye(gates.shape[-1], device=self.device)
            outputs = run_lstm(gates, identity, shared[f"{name}.weight_hh"])
            states = outputs.detach()
            return outputs

        recurrent: dict[str, Tensor] = {}
        parts, windows = split(self.architecture, copies), self._windows(rows, ends)
        with _full_precision():
            total = losses(self.architecture, parts, windows, self._masks(ends), lstm).sum()
            (gradients,) = torch.autograd.grad(total, copies)
        for name, gradient in recurrent.items():
            split(self.architecture, gradients)[f"{name}.weight_hh"].copy_(gradient)
        return gradients

    def _masks(self, ends: Indices) -> dict[str, Tensor]:
        rate, steps = self.architecture.dropout, self.architecture.window
        return {
            name: torch.nn.functional.dropout(
                torch.ones(len(ends), 1 if summarises else steps, width, device=self.device), rate
            )
            for name, _, width, summarises in self.architecture.layers
            if rate
        }

    def _windows(self, rows: Floats, ends: Indices) -> Tensor:
        steps = np.arange(1 - self.architecture.window, 1)
        return self._tensor(rows[ends[:, None] + steps])

    def _tensor(self, values: Floats | Indices) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)


def _full_precision() -> AbstractContextManager[None]:
    """cuDNN would otherwise round an LSTM's products to ten bits."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
