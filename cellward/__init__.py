"""Private, federated anomaly detection for 5G telemetry."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Flower reads these when it is first imported, and otherwise calls home.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

if TYPE_CHECKING:
    from cellward.errors import CellwardError
    from cellward.studies.demonstration import demo
    from cellward.studies.evaluation import evaluate
    from cellward.studies.scoring import score
    from cellward.studies.training import train

__all__ = ["CellwardError", "demo", "evaluate", "score", "train"]

_HOMES = {
    "CellwardError": "errors",
    "demo": "studies.demonstration",
    "evaluate": "studies.evaluation",
    "score": "studies.scoring",
    "train": "studies.training",
}


def __getattr__(name: str) -> object:
    """Import a verb on first use, so that each pays only for the libraries that it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module 'cellward' has no attribute {name!r}")
    return getattr(import_module(f"cellward.{_HOMES[name]}"), name)
