"""State that lasts from poll to poll, computed for many polls at once."""

import numpy as np

from cellward.arrays import Doubles, Flags, Indices
from cellward.datasets.scenario import POLL


class Spells:
    """Per subscriber, a few uniform numbers that hold for a spell and are then drawn again."""

    def __init__(self, chance: np.random.Generator, subscribers: int, minutes: float) -> None:
        self._chance = chance
        self._hazard = POLL / (60 * minutes)
        self._held = chance.random((3, subscribers))

    def advance(self, polls: int, cut: Flags | None = None) -> tuple[Doubles, Flags]:
        """The numbers (3, polls, subscribers) and where a spell begins; `cut` forces one."""
        subscribers = self._held.shape[1]
        begins = self._chance.random((polls, subscribers)) < self._hazard
        if cut is not None:
            begins |= cut
        count = int(begins.sum())
        pool = np.hstack([self._held, self._chance.random((3, count))])
        # Later spells lie later in the pool, so a running maximum finds the current one.
        spell = np.tile(np.arange(subscribers), (polls, 1))
        spell[begins] = subscribers + np.arange(count)
        numbers = pool.take(np.maximum.accumulate(spell, axis=0), axis=1)
        self._held = numbers[:, -1].copy()
        return numbers, begins


class Counter:
    """A running total per subscriber that starts again at a reset."""

    def __init__(self, totals: Doubles) -> None:
        self._totals = totals.astype(np.int64)

    def advance(self, amounts: Doubles, resets: Flags) -> Indices:
        """All (polls, subscribers); amounts are not negative."""
        steps = amounts.astype(np.int64)
        running = self._totals + steps.cumsum(axis=0)
        totals: Indices = running - np.maximum.accumulate((running - steps) * resets, axis=0)
        self._totals = totals[-1].copy()
        return totals


def bell(uniform: Doubles) -> Doubles:
    """Uniform numbers made close to standard normal, within ±5 (Tukey's lambda distribution)."""
    return 4.91 * (uniform**0.14 - (1 - uniform) ** 0.14)
