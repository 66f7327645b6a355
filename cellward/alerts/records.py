"""What the store holds and the API carries."""

from datetime import datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import AwareDatetime, ConfigDict, Field, model_validator

from cellward.alerts.incidents import Incident
from cellward.settings import Settings

State = Literal["open", "acknowledged", "resolved", "false_positive"]
Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Label = Annotated[str, Field(min_length=1, max_length=256)]
Comment = Annotated[str, Field(max_length=4000)]
MAX_PAGE = 10_000


class StoredIncident(Incident):
    reference: str
    """Random. It stands for `id` beside a pseudonym, since `id` is a hash of the subscriber."""
    ongoing: bool
    """Whether the detector still sees it, whatever an analyst has said."""
    state: State
    severity: Severity
    reasons: tuple[str, ...]
    """What moved the severity away from medium."""
    campaign: str | None
    silenced: bool

    @property
    def active(self) -> bool:
        return self.ongoing and self.state in ("open", "acknowledged")


class Campaign(Settings):
    """Incidents of many subscribers that were raised in one cell at one time."""

    id: str
    cell: str
    start: datetime
    founded: datetime
    """When the incident that completed it was raised."""
    end: datetime
    subscribers: int
    severity: Severity
    active: bool
    """Whether one of its incidents is ongoing and has no verdict."""


class Notice(Settings):
    """Trouble with the edge itself, such as a silent source or drift."""

    kind: Label
    message: Comment
    severity: Severity
    start: datetime
    active: bool


class Event(Settings):
    """An entry of the outbox."""

    id: str
    at: datetime
    change: Literal["opened", "updated", "closed"]
    subject: StoredIncident | Campaign | Notice
    earlier_severity: Severity | None = None


class Filter(Settings):
    """Which incidents to list. An empty field lets all pass."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns about a model that is built late.

    states: tuple[State, ...] = ()
    severities: tuple[Severity, ...] = ()
    entity: Label | None = None
    search: Label | None = None
    """A part of the subscriber's identifier, or the id under which a sink knows the incident."""
    cell: Label | None = None
    campaign: Label | None = None
    ongoing: bool | None = None
    silenced: bool | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    order: Literal["newest", "gravest"] = "newest"
    """Which come first. Among equally severe ones it is the newest."""
    limit: int = Field(default=500, ge=0, le=MAX_PAGE)
    offset: int = Field(default=0, ge=0, lt=2**62)


class Page(Settings):
    incidents: list[StoredIncident]
    total: int


class Action(Settings):
    """What somebody did."""

    at: datetime
    actor: Label
    action: str
    subject: str
    comment: Comment = ""

    @property
    def on_incident(self) -> bool:
        """Whether `subject` is an incident's id."""
        return self.action in ("comment", *get_args(State))


class Silence(Settings):
    """Keeps incidents from the sinks; they are still stored. Without entity and cell: all."""

    entity: Label | None = None
    cell: Label | None = None
    start: AwareDatetime
    end: AwareDatetime
    maintenance: bool = False
    """A silence holds while the clock is between `start` and `end`. A maintenance window holds
    for the incidents that lie wholly between them, however late their data arrives."""
    comment: Comment = ""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.end <= self.start:
            raise ValueError("a silence must end after it starts")
        return self


class StoredSilence(Silence):
    id: int
    actor: str


class WatchList(Settings):
    """Subscribers or cells whose incidents matter more, or less."""

    name: Label
    shift: int = Field(default=1, ge=-3, le=3)
    """Steps of severity."""
    subscribers: tuple[Label, ...] = ()
    prefixes: tuple[Label, ...] = ()
    """Such as the type allocation code of a device model."""
    cells: tuple[Label, ...] = ()
    expires: AwareDatetime | None = None


class AppliedThreshold(Settings):
    value: float
    model: Label
    """Scores of different models do not compare, so it holds for this one alone."""
    actor: Label
    at: datetime


class ReplicaStatus(Settings):
    """What one replica of the edge says about itself."""

    replica: str
    at: datetime
    model: str | None = None
    threshold: float | None = None
    subscribers: int = 0
    records: int = 0
    records_per_second: float | None = None
    dead_letters: int = 0
    lag_records: int | None = None
    lag_seconds: float | None = None
    unit: str | None = None
    epsilon_budget: float | None = None
    epsilon_left: float | None = None
    """In the current period."""
    epsilon_total: float | None = None
    """Spent over all periods. Like the others, it is composed over the edges."""
    epsilon_year: float | None = None
    """Spent in the last 365 days."""
    epsilon_year_cap: float | None = None
    year_left: float | None = None
    """The unspent share of that cap."""
    round: int | None = None


class SinkStatus(Settings):
    name: str
    waiting: int
    delivered: int
    lost: int
    """Refused for good by the sink, or pushed out of a full outbox."""
    trouble: str | None


class Status(Settings):
    replicas: list[ReplicaStatus]
    sinks: list[SinkStatus]
    notices: list[Notice]
    incidents: dict[State, int]


class Rules(Settings):
    """How incidents are graded, grouped and kept."""

    campaign_subscribers: int = Field(default=5, ge=2)
    campaign_seconds: float = Field(default=300, gt=0, le=86_400)
    lasting_seconds: float = Field(default=900, gt=0)
    keep_days: float = Field(default=90, gt=0, le=3650)
    keep_incidents: int = Field(default=200_000, ge=1)
    outbox_days: float = Field(default=7, gt=0, le=3650)
    outbox_events: int = Field(default=200_000, ge=1)
