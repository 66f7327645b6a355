"""What the aggregator asks an edge before it plans a training, and the answer. Both are public."""

from typing import Literal

from pydantic import Field

from cellward.detector.order import Task
from cellward.privacy.balance import Balance
from cellward.settings import Settings


class Enquiry(Settings):
    format: Literal[1] = 1
    started: float
    """When the training would begin, in seconds since 1970."""
    edges: int = Field(ge=1, le=1_000_000)
    """On the aggregator's roster."""


class Terms(Settings):
    """What the edge's policy allows, and what its ledger has left."""

    format: Literal[1] = 1
    tasks: tuple[Task, ...]
    trustee_keys: tuple[str, ...]
    """Those to which it would seal its shares."""
    balance: Balance
