"""Cellward's models from PyTorch's or Opacus's own layers: peers here, and the tests' oracle."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from cellward.arrays import Floats
from cellward.detector import likelihood
from cellward.detector.architecture import Architecture
from cellward.detector.scaling import SPAN


class Stock(nn.Module):
    """Calling it gives the (windows,) losses. `masks` replaces the random dropout."""

    def __init__(self, architecture: Architecture, lstm: type[nn.Module]) -> None:
        super().__init__()
        self.architecture, layers = architecture, architecture.layers
        self.lstms = nn.ModuleList(lstm(it.inputs, it.width, batch_first=True) for it in layers)
        self.named: dict[str, Tensor] = {
            f"{layer.name}.{part}": getattr(cell, f"{part}_l0")
            for layer, cell in zip(layers, self.lstms, strict=True)
            for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        }
        """The parameters under Cellward's names."""

    def score(self, windows: Tensor) -> Tensor:
        scores: Tensor = self(windows)
        return scores


class Autoencoder(Stock):
    def __init__(self, architecture: Architecture, lstm: type[nn.Module]) -> None:
        super().__init__(architecture, lstm)
        norm = nn.LayerNorm if architecture.layer_norm else nn.Identity
        self.norms = nn.ModuleList(norm(layer.width) for layer in architecture.layers)
        self.head = nn.Linear(architecture.decoder[-1], architecture.features)
        self.named.update(self.head.named_parameters("head"))
        for layer, normaliser in zip(architecture.layers, self.norms, strict=True):
            for part, parameter in normaliser.named_parameters():
                self.named[f"{layer.name}.norm_{part}"] = parameter

    def forward(self, windows: Tensor, masks: Mapping[str, Tensor] | None = None) -> Tensor:
        values, architecture = windows, self.architecture
        for layer, lstm, norm in zip(architecture.layers, self.lstms, self.norms, strict=True):
            values = lstm(values)[0]
            values = norm(values[:, -1:] if layer.summarises else values)
            if masks:
                values = values * masks[layer.name]
            else:
                values = functional.dropout(values, architecture.dropout, self.training)
            values = values.expand(-1, architecture.window, -1)
        loss = functional.l1_loss if architecture.loss == "l1" else functional.mse_loss
        return loss(self.head(values), windows, reduction="none").mean((1, 2))


class Whitening(nn.Module):
    """Calling it with (windows, features, 1 + features) moments makes them its gradient."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(features, 1 + features))

    def forward(self, moments: Tensor) -> Tensor:
        return (moments * self.weight).sum((1, 2))

    @torch.no_grad()
    def whiten(self, windows: Tensor) -> Tensor:
        values, white = windows.movedim(-1, 0).contiguous(), []
        for feature, row in enumerate(self.weight):
            earlier = torch.tensordot(row[1 : 1 + feature], values[:feature], 1) + row[0]
            given, own = values[feature], row[1 + feature]
            white.append(torch.where(given != 0, earlier + own * given, 0))
            values[feature] = torch.where(given != 0, given, -earlier / own)
        return torch.stack(white, -1)


class Default(Stock):
    def __init__(self, architecture: Architecture, lstm: type[nn.Module]) -> None:
        super().__init__(architecture, lstm)
        features, width = architecture.features, architecture.decoder[0]
        self.whitening = Whitening(features)
        self.code = nn.Linear(width, likelihood.CODE, bias=False)
        self.head, self.busy = nn.Linear(width, features, bias=False), nn.Linear(width, 1)
        self.present = nn.Linear(1, features, bias=False)
        for name in ("code", "head", "busy"):
            self.named.update(self.get_submodule(name).named_parameters(name))
        self.named |= {"present": self.present.weight, "whitening": self.whitening.weight}
        for layer in architecture.layers:
            self.named[f"{layer.name}.bias_hh"].requires_grad_(False).zero_()

    def forward(self, windows: Tensor, masks: None = None) -> Tensor:
        present, white, timing, pattern, misfit = self._fit(windows)
        moments = torch.einsum("wtf,wtg->wfg", white, functional.pad(white, (1, 0), value=1))
        moments.diagonal(1, 1, 2).sub_(present.sum(1))
        total: Tensor = (timing + pattern + misfit).sum(1) + self.whitening(moments.tril(1))
        return total / windows.shape[1]

    def score(self, windows: Tensor) -> Tensor:
        present, white, timing, pattern, misfit = self._fit(windows)
        evidence = present.amax(-1) * (likelihood.TIMING * timing + likelihood.BUSY)
        evidence += likelihood.PATTERN * pattern + likelihood.MISFIT * misfit
        evidence += likelihood.PRESENT * present.sum(-1)
        recency = torch.tensor(likelihood.recency(windows.shape[1]))
        level = recency @ white / (present.amax(-1) @ recency).clamp(likelihood.LEAST_BUSY)[:, None]
        excess, oddity = level @ self.contrasts[0].T, level @ self.contrasts[1].T
        levels = likelihood.EXCESS * excess.relu().square() + likelihood.ODDITY * oddity.square()
        scores = evidence.mean(1) + levels.sum(-1)
        return scores.maximum(self._least(windows)) if self.architecture.hardened else scores

    def _least(self, windows: Tensor) -> Tensor:
        mean = (SPAN * windows).clamp(0, 80).expm1().mean(1, keepdim=True)
        volume = functional.threshold(mean, likelihood.LEAST_VOLUME, 0).log1p() / SPAN
        excess = (self.whitening.whiten(volume) @ self.contrasts[0].T).relu().square().sum((1, 2))
        bulk = (likelihood.BULK * excess).clamp(max=likelihood.MOST_BULK)
        return likelihood.EXCESS * excess + bulk

    @cached_property
    def contrasts(self) -> Tensor:
        return torch.tensor(likelihood.contrasts(self.whitening.weight.detach().numpy()))

    def _fit(self, windows: Tensor) -> tuple[Tensor, ...]:
        """Presence and whitened values by feature; then the three losses of each sample."""
        present, white = (windows != 0).float(), self.whitening.whiten(windows.clone())
        busy, (encoder, decoder) = present.amax(-1, keepdim=True), self.lstms
        inputs = torch.cat([functional.hardtanh(white / likelihood.REACH), 2 * busy - 1], -1)
        code = self.code(encoder(inputs)[0][:, -1:]).tanh().expand(-1, windows.shape[1], -1)
        after = functional.pad(inputs[:, 1:].flip(1), (0, 0, 1, 0))
        states = decoder(torch.cat([after, code], -1))[0].flip(1)
        surprise = nn.BCEWithLogitsLoss(reduction="none")
        timing = surprise(self.busy(states), busy)
        odds = self.present(torch.ones(len(windows), 1, 1))
        pattern = busy * (functional.softplus(odds) - odds * present)
        miss = present * (white - self.head(states))
        misfit = (likelihood.FREEDOM + 1) / 2 * torch.log1p(miss**2 / likelihood.FREEDOM)
        return present, white, timing.sum(-1), pattern.sum(-1), misfit.sum(-1)


def stock_model(architecture: Architecture, weights: Floats, lstm: type[nn.Module]) -> Stock:
    model = (Default if architecture.loss == "likelihood" else Autoencoder)(architecture, lstm)
    for name, view in architecture.views(weights).items():
        model.named[name].data.copy_(torch.tensor(view).view_as(model.named[name]))
    return model
