"""Keyed pseudonyms. Identifiers are few enough to try them all, so a plain hash hides nothing."""

import hmac
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cellward.errors import CellwardError
from cellward.privacy.secret import SHORTEST


@dataclass(frozen=True)
class Pseudonyms:
    """HMAC-SHA-256, cut to 128 bits. Whoever holds `key` can undo them; nobody else can."""

    key: str = field(repr=False)
    rotation: timedelta | None = None
    """Pseudonyms of different periods cannot be linked. Periods count from 1970, in UTC."""

    def __post_init__(self) -> None:
        if len(self.key) < SHORTEST:
            raise CellwardError(f"A key for pseudonyms needs {SHORTEST} or more characters.")
        if self.rotation is not None and self.rotation <= timedelta(0):
            raise CellwardError("The period of rotation must be positive.")

    def of(self, identifier: str, at: datetime) -> str:
        """32 hexadecimal digits. `at` is the time of the data, which picks the period."""
        period = (at - datetime(1970, 1, 1, tzinfo=UTC)) // self.rotation if self.rotation else ""
        message = f"cellward pseudonym 1:{period}:{identifier}"
        return hmac.digest(self.key.encode(), message.encode(), "sha256")[:16].hex()
