"""Incidents as AbnormalBehaviour: who, which exception, at which level."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from cellward.alerts import queries
from cellward.alerts.database import Database
from cellward.alerts.followed import Followed
from cellward.alerts.incidents import micros
from cellward.alerts.nnwdaf.messages import AnalyticsType, Rejected, Reporting, Requirement, Target
from cellward.alerts.pseudonyms import IncidentPseudonyms
from cellward.alerts.records import SEVERITIES, Event, Severity, StoredIncident
from cellward.alerts.settings import NnwdafSettings

Json = dict[str, Any]
MAX_INCIDENTS = 50_000
_REALM = "@cellward.invalid"
_MOBILITY = {
    "UNEXPECTED_UE_LOCATION",
    "PING_PONG_ACROSS_CELLS",
    "UNEXPECTED_WAKEUP",
    "UNEXPECTED_RADIO_LINK_FAILURES",
}
_COMMUN = {
    "UNEXPECTED_LONG_LIVE_FLOW",
    "UNEXPECTED_LARGE_RATE_FLOW",
    "UNEXPECTED_WAKEUP",
    "SUSPICION_OF_DDOS_ATTACK",
    "WRONG_DESTINATION_ADDRESS",
    "TOO_FREQUENT_SERVICE_ACCESS",
}
_TYPES = {"MOBILITY": _MOBILITY, "COMMUN": _COMMUN, "MOBILITY_AND_COMMUN": _MOBILITY | _COMMUN}


class _Finding(NamedTuple):
    exception: str
    level: int
    trend: str
    supi: str


@dataclass(frozen=True)
class Interest:
    supis: frozenset[str] | None
    """None for any."""
    least_levels: dict[str, int]
    """By exception."""

    def covers(self, exception: str, level: int, supi: str) -> bool:
        return (
            exception in self.least_levels
            and level >= self.least_levels[exception]
            and (self.supis is None or supi in self.supis)
        )


class Behaviours:
    def __init__(
        self, settings: NnwdafSettings, database: Database, names: IncidentPseudonyms
    ) -> None:
        self._settings, self._database, self._pseudonyms = settings, database, names
        self.supis = Followed(settings.supis, _supi_table) if settings.supis else None

    def interest(
        self, target: Target | None, wanted: list[Requirement] | None, kind: AnalyticsType | None
    ) -> Interest:
        """What a request asks for. One that nothing could ever match is refused."""
        if target is None or not (target.anyUe or target.supis):
            raise Rejected("The target needs anyUe or supis.", "MANDATORY_IE_MISSING")
        if (wanted is None) == (kind is None):
            raise Rejected("Give either the exceptions or exptAnaType.", "MANDATORY_IE_MISSING")
        supis = None if target.anyUe else frozenset(target.supis or ())
        if supis and not (
            self.supis or self._settings.imsis or all(one.endswith(_REALM) for one in supis)
        ):
            raise Rejected("This edge gives out pseudonyms, not SUPIs: ask for anyUe.")
        levels = {one.excepId: max(one.excepLevel or 1, 1) for one in wanted or ()}
        levels |= dict.fromkeys(_TYPES[kind] if kind else (), 1)
        known = {self._settings.exception, *self._settings.exceptions.values()}
        if all(levels.get(one, len(SEVERITIES) + 1) > len(SEVERITIES) for one in known):
            raise Rejected(f"This edge reports {', '.join(sorted(known))}, at levels 1 to 4.")
        return Interest(supis, levels)

    def changes(self, interest: Interest, events: list[Event]) -> list[Json]:
        """In the order of `events`. Level 0 says that the behaviour is over."""
        findings = []
        for event in events:
            incident = event.subject
            if not isinstance(incident, StoredIncident):
                continue
            if event.change == "updated" and not incident.active:
                continue
            level = 0 if event.change == "closed" else _level(incident.severity)
            earlier = _level(event.earlier_severity or incident.severity)
            rising = event.change == "opened" or level > earlier
            trend = "UP" if rising else "DOWN" if level < earlier else "STABLE"
            exception, supi = self._exception(incident), self._supi(incident)
            if interest.covers(exception, max(level, earlier), supi):
                findings.append(_Finding(exception, level, trend, supi))
        return _grouped(findings)

    def standing(self, interest: Interest, asked: Reporting | None = None) -> list[Json]:
        """Who behaves abnormally now, or did in the period asked for; the gravest first."""
        asked = asked or Reporting()
        worst: dict[tuple[str, str], int] = {}
        incidents, population = self._incidents(asked)
        for incident in incidents:
            key, level = (
                (self._exception(incident), self._supi(incident)),
                _level(incident.severity),
            )
            if interest.covers(key[0], level, key[1]):
                worst[key] = max(level, worst.get(key, 0))
        findings = [_Finding(kind, level, "UNKNOW", supi) for (kind, supi), level in worst.items()]
        behaviours = _grouped(sorted(findings, key=lambda one: (-one.level, one)))
        for behaviour in behaviours:
            if interest.supis is None and population:
                share = round(100 * len(behaviour["supis"]) / population)
                behaviour["ratio"] = min(max(share, 1), 100)
            behaviour["supis"] = behaviour["supis"][: asked.maxSupiNbr]
        return behaviours[: asked.maxObjectNbr]

    def _incidents(self, asked: Reporting) -> tuple[list[StoredIncident], int | None]:
        """With the nominal number of subscribers, which holds for the present only."""
        with self._database.reading() as db:
            if asked.startTs is None and asked.endTs is None:
                return queries.firing(db), self._settings.population
            found = queries.incidents_where(
                db,
                f"state != 'false_positive' AND last >= :since AND start <= :until"
                f" AND NOT {queries.SILENCED} LIMIT {MAX_INCIDENTS + 1}",
                since=micros(asked.startTs) if asked.startTs else 0,
                until=micros(asked.endTs or db.now),
            )
        if len(found) > MAX_INCIDENTS:
            raise Rejected(f"The period holds over {MAX_INCIDENTS:,} incidents: shorten it.")
        return found, None

    def _exception(self, incident: StoredIncident) -> str:
        label = incident.threat.label if incident.threat else ""
        return self._settings.exceptions.get(label, self._settings.exception)

    def _supi(self, incident: StoredIncident) -> str:
        if self.supis and (supi := self.supis.content.get(incident.entity)):
            return supi
        # An IMEI has 15 digits too, so only the operator can say that these are IMSIs.
        if self._settings.imsis and re.fullmatch(r"(imsi-)?[0-9]{5,15}", incident.entity):
            return f"imsi-{incident.entity.removeprefix('imsi-')}"
        return f"nai-{self._pseudonyms.of(incident)}{_REALM}"


def _level(severity: Severity) -> int:
    return SEVERITIES.index(severity) + 1


def _grouped(findings: Iterable[_Finding]) -> list[Json]:
    return [
        {
            "supis": list(dict.fromkeys(one.supi for one in alike)),
            "excep": {"excepId": exception, "excepLevel": level, "excepTrend": trend},
        }
        for (exception, level, trend), alike in groupby(findings, lambda one: one[:3])
    ]


def _supi_table(text: str) -> dict[str, str]:
    rows = csv.DictReader(io.StringIO(text), restval="")
    table = {}
    try:
        for row in rows:
            if not re.fullmatch(r"imsi-[0-9]{5,15}|(nai|gci|gli)-.+", row["supi"]):
                raise ValueError(f"line {rows.line_num} has no SUPI such as imsi-001010000000001.")
            table[row["entity"]] = row["supi"]
    except (KeyError, csv.Error):
        raise ValueError("it must be CSV with the columns entity and supi.") from None
    return table
