"""The Flower messages: an order with weights out, a sealed contribution back."""

import numpy as np
from flwr.app import ConfigRecord, Message, RecordDict

from cellward.arrays import Floats
from cellward.errors import CellwardError

ORDER = "train"
OFFER = "evaluate"
"""Carries a finished model, and is answered by an empty message."""
ENQUIRY = "query"
"""Asks for an edge's terms."""
ROSTERS_DIFFER = "A trustee would not take the edge's share: hand out the latest roster."
BUDGET_SPENT = "budget spent"
FAILED = "failed"
"""An edge's answer to all that is neither its policy nor its budget, whatever the cause."""


def pack(**fields: bytes) -> RecordDict:
    return RecordDict({"cellward": ConfigRecord(dict(fields))})


def unpack(message: Message, field: str) -> bytes:
    value = message.content.config_records.get("cellward", ConfigRecord()).get(field)
    if not isinstance(value, bytes):
        raise CellwardError(f"The message holds no {field}.")
    return value


def weights_to_bytes(weights: Floats) -> bytes:
    return weights.astype("<f4").tobytes()


def weights_from_bytes(data: bytes, size: int) -> Floats:
    """(size,) finite weights, or a refusal."""
    if len(data) != 4 * size:
        raise CellwardError("The weights do not fit the architecture.")
    weights = np.frombuffer(data, dtype="<f4").astype(np.float32)
    if not np.isfinite(weights).all():
        raise CellwardError("The weights are not finite.")
    return weights
