"""The highest round that a party has taken part in, which is how it knows a replay."""

from pathlib import Path
from typing import Literal

from cellward.settings import Settings


class _Stored(Settings):
    version: Literal[1] = 1
    round: int


class RoundCounter:
    """Only ever rises. With a `path` it is on disk before a claim is granted."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.last = _Stored.load(path).round if path and path.exists() else -1

    def claim(self, round: int) -> bool:
        """Use up `round` and all before it. False if it was used up already."""
        if round <= self.last:
            return False
        if self._path:
            _Stored(round=round).save(self._path)
        self.last = round
        return True
