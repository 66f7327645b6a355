"""What ties a share to one round of one federation, so that it is of no use in any other."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cellward.settings import Settings

MAX_VALUES = 2**22
"""The longest update: its squared norm in fixed point still fits the 64-bit ring."""

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
SumEngine = Literal["embedded", "mpspdz"]
Weighting = Literal["public", "total", "secret"]
"""What the aggregator learns of the edges' weights: each one, only their total, or nothing."""
Weight = Annotated[float, Field(ge=1 / 256, le=1)]


class Summing(Settings):
    """How the updates of a round are added up."""

    cohort: int = Field(default=1, ge=1)
    """The fewest edges in a released sum. A trustee's own minimum holds as well."""
    engine: SumEngine = "embedded"
    weighting: Weighting = "public"
    weights: dict[Name, Weight] = Field(default_factory=dict)
    """The public weights. An edge that is not named weighs 1."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.weighting == "secret" and self.engine != "mpspdz":
            raise ValueError("only the mpspdz engine can divide in secret")
        if self.weights and self.weighting != "public":
            raise ValueError("private weights belong in each edge's own settings")
        return self

    @property
    def private_weights(self) -> bool:
        return self.weighting != "public"


class Binding(Settings):
    """The public terms of one sum. Edges sign them, and every trustee holds the sum to them."""

    federation: str = Field(max_length=64)
    round: int = Field(ge=0, lt=2**53)
    digest: str = Field(max_length=64)
    """SHA-256 of the whole order, model included."""
    size: int = Field(ge=1, le=MAX_VALUES)
    """With private weights, the last of these values is the edge's weight."""
    summing: Summing = Summing()

    def fingerprint(self) -> bytes:
        return hashlib.sha256(self.model_dump_json().encode()).digest()


def digest(order: bytes, weights: bytes) -> str:
    """Binds a contribution to the very order and model that the edge saw."""
    return hashlib.sha256(hashlib.sha256(order).digest() + weights).hexdigest()
