"""The settings of anonymisation. They hold no secret, so they can be shared."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cellward.settings import Located, Settings

FILE = "anonymisation.json"
DEFAULT_K = 5


class Masking(Settings):
    """What can be done to each row by itself, and so to a stream too."""

    key: Located | None = None
    """The file with the pseudonyms' key, which is made on first use."""
    rotation_hours: int | None = Field(default=None, ge=1, le=100_000)
    bins: dict[str, Annotated[float, Field(ge=1e-6, le=1e12)]] = Field(default_factory=dict)
    """For a column, the width to which its values are rounded down; seconds for the time."""
    prefixes: dict[str, Annotated[int, Field(ge=1, le=256)]] = Field(default_factory=dict)
    """For a column, how many leading characters stay."""

    @model_validator(mode="after")
    def _has_one_rule_a_column(self) -> Self:
        if self.bins.keys() & self.prefixes.keys():
            raise ValueError("a column takes bins or a prefix, not both")
        return self

    @property
    def rotation(self) -> timedelta | None:
        return timedelta(hours=self.rotation_hours) if self.rotation_hours else None


class LocationBudget(Settings):
    """Geo-indistinguishability: places d km apart give the same output within e^(ε·d)."""

    epsilon: float = Field(default=1, ge=0.01, le=100, description="per km, of one report")
    trace_epsilon: float = Field(default=5, le=1e9, description="per km, of a subscriber's trace")

    @model_validator(mode="after")
    def _pays_for_one_report(self) -> Self:
        if self.trace_epsilon < self.epsilon:
            raise ValueError("the ε of a trace must be at least that of one report")
        return self

    @property
    def reports(self) -> int:
        """How many the budget of a trace pays for."""
        return int(self.trace_epsilon / self.epsilon + 1e-9)


class Anonymisation(Masking):
    format: Literal[1] = 1
    time: str | None = None
    entity: str | None = None
    identifiers: tuple[str, ...] = ()
    """Columns to give pseudonyms, beside those that are recognised."""
    keep: tuple[str, ...] = ()
    """Columns that only seem to hold identifiers, quasi-identifiers or places."""
    drop: tuple[str, ...] = ()
    quasi: tuple[str, ...] = ()
    """Columns that may single someone out together, beside the generalised and recognised ones."""
    k: int | None = Field(default=None, ge=1)
    """By default `DEFAULT_K`, and no check of a table without quasi-identifiers."""
    suppress: bool = False
    """Leave out the rows that fail the k-anonymity check, in place of refusing the table."""
    locations: LocationBudget = LocationBudget()
