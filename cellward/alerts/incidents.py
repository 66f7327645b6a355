"""One subscriber's stretch of alerts, long enough to tell an analyst."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from pydantic import Field

from cellward.alerts.evidence import Episodes, accumulate, no_evidence
from cellward.arrays import Floats, Indices
from cellward.settings import Settings
from cellward.telemetry.table import Telemetry

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Explanation(Settings):
    sentence: str
    """In real units. It may go to sinks, so it names no subscriber."""
    shares: dict[str, float]
    """Each KPI's part of the score beyond `activity`; they add up to 1."""
    activity: float = 0
    """The part of the score that is due to being active, at any values."""
    steps: tuple[float, ...] = ()
    """The part of each sample of the window that raised the incident, oldest first."""
    private: bool = False
    """Whether the model behind it is known to be differentially private. Sinks get no other."""

    def of_whole(self) -> dict[str, float]:
        """The parts of the whole score: each KPI's, and that of being active."""
        kpis = {kpi: share * (1 - self.activity) for kpi, share in self.shares.items()}
        return kpis | {"being active": self.activity} if self.activity else kpis


class Threat(Settings):
    """The kind of attack that an incident resembles."""

    label: str
    confidence: float = Field(ge=0, le=1)


class Incident(Settings):
    id: str
    """Follows from `entity` and `start`, so scoring the same data again repeats it."""
    entity: str
    start: datetime
    """The first alert."""
    raised: datetime
    """When the evidence sufficed."""
    end: datetime
    """The last alert."""
    alerts: int
    peak_score: float
    cell: str | None = None
    explanation: Explanation | None = None
    threat: Threat | None = None


def find_incidents(
    telemetry: Telemetry, ends: Indices, scores: Floats, threshold: float, window: int
) -> list[Incident]:
    """The incidents among the (windows,) `scores` that end at the rows `ends`, oldest first."""
    episodes = find_episodes(telemetry, ends, scores, threshold, window)
    found = as_incidents(episodes, telemetry.subscribers)
    return sorted(found, key=lambda incident: (incident.start, incident.entity))


def find_episodes(
    telemetry: Telemetry, ends: Indices, scores: Floats, threshold: float, window: int
) -> Episodes:
    """The same incidents as an array, for a caller that only counts them."""
    state = no_evidence(len(telemetry.subscribers))
    closed = accumulate(
        state,
        telemetry.subscriber[ends],
        telemetry.time[ends],
        scores,
        threshold,
        window,
        telemetry.mapping.max_gap * 1e6,
    )
    return np.concatenate([closed, state[state["open"]]])


def as_incidents(episodes: Episodes, subscribers: Sequence[str]) -> list[Incident]:
    return [
        Incident(
            id=hashlib.sha256(f"{start} {subscribers[owner]}".encode()).hexdigest()[:20],
            entity=subscribers[owner],
            start=moment(start),
            raised=moment(raised),
            end=moment(end),
            alerts=alerts,
            peak_score=peak,
        )
        for owner, start, raised, end, alerts, peak in episodes[
            ["subscriber", "start", "raised", "end", "alerts", "peak"]
        ].tolist()
    ]


def raising_rows(incidents: Sequence[Incident], telemetry: Telemetry, window: int) -> Indices:
    """(incidents,) the row that ends the window which raised each, or -1 if that window is gone."""
    rows = np.full(len(incidents), -1)
    owned = rows_of_each(telemetry, [incident.entity for incident in incidents])
    for index, (incident, own) in enumerate(zip(incidents, owned, strict=True)):
        time, raised = telemetry.time[own], micros(incident.raised)
        row = np.searchsorted(time, raised)
        if window - 1 <= row < len(time) and time[row] == raised:
            rows[index] = own.start + row
    return rows


def rows_of_each(telemetry: Telemetry, entities: Sequence[str]) -> list[slice]:
    """Empty for a subscriber that `telemetry` does not know."""
    position = {name: index for index, name in enumerate(telemetry.subscribers)}
    owners = np.array([position.get(entity, -1) for entity in entities], np.int64)
    first, stop = np.searchsorted(telemetry.subscriber, [owners, owners + 1]).tolist()
    return list(map(slice, first, stop))


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def micros(time: datetime) -> int:
    """The inverse of `moment`."""
    return (time - _EPOCH) // timedelta(microseconds=1)
