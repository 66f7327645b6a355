"""The `[live]` table of an edge's TOML file."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from cellward.errors import CellwardError
from cellward.privacy.anonymisation import Masking
from cellward.settings import Located, Settings
from cellward.telemetry import names
from cellward.telemetry.mapping import NONE, ROLES, Columns, Mapping
from cellward.telemetry.streams.places import Measurement, Stream, Topic, TopicName, stream_at


def _from_url(value: object, info: ValidationInfo) -> object:
    if isinstance(value, Topic | Measurement):
        return value
    try:
        return stream_at(str(value), Path(info.context or "."))
    except CellwardError as error:
        raise ValueError(str(error)) from None


class Keep(Settings):
    """The telemetry that is kept for training."""

    hours: float = Field(default=2, gt=0)
    share: float = Field(default=1, gt=0, le=1, description="of the subscribers")
    rows: int = Field(default=2_000_000, ge=1000)
    warmup_minutes: float = Field(default=20, ge=0)
    """The edge joins the federation once it has this much, since each training spends budget."""


class Live(Settings):
    source: Annotated[Stream, BeforeValidator(_from_url)]
    run: Located | None = None
    """Gives the columns, and the model until the edge keeps one of the federation's."""
    columns: Columns = Columns()
    federate: bool | None = None
    """By default, unless there is a run and no kit."""

    group: str | None = None
    keyed: bool = False
    """All messages of a subscriber are in one partition, so replicas can share the partitions."""
    session_seconds: float = Field(default=15, ge=1, le=1800)
    dead_letters: TopicName | None = None
    dead_letter_bodies: bool = False
    """Dead letters carry their message and quote from it, raw identifiers included."""
    copy_to: Annotated[Measurement, BeforeValidator(_from_url)] | None = None
    scores_to: Annotated[Measurement, BeforeValidator(_from_url)] | None = None

    lateness_seconds: float | None = Field(default=None, ge=0)
    silence_seconds: float | None = Field(default=None, gt=0)
    checkpoint_seconds: float = Field(default=5, ge=0.1, le=60)
    most_subscribers: int = Field(default=500_000, ge=1, le=10_000_000)
    outbox_megabytes: float = Field(default=1000, gt=0)
    keep: Keep = Keep()
    anonymise: Masking | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = self.columns
        if not (self.run or (given.time and given.entity and given.features and given.max_gap)):
            raise ValueError("name a run, or give time, entity, features and max_gap as columns")
        if self.federate is False and not self.run:
            raise ValueError("without a federation the edge needs a model: name a run")
        if self.run and (given.features or given.counters):
            raise ValueError("the run decides the features: take them out of the columns")
        written = [str(place) for place in (self.source, self.copy_to, self.scores_to) if place]
        if len(set(written)) < len(written):
            raise ValueError("source, copy_to and scores_to must differ")
        if self.dead_letters == self.source.name:
            raise ValueError("dead letters need a topic of their own")
        if self.dead_letter_bodies and self.anonymise:
            raise ValueError("dead_letter_bodies would undo anonymise: leave one of them out")
        return self

    def mapping(self, trained: Mapping | None) -> Mapping:
        """The run's mapping under the columns given here. A stream is never guessed at."""
        given = self.columns.model_dump(exclude_none=True)
        declined = [role for role in ROLES if given.get(role, "").lower() == NONE]
        if trained is None:
            counters = tuple(filter(names.is_counter, given["features"]))
            known: dict[str, Any] = dict.fromkeys(("profile", *ROLES)) | {
                "counters": counters,
                "declined": (),
                "rnti_with_cell": True,
            }
        else:
            known = dict(trained)
        declined += [role for role in known["declined"] if role not in given]
        mapping = Mapping.checked(
            **known | given | dict.fromkeys(declined) | {"declined": declined}
        )
        if mapping.time is None:
            raise CellwardError("A stream needs times: name their column as live.columns.time.")
        if self.lateness(mapping) > 50 * mapping.max_gap:
            raise CellwardError(f"lateness_seconds may be {50 * mapping.max_gap:g} at most.")
        return mapping

    def lateness(self, mapping: Mapping) -> float:
        """Seconds by which a row may trail its subscriber's newest: some six rows by default."""
        return 2 * mapping.max_gap if self.lateness_seconds is None else self.lateness_seconds

    def silence(self, mapping: Mapping) -> float:
        return self.silence_seconds or max(60, 4 * mapping.max_gap)
