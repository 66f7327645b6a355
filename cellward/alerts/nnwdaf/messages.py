"""The parts of a consumer's request that the edge acts on, under their 3GPP names."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from cellward.alerts.records import Label
from cellward.errors import CellwardError
from cellward.settings import first_problem

EVENT = "ABNORMAL_BEHAVIOUR"
Features = Annotated[str, Field(pattern=r"^[A-Fa-f0-9]{0,64}$")]
Period = Annotated[int, Field(ge=1, le=31_536_000)]
Count = Annotated[int, Field(ge=1)]
AnalyticsType = Literal["MOBILITY", "COMMUN", "MOBILITY_AND_COMMUN"]


class Rejected(CellwardError):
    """With the `cause` that a ProblemDetails carries."""

    def __init__(self, message: str, cause: str = "MANDATORY_IE_INCORRECT") -> None:
        super().__init__(message)
        self.cause = cause


class Message(BaseModel):
    """Unknown members are dropped, not refused: a consumer may be of a later release."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    @classmethod
    def from_query(cls, name: str, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise Rejected(f"{name}: {first_problem(error)}", "INVALID_QUERY_PARAM") from None


class Target(Message):
    anyUe: bool | None = None
    supis: list[Label] | None = Field(default=None, min_length=1, max_length=10_000)


class Requirement(Message):
    excepId: Label
    excepLevel: int | None = None


class Reporting(Message):
    startTs: AwareDatetime | None = None
    endTs: AwareDatetime | None = None
    maxObjectNbr: Count | None = None
    maxSupiNbr: Count | None = None


class EventFilter(Message):
    excepIds: list[Label] | None = Field(default=None, min_length=1, max_length=16)
    exptAnaType: AnalyticsType | None = None


class EventSubscription(Message):
    event: Label
    tgtUe: Target | None = None
    excepRequs: list[Requirement] | None = Field(default=None, min_length=1, max_length=16)
    exptAnaType: AnalyticsType | None = None
    notificationMethod: Literal["PERIODIC", "THRESHOLD"] | None = None
    repetitionPeriod: Period | None = None


class EventRequest(Message):
    immRep: bool | None = None
    notifMethod: Literal["PERIODIC", "ONE_TIME", "ON_EVENT_DETECTION"] | None = None
    repPeriod: Period | None = None
    maxReportNbr: Count | None = None
    monDur: AwareDatetime | None = None


class Subscription(Message):
    eventSubscriptions: list[EventSubscription] = Field(min_length=1, max_length=16)
    notificationURI: str = Field(max_length=2000)
    evtReq: EventRequest | None = None
    notifCorrId: Label | None = None
    supportedFeatures: Features | None = None

    @property
    def request(self) -> EventRequest:
        return self.evtReq or EventRequest()

    def period(self, event: EventSubscription) -> int | None:
        """Seconds between reports, or None for a report on each change. `evtReq` overrides."""
        method = self.request.notifMethod or event.notificationMethod
        if method != "PERIODIC":
            return None
        period = self.request.repPeriod or event.repetitionPeriod
        if period is None:
            raise Rejected("A periodic report needs its period.", "MANDATORY_IE_MISSING")
        return period


def shared_features(theirs: str, ours: int) -> str:
    """The hexadecimal mask of both sides, where the edge has only the feature number `ours`."""
    return f"{int(theirs or '0', 16) & (1 << ours - 1):x}"
