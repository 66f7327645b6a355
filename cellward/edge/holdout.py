"""Which rows train the model, and which are kept back to fit the threshold."""

import hashlib

import numpy as np

from cellward.arrays import Flags, Indices
from cellward.telemetry.table import Telemetry

_PARTS = 5
_LONGEST_BLOCK = 4


def lots(telemetry: Telemetry, purpose: bytes) -> Indices:
    """(subscribers,) numbers that look random, yet depend on each one's own identifier alone."""
    digests = b"".join(
        hashlib.blake2b(name.encode(), digest_size=4, person=purpose).digest()
        for name in telemetry.subscribers
    )
    return np.frombuffer(digests, dtype="<u4").astype(np.int64)


def benign(telemetry: Telemetry) -> Flags:
    """(rows,) not labelled as an attack."""
    return np.ones(len(telemetry.time), bool) if telemetry.attack is None else ~telemetry.attack


def held_out(telemetry: Telemetry, window: int) -> Flags:
    """(rows,) every fifth block of each subscriber's rows, a block being one to four windows.

    So every subscriber trains, the blocks cover all hours, and no subscriber moves another's.
    """
    owner = telemetry.subscriber
    counts = np.bincount(owner, minlength=len(telemetry.subscribers))
    block = np.clip(counts // _PARTS, window, _LONGEST_BLOCK * window)
    position = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    kept: Flags = (position // block[owner] + lots(telemetry, b"holdout")[owner]) % _PARTS == 0
    return kept
