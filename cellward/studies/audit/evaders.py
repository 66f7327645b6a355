"""Three attackers that reshape a flood until the detector misses it.

A flood must last, so a reshaped window is sent again and again, and the detector sees it at every
offset. Windows are (windows, steps, features) in real units.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from cellward.studies.audit.physics import Limits, scaled
from cellward.studies.study import Scorer

Differentiable = Callable[[Tensor], Tensor]
"""From windows in real units to (windows,) scores."""

_PROBES = 4
"""Offsets at which a candidate is scored during the search."""


def at_offsets(scorer: Scorer, windows: Tensor, every: int = 1) -> Tensor:
    """(windows, offsets) the scores of each window in endless repetition."""
    count, steps, features = windows.shape
    rows = windows.detach().repeat(1, 2, 1).reshape(-1, features).numpy()
    ends = 2 * steps * np.arange(count)[:, None] + np.arange(steps - 1, 2 * steps - 1, every)
    return torch.tensor(scorer(rows, ends.ravel())).view(count, -1)


def by_gradient(
    score: Differentiable, floods: Tensor, limits: Limits, steps: int, coins: torch.Generator
) -> Tensor:
    """Adam on each value's share and each count's padding, through the projection on the limits.

    No gradient tells what falling silent would gain, so half of the starts are pulses already.
    """
    twice = floods.repeat(2, 1, 1)
    start = torch.cat([floods, _pulsed(floods, limits)])
    shift = torch.zeros_like(twice, requires_grad=True)
    level = torch.zeros_like(twice[:, :1], requires_grad=True)
    optimiser = torch.optim.Adam([shift, level], 0.15)
    for _ in range(steps):
        sent = _steered(start, shift, level, twice, limits)
        _descend(optimiser, score(_rolled(sent, coins)).log1p().sum())
    with torch.no_grad():
        both = _steered(start, shift, level, twice, limits)
        costs = sum(score(both.roll(n, 1)) for n in range(0, both.shape[1], _stride(both)))
        plain, pulsed = torch.as_tensor(costs).chunk(2)
        better = (plain < pulsed)[:, None, None]
        return torch.where(better, both[: len(floods)], both[len(floods) :])


def by_queries(
    scorer: Scorer, floods: Tensor, limits: Limits, steps: int, coins: torch.Generator
) -> Tensor:
    """A random search that sees only scores: it silences, wakes and rescales, and keeps gains."""
    count, length, features = floods.shape
    usual = floods.mean(1, keepdim=True).clamp(min=0)

    def coin(*shape: int) -> Tensor:
        return torch.rand(shape, generator=coins)

    def cost(windows: Tensor) -> Tensor:
        return at_offsets(scorer, windows, _stride(windows)).log1p().mean(1)

    best, least = floods, cost(floods)
    for step in range(steps):
        move = coin(count, 1, 1)
        samples = coin(count, length, 1) < coin(count, 1, 1) ** 2 / 2
        some = coin(count, 1, features) < 0.3
        wish = best * (some * (move < 0.4) * (coin(count, 1, features) - 0.5)).exp()
        wish = wish * ((move > 0.4) * (move < 0.6) * samples * (coin(*best.shape) - 0.5)).exp()
        wish = torch.where((move > 0.6) & (move < 0.85) & samples, 0, wish)
        wish = torch.where((move > 0.85) & samples, usual * limits.burst * coin(count, 1, 1), wish)
        if step < 2:  # The obvious tricks first: pulses, evenly spread or in one block.
            wish = _pulsed(floods, limits).sort(1)[0] if step else _pulsed(floods, limits)
        candidate = limits.obeyed(wish, floods)
        better = (found := cost(candidate)) < least
        best, least = torch.where(better[:, None, None], candidate, best), found.minimum(least)
    return best


def by_generator(
    score: Differentiable,
    lessons: Tensor,
    floods: Tensor,
    limits: Limits,
    steps: int,
    coins: torch.Generator,
) -> Tensor:
    """A network learns to reshape the windows `lessons`, then reshapes `floods` without a query."""
    _, length, features = floods.shape
    with torch.random.fork_rng():
        torch.manual_seed(coins.initial_seed())
        layers = nn.Linear(2 * features, 64), nn.Tanh(), nn.Linear(64, (length + 1) * features)
        network = nn.Sequential(*layers)

    def reshaped(windows: Tensor, pulsed: bool) -> Tensor:
        seen = scaled(windows)
        output = network(torch.cat([seen.mean(1), seen.std(1)], 1)).view(-1, length + 1, features)
        start = _pulsed(windows, limits) if pulsed else windows
        return _steered(start, output[:, 1:], output[:, :1], windows, limits)

    # Whether pulses pay is learnt too, though no gradient can tell.
    with torch.no_grad():
        pulsed = bool(score(reshaped(lessons, True)).mean() < score(lessons).mean())
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(steps):
        _descend(optimiser, score(_rolled(reshaped(lessons, pulsed), coins)).log1p().mean())
    with torch.no_grad():
        return reshaped(floods, pulsed)


def _steered(start: Tensor, shift: Tensor, level: Tensor, floods: Tensor, limits: Limits) -> Tensor:
    """`shift` shapes `start`, and `level` pads it: smoothly, as a clamp would mask the gradient."""
    shape = start.clamp(min=0) * shift.clamp(-9, 9).exp()
    volume = floods.clamp(min=0).sum(1, keepdim=True) * limits.padding ** (2 * level).sigmoid()
    return limits.obeyed(shape * volume / shape.sum(1, keepdim=True).clamp(min=1e-6), floods)


def _pulsed(floods: Tensor, limits: Limits) -> Tensor:
    """The same volume in as few samples as can carry it, evenly spread."""
    length = floods.shape[1]
    counted = floods.clamp(min=0) * limits.counts
    cap = torch.minimum(limits.burst * counted.amax(1), limits.capacity).clamp(min=1e-6)
    needed = (counted.sum(1) / cap).amax(1).ceil().clamp(1, length)
    awake = (torch.arange(length) * needed[:, None]) % length < needed[:, None]
    return awake[..., None] * (counted.sum(1) / needed[:, None])[:, None]


def _stride(windows: Tensor) -> int:
    return windows.shape[1] // _PROBES + 1


def _rolled(windows: Tensor, coins: torch.Generator) -> Tensor:
    return windows.roll(int(torch.randint(windows.shape[1], (), generator=coins)), 1)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimiser.step()
