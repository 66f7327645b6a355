"""The aggregator's TOML file, and the job that follows from it."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from cellward.aggregator.job import Job
from cellward.detector import presets
from cellward.errors import CellwardError
from cellward.federation.address import Address
from cellward.federation.binding import Summing
from cellward.federation.kit import PartySettings
from cellward.federation.roster import Role
from cellward.files import read_whole
from cellward.privacy.plan import Budget
from cellward.settings import Settings


class Training(Settings):
    """Any change to these settings starts a new training."""

    label: str = ""
    every_hours: int | None = Field(default=None, ge=1)
    features: tuple[str, ...] = Field(min_length=1)
    preset: str = "default"
    window: int | None = None
    recipe: dict[str, object] = Field(default_factory=dict)
    """What differs from the preset's recipe."""
    budget: Budget = Budget()
    partitioned: bool = False
    """No subscriber is ever seen by two edges. It saves noise only if the edges say so too."""
    noise_shares: int = Field(default=1, ge=1)
    shared_threshold: bool = False
    """Spend part of the budget on a ROC threshold for the edges that have no labels."""
    importance: bool = False
    """Spend a tenth of the budget on the KPIs' importance across the edges."""

    @field_validator("preset")
    @classmethod
    def _maybe_a_file(cls, preset: str, info: ValidationInfo) -> str:
        path = Path(info.context or ".", preset)
        return str(path.resolve()) if path.is_file() else preset

    @model_validator(mode="after")
    def _makes_a_job(self) -> Self:
        try:
            self.job(edges=1)
        except CellwardError as error:
            raise ValueError(str(error)) from None
        return self

    def job(self, edges: int) -> Job:
        preset = presets.preset(self.preset, len(self.features), self.window)
        return Job(
            features=self.features,
            architecture=preset.architecture,
            recipe=preset.recipe.changed(**self.recipe),
            budget=self.budget,
            edges=edges,
            overlap=1 if self.partitioned or self.budget.unit == "window" else edges,
            noise_shares=self.noise_shares,
            shared_threshold=self.shared_threshold,
            importance=self.importance,
        )

    def name(self, now: float) -> str:
        """Of the training that is due at `now`, in seconds since 1970."""
        turn = int(now // (3600 * self.every_hours)) if self.every_hours else 0
        return f"{self._digest}-{turn}"

    def made(self, training: str) -> bool:
        """Whether the training of that name had these settings."""
        return training.startswith(f"{self._digest}-")

    @cached_property
    def _digest(self) -> str:
        """Of what the operator wrote. An upgrade that changes a default must spend no budget."""
        given = self.model_dump(mode="json", exclude_defaults=True)
        if Path(self.preset).is_absolute():
            given["preset"] = read_whole(Path(self.preset)).hex()
        return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:12]


class _Summing(Summing):
    cohort: int = Field(default=3, ge=2)


class AggregatorSettings(PartySettings):
    ROLE: ClassVar[Role] = "aggregator"

    listen: Address
    edge_seconds: float = Field(default=120, gt=0, le=3600)
    """How long a round waits for the slowest edge."""
    trustee_seconds: float = Field(default=120, gt=0)
    sum: _Summing = _Summing()
    training: Training
