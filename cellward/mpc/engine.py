"""What a trustee does with the shares of the agreed edges, and the engine that only adds them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cellward.arrays import Ring
from cellward.federation.binding import Binding, SumEngine


@dataclass(frozen=True)
class Job:
    """One trustee's part of one sum. `share(i)` is its share (size,) of the i-th update."""

    binding: Binding
    updates: int
    share: Callable[[int], Ring]
    agreement: bytes
    """A digest of the terms and the contributions, equal at trustees that hold the same."""

    def total(self, updates: Iterable[int]) -> Ring:
        """This trustee's share (size,) of the sum of some updates."""
        total = np.zeros(self.binding.size, np.uint64)
        for update in updates:
            total += self.share(update)
        return total


class Engine(Protocol):
    @property
    def name(self) -> SumEngine: ...

    def run(self, job: Job) -> tuple[list[bool], Ring]:
        """A verdict on each update, and a share of the result over those that passed."""


class EmbeddedEngine:
    """Adds shares without talking to the other trustees, so it cannot check an update."""

    name: SumEngine = "embedded"

    def run(self, job: Job) -> tuple[list[bool], Ring]:
        return [True] * job.updates, job.total(range(job.updates))
