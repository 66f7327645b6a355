"""Which columns of a table mean what."""

from typing import Literal, Self

from pydantic import Field

from cellward.settings import Settings

ROLES = ("time", "entity", "label", "cell")
NONE = "none"
"""Given for a role, this says that no column fills it."""


class Columns(Settings):
    """What a user says about a table. Whatever is left out comes from the recognised profile."""

    time: str | None = None
    time_format: str | None = None
    """For strptime, where times are not ISO 8601."""
    entity: str | None = None
    label: str | None = None
    cell: str | None = None
    features: tuple[str, ...] | None = None
    counters: tuple[str, ...] | None = None
    max_gap: float | None = Field(default=None, gt=0, description="seconds")


class Mapping(Settings):
    """The settled meaning of a table's columns, which a run remembers."""

    profile: str | None
    time: str | None
    entity: str | None
    label: str | None
    cell: str | None
    features: tuple[str, ...] = Field(min_length=1)
    counters: tuple[str, ...]
    max_gap: float = Field(gt=0, description="seconds between rows that still share a window")
    time_format: str | None = None
    declined: tuple[str, ...] = ()
    """The roles that the user left empty on purpose, which no well-known name may fill."""
    gap_rule: Literal["given", "fitted", "per subscriber"] = "given"
    """Where `max_gap` comes from. Reading under "per subscriber" gives each subscriber a gap of
    its own, and a mapping that is "fitted": its `max_gap` is the usual one among them."""
    rnti_with_cell: bool = False
    """Whether every RNTI is named cell/RNTI. Older runs name so only those that cells share."""

    def for_training(self) -> Self:
        """A fitted `max_gap` follows from all subscribers, so no training may depend on it."""
        return self.changed(gap_rule="per subscriber") if self.gap_rule == "fitted" else self
