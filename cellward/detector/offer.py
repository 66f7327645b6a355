"""A finished model as the aggregator offers it to the edges. Its weights travel beside it."""

from typing import Literal

from pydantic import Field

from cellward.detector.architecture import Architecture
from cellward.settings import Settings


class Offer(Settings):
    format: Literal[1] = 1
    version: int = Field(ge=1, lt=2**31)
    features: tuple[str, ...]
    architecture: Architecture
    threshold: float | None = None
    """The federation's ROC threshold, if the training paid for one."""
