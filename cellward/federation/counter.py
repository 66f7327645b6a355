"""The highest round that a party has taken part in, which is how it knows a replay."""

import time
from pathlib import Path
from typing import Literal

from cellward.settings import Settings

_DAY = 86_400_000
_UNREACHABLE = 2**48
"""No clock allows such a round. Format 1 had no bound, and so may hold one."""


def highest_round(days_ahead: float = 1) -> int:
    """Round numbers cannot outrun the milliseconds since 1970, so nobody can use them all up."""
    return int(1000 * time.time() + days_ahead * _DAY)


class _Stored(Settings):
    version: Literal[1] = 1
    round: int


class RoundCounter:
    """Only ever rises. With a `path` it is on disk before a claim is granted."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.last = _Stored.load(path).round if path and path.exists() else -1
        if self.last > _UNREACHABLE:
            self._store(highest_round(days_ahead=0))

    def refusal(self, round: int) -> str | None:
        """Why `round` cannot be claimed, as the end of a sentence on the party."""
        if round <= self.last:
            return f"is past round {round}: no replays"
        return f"finds round {round} too high for its clock" if round > highest_round() else None

    def claim(self, round: int) -> bool:
        """Use up `round` and all before it. False if there is a `refusal`."""
        if self.refusal(round):
            return False
        self._store(round)
        return True

    def _store(self, round: int) -> None:
        if self._path:
            _Stored(round=round).save(self._path)
        self.last = round
