"""The default model in PyTorch. Windows are (windows, steps, features), scaled.

Each part may have a leading axis that gives every window its own copy.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from cellward.detector import likelihood as model
from cellward.detector.scaling import SPAN

Parts = Mapping[str, Tensor]
Recurrence = Callable[[str, Parts, Tensor], Tensor]
"""Runs the LSTM of that name over (windows, steps, inputs)."""


class Fit(NamedTuple):
    """Each is (windows, steps, features), or (windows, steps, 1)."""

    present: Tensor
    """1 where the feature is not zero. A sample is busy if any is."""
    white: Tensor
    timing: Tensor
    """-log p(busy or idle, as it was)."""
    pattern: Tensor
    """-log p(zero or not, as it was), in a busy sample."""
    misfit: Tensor
    """The error of reconstruction, where the feature is present."""


def whiten(whitening: Tensor, windows: Tensor) -> Tensor:
    """How far each feature is from what the earlier ones imply, in spreads.

    `whitening` is an offset and then a lower triangle. A zero counts as absent: it gives 0, and
    later features see its expected value instead.
    """
    offset, *columns = whitening.tril(1).unsqueeze(-3).unbind(-1)
    sums = offset.expand_as(windows)
    for feature, column in enumerate(columns):
        given, expected = windows[..., feature], -sums[..., feature] / column[..., feature]
        sums = sums + torch.where(given != 0, given, expected)[..., None] * column
    return sums * (windows != 0)


def fit(parts: Parts, windows: Tensor, lstm: Recurrence) -> Fit:
    present = (windows != 0).to(windows.dtype)
    busy = present.amax(-1, keepdim=True)
    white = whiten(parts["whitening"].detach(), windows)
    inputs = torch.cat([(white / model.REACH).clamp(-1, 1), 2 * busy - 1], -1)
    code = (lstm("encoder.0", parts, inputs)[:, -1:] @ parts["code.weight"].mT).tanh()
    after = pad(inputs[:, 1:], (0, 0, 0, 1))
    fed = torch.cat([after, code.expand(-1, windows.shape[1], -1)], -1)
    states = lstm("decoder.0", parts, fed.flip(1)).flip(1)
    odds = states @ parts["busy.weight"].unsqueeze(-1) + parts["busy.bias"].unsqueeze(-1)
    miss = present * (white - states @ parts["head.weight"].mT)
    return Fit(
        present,
        white,
        timing=softplus((1 - 2 * busy) * odds),
        pattern=busy * softplus((1 - 2 * present) * parts["present"].unsqueeze(-2)),
        misfit=(model.FREEDOM + 1) / 2 * torch.log1p(miss.square() / model.FREEDOM),
    )


def losses(parts: Parts, windows: Tensor, lstm: Recurrence) -> Tensor:
    """(windows,) what training descends.

    The whitening does not learn through the LSTMs. A term of value zero gives it the relative
    gradient of a Gaussian's likelihood instead, which `likelihood.turned` applies.
    """
    present, white, timing, pattern, misfit = fit(parts, windows, lstm)
    moments = (white.mT @ pad(white, (1, 0), value=1) / windows.shape[1]).tril(1)
    moments = moments - pad(present.mean(1).diag_embed(), (1, 0))
    nothing = parts["whitening"] - parts["whitening"].detach()
    return (timing[..., 0] + (pattern + misfit).sum(-1)).mean(1) + (moments * nothing).sum((1, 2))


def errors(parts: Parts, windows: Tensor, lstm: Recurrence) -> Tensor:
    """(windows, steps, features), never negative. Their mean is the score.

    Silence is no evidence of an attack, so an idle sample costs nothing. A steady flood is easy
    to reconstruct, so the recent level counts too. Here the parts have no leading axis.
    """
    present, white, timing, pattern, misfit = fit(parts, windows, lstm)
    _, steps, features = windows.shape
    share = present / present.sum(-1, keepdim=True).clamp(min=1)
    recent = windows.new_tensor(model.recency(steps))[:, None]
    busy = (recent * present.amax(-1, keepdim=True)).sum(1, keepdim=True)
    level = (recent * white).sum(1, keepdim=True) / busy.clamp(min=model.LEAST_BUSY)
    contrasts = windows.new_tensor(model.contrasts(parts["whitening"].numpy(force=True)))
    excess, oddity = level @ contrasts[0].T, level @ contrasts[1].T
    return features * (
        share * (model.TIMING * timing + model.BUSY)
        + model.PATTERN * pattern
        + model.PRESENT * present
        + model.MISFIT * misfit
        + (model.EXCESS * excess.relu().square() + model.ODDITY * oddity.square()) * recent * steps
    )


def least_errors(parts: Parts, windows: Tensor) -> Tensor:
    """(windows, features) whose sum is the least score of a hardened model.

    It follows from each feature's mean in real units, which no timing of the traffic can change.
    """
    mean = (SPAN * windows).clamp(0, 80).expm1().mean(1)
    volume = torch.where(mean > model.LEAST_VOLUME, mean.log1p() / SPAN, 0)
    contrasts = windows.new_tensor(model.contrasts(parts["whitening"].numpy(force=True)))
    excess = (whiten(parts["whitening"].detach(), volume[:, None])[:, 0] @ contrasts[0].T).relu()
    whole = excess.square().sum(1, keepdim=True).clamp(min=1e-12)
    return excess.square() * (model.EXCESS + (model.MOST_BULK / whole).clamp(max=model.BULK))


def hardened(errors: Tensor, least: Tensor) -> Tensor:
    """`errors`, lifted in the proportions of `least` until the score is at least its sum."""
    whole = least.sum(1, keepdim=True).clamp(min=1e-12)
    lacking = (whole - errors.mean((1, 2))[:, None]).relu()
    return errors + (least.shape[1] * lacking * least / whole)[:, None]
