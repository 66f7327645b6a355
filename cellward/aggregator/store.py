"""The aggregator's models: numbered, never changed, and one of them current."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cellward.detector.model import Model
from cellward.errors import CellwardError
from cellward.files import whole_folder
from cellward.settings import Settings


class Version(Settings):
    format: Literal[1] = 1
    number: int
    training: str
    time: datetime
    rounds: int
    privacy: str
    """What its training spent on a unit that is at as many edges as it may be."""
    threshold: float | None = None
    units: float | None = None
    """In the whole federation, by its training's noisy count."""


class _Rollback(Settings):
    """Holds until a model newer than `newest` is published."""

    format: Literal[1] = 1
    to: int
    newest: int


class ModelStore:
    def __init__(self, state: Path) -> None:
        self._folder = state / "models"
        self._rollback = state / "rollback.json"

    def versions(self) -> list[Version]:
        return list(map(self.version, self._numbers()))

    def version(self, number: int) -> Version:
        return Version.load(self.folder(number) / "version.json")

    def current(self) -> int | None:
        newest = max(self._numbers(), default=None)
        rollback = _Rollback.load(self._rollback) if self._rollback.exists() else None
        return rollback.to if rollback and rollback.newest == newest else newest

    def folder(self, number: int) -> Path:
        return self._folder / str(number)

    def publish(
        self,
        model: Model,
        training: str,
        rounds: int,
        privacy: str,
        threshold: float | None = None,
        units: float | None = None,
    ) -> Version:
        """The new version is current from the moment that its folder appears."""
        number = max(self._numbers(), default=0) + 1
        version = Version(
            number=number,
            training=training,
            time=datetime.now(UTC),
            rounds=rounds,
            privacy=privacy,
            threshold=threshold,
            units=units,
        )
        with whole_folder(self.folder(number)) as draft:
            model.save(draft)
            version.save(draft / "version.json")
        return version

    def roll_back(self, number: int) -> None:
        """Make `number` current. A running aggregator offers it to the edges."""
        numbers = self._numbers()
        if number not in numbers:
            raise CellwardError(f"There is no model {number}: `cellward models` lists them.")
        Model.load(self.folder(number))
        _Rollback(to=number, newest=numbers[-1]).save(self._rollback)

    def _numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())
