"""The periods by which a budget is kept. The clock names them, and never the data."""

import re
from datetime import UTC, datetime


def period_at(seconds: float, hours: int) -> str:
    """The name of the period of `hours` that holds this time, in seconds since 1970."""
    start = datetime.fromtimestamp(seconds // (3600 * hours) * 3600 * hours, UTC)
    return f"{start:%Y-%m-%dT%HZ}/{hours}h"


def period_hours(name: str) -> int | None:
    """The length of the period with this name. None for that of a study, which has no clock."""
    found = re.search(r"/(\d+)h$", name)
    return int(found[1]) if found else None
