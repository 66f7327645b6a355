"""An edge whose state came back from a backup. Its ledger may have forgotten what it spent."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cellward.edge.source import Source
from cellward.privacy.ledger import BudgetSpent
from cellward.telemetry.table import Telemetry

RESTORED = "restored"
"""An empty file that the operator touches. A copy of it is never older, so it errs safely."""


def trains_from(state: Path, period_hours: int) -> datetime | None:
    """The start of the first period after the last restoring, if there was one."""
    if not (state / RESTORED).exists():
        return None
    period = 3600 * period_hours
    return datetime.fromtimestamp(((state / RESTORED).stat().st_mtime // period + 1) * period, UTC)


@dataclass(frozen=True)
class Unspent:
    """A `Source` of the periods of which the ledger knows all."""

    source: Source
    start: datetime | None

    def read(self) -> Telemetry:
        telemetry = self.source.read()
        if self.start is None:
            return telemetry
        if not (later := telemetry.time >= int(self.start.timestamp()) * 10**6).any():
            raise BudgetSpent(f"It was restored, and trains only on data from {self.start} on.")
        return telemetry.take(later)
