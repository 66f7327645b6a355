"""The periods by which a budget is kept. The clock names them, and never the data."""

from datetime import UTC, datetime


def period_at(seconds: float, hours: int) -> str:
    """The name of the period of `hours` that holds this time, in seconds since 1970."""
    start = datetime.fromtimestamp(seconds // (3600 * hours) * 3600 * hours, UTC)
    return f"{start:%Y-%m-%dT%HZ}{period_suffix(hours)}"


def period_suffix(hours: int) -> str:
    return f"/{hours}h"
