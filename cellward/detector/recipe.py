"""How a model is trained. All of it is public, and the defaults are the default model's."""

from typing import Literal

from pydantic import Field

from cellward.settings import Settings


class Recipe(Settings):
    rounds: int = Field(default=60, ge=1, le=100_000)
    local_steps: int = Field(default=1, ge=1, le=1000)
    batch: int = Field(default=2048, ge=1, description="most units a step, in all edges, expected")
    windows_per_unit: int = Field(default=16, ge=1, le=1024)
    clip: float = Field(default=0.2, gt=0)
    optimiser: Literal["sgd", "adam"] = "sgd"
    learning_rate: float = Field(default=1.1, gt=0)
    slowdown: float = Field(default=0.7, ge=0, le=1, description="share of the rate lost in all")
    momentum: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    averaged: float = Field(default=0.5, ge=0, le=1, description="last share of rounds to average")
    proximal: float = Field(default=0.0, ge=0, le=1, description="FedProx's pull, per local step")
