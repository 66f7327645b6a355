"""What a synthetic network holds and what happens in it."""

from datetime import UTC, datetime
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field, field_validator, model_validator

from cellward.settings import Settings

Attack = Literal["syn", "icmp", "udp", "dns", "gtpu", "slow"]
ATTACKS: tuple[Attack, ...] = get_args(Attack)
"""In the order of `attack_number`, which counts from 1."""

POLL = 5.14
"""Seconds between a subscriber's rows, as in NCSRD-DS-5GDDoS."""


class Scenario(Settings):
    """The same scenario gives the same rows. Times within it are minutes after `start`."""

    subscribers: int = Field(default=1000, ge=1, le=1_000_000)
    cells: int = Field(default=8, ge=1, le=10_000)
    minutes: float = Field(default=30, ge=1, le=366 * 24 * 60)
    start: datetime = datetime(2025, 1, 6, 12, tzinfo=UTC)
    """Another start gives the same subscribers with fresh traffic and other attackers."""
    seed: int = Field(default=0, ge=0)
    flash_crowd: bool = True

    attacks: tuple[Attack, ...] = ()
    attacker_share: float = Field(default=0.05, gt=0, le=1)
    """Divided evenly among the attacks, with at least one attacker for each."""
    attack_at: float | None = Field(default=None, ge=0)
    """When all attacks start. By default each picks its own time."""
    attack_minutes: float | None = Field(default=None, ge=0.5)
    ramp: bool = False
    """Attacks grow from a thousandth of their strength to all of it as they run."""

    shift_at: float | None = Field(default=None, ge=0)
    """From then on, every subscriber's ordinary traffic and path loss change."""
    shift_traffic: float = Field(default=3, gt=0, le=100, description="factor")
    shift_loss: float = Field(default=8, ge=-40, le=40, description="dB")

    @field_validator("start")
    @classmethod
    def _in_utc(cls, start: datetime) -> datetime:
        if not 1971 <= start.year <= 2200:
            raise ValueError("the year must lie between 1971 and 2200")
        return start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)

    @field_validator("attacks")
    @classmethod
    def _each_once(cls, attacks: tuple[Attack, ...]) -> tuple[Attack, ...]:
        return tuple(kind for kind in ATTACKS if kind in attacks)

    @model_validator(mode="after")
    def _events_fit(self) -> Self:
        if len(self.attacks) > self.subscribers:
            raise ValueError("each attack needs an attacker: add subscribers or name fewer attacks")
        if not self.attacks and (self.ramp or self.attack_minutes or self.attack_at is not None):
            raise ValueError("there is nothing to time or ramp: name the attacks too")
        if (self.attack_at or 0) + max(self.attack_length, 0.5) > self.minutes:
            raise ValueError("the attacks do not fit in the period: add minutes or move them")
        if self.shift_at is not None and self.shift_at >= self.minutes:
            raise ValueError("the shift comes after the period: add minutes or move it")
        return self

    @property
    def polls(self) -> int:
        """Rows of a subscriber that has no gap."""
        return int(self.minutes * 60 / POLL)

    @property
    def attack_length(self) -> float:
        """Minutes: an hour as in the real capture, or less where the period is short."""
        room = self.minutes - (self.attack_at or 0)
        return self.attack_minutes or min(60, self.minutes / 2, room)

    def chance(self, purpose: Literal["ordinary", "radio", "attacks"]) -> np.random.Generator:
        """Separate streams, so that an attack or a shift changes nothing but what it touches."""
        milliseconds = int(self.start.timestamp() * 1000)
        return np.random.default_rng([self.seed, milliseconds, *purpose.encode()])
