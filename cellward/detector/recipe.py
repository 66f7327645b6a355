"""How a model is trained. All of it is public."""

from typing import Literal

from pydantic import Field

from cellward.settings import Settings


class Recipe(Settings):
    rounds: int = Field(default=60, ge=1, le=100_000)
    local_steps: int = Field(default=1, ge=1, le=1000)
    batch: int = Field(default=1024, ge=1, description="most units a step, in all edges, expected")
    windows_per_unit: int = Field(default=16, ge=1, le=1024)
    clip: float = Field(default=0.1, gt=0)
    optimiser: Literal["momentum", "adam"] = "adam"
    learning_rate: float = Field(default=0.02, gt=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    averaged: float = Field(default=0.0, ge=0, le=1, description="last share of rounds to average")
    local_learning_rate: float = Field(default=0.05, gt=0, description="between local steps")
    proximal: float = Field(default=0.0, ge=0, description="FedProx's pull to the round's model")
