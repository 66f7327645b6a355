"""What an attacker may do to its traffic. Windows are (windows, steps, features) in real units."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cellward.arrays import Floats
from cellward.detector.scaling import SPAN


@dataclass(frozen=True)
class Limits:
    """It may move traffic in time and add cover traffic, but never send less.

    Each count is free of the others, which flatters the attacker: a real radio ties them.
    """

    burst: float
    """A sample may be this many times the window's own peak."""
    padding: float
    """A count's sum over the window may grow by this factor."""
    capacity: Tensor
    """(features,) the most that was ever seen in a sample."""
    counts: Tensor
    """(features,) never negative. The others, such as a power in dB, cannot be changed."""
    whole: Tensor
    """(features,) always whole numbers."""

    @classmethod
    def seen_in(cls, values: Floats, burst: float, padding: float) -> Self:
        """The rest follows from (rows, features) `values`."""
        facts = values.max(0), values.min(0) >= 0, (values == values.round()).all(0)
        return cls(burst, padding, *map(torch.tensor, facts))

    def obeyed(self, wish: Tensor, original: Tensor) -> Tensor:
        """Traffic within the limits that is near `wish`. Gradients pass through to `wish`."""
        counted = original.clamp(min=0)
        volume = counted.sum(1, keepdim=True)
        peak = counted.amax(1, keepdim=True)
        cap = torch.minimum(self.burst * peak, self.capacity).maximum(peak)
        sent = wish.clamp(min=0)
        total = sent.sum(1, keepdim=True).clamp(min=1e-6)
        sent = (sent * total.clamp(volume, self.padding * volume) / total).minimum(cap)
        # What the cap holds back fills the samples that are awake, and then goes out as it did.
        for ceiling in (cap * (sent > 0), counted):
            room = (ceiling - sent).clamp(min=0)
            short = volume - sent.sum(1, keepdim=True)
            short = short * (short > 1e-5 * volume)
            sent = sent + room * (short / room.sum(1, keepdim=True).clamp(min=1e-6)).clamp(max=1)
        # Rounding the running sum keeps the volume, which rounding each sample would not.
        running = (sent.double().cumsum(1) + 0.5).floor()  # Halves to even could pass the cap.
        rounded = running.diff(dim=1, prepend=0 * volume).float()
        sent = sent + (self.whole * (rounded - sent)).detach()
        return torch.where(self.counts, sent, original)


def scaled(windows: Tensor) -> Tensor:
    """`detector.scaling.scale`, differentiably, also at zero."""
    return (
        torch.where(windows < 0, -1, 1) * torch.where(windows < 0, -windows, windows).log1p() / SPAN
    )
