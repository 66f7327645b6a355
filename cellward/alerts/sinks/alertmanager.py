"""Prometheus Alertmanager. A campaign is one alert there, in place of its incidents."""

from datetime import datetime, timedelta
from typing import Any

from cellward.alerts import queries
from cellward.alerts.database import Database
from cellward.alerts.records import Campaign, Event, Notice, StoredIncident
from cellward.alerts.settings import HttpSink
from cellward.alerts.sinks.disclosure import KINDS, Disclosure, Subject
from cellward.alerts.sinks.webhook import Posting

REPEAT = timedelta(minutes=1)
"""Alertmanager forgets its alerts when it restarts, so those that fire are sent again."""
LIFE = 5 * REPEAT


class Alertmanager(Posting):
    def __init__(self, settings: HttpSink, disclosure: Disclosure, database: Database) -> None:
        super().__init__(settings, disclosure)
        self.url = self.url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        self._database = database
        self._repeated: datetime | None = None

    def send(self, events: list[Event]) -> None:
        now = self._database.clock()
        alerts = []
        for event in self.disclosure.events(events):
            subject, earlier = event.subject, event.earlier_severity
            grouped = isinstance(subject, StoredIncident) and subject.campaign
            if grouped and event.change == "opened":
                continue
            if earlier not in (None, subject.severity):
                # Labels are an alert's identity, so a new severity makes a new alert.
                alerts.append(
                    self._alert(subject.model_copy(update={"severity": earlier}), now, False)
                )
            fires = subject.active and not grouped and self.disclosure.wants(subject.severity)
            alerts.append(self._alert(subject, now, fires))
        self._post(alerts)

    def idle(self) -> None:
        now = self._database.clock()
        if self._repeated and timedelta(0) <= now - self._repeated < REPEAT:
            return
        with self._database.reading() as db:
            incidents = queries.firing(db)
            campaigns = {one.campaign for one in incidents if one.campaign}
            subjects: list[Subject] = [
                *(one for one in incidents if not one.campaign),
                *(queries.one_campaign(db, id) for id in campaigns),
                *queries.notices(db),
            ]
        wanted = (one for one in subjects if self.disclosure.wants(one.severity))
        self._post([self._alert(self.disclosure.subject(one), now, True) for one in wanted])
        self._repeated = now

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        # Within one request Alertmanager would merge two words on an alert; the last must win.
        last = list({tuple(alert["labels"].items()): alert for alert in alerts}.values())
        for first in range(0, len(last), self.batch):
            self.post(last[first : first + self.batch])

    def _alert(self, subject: Subject, now: datetime, fires: bool) -> dict[str, Any]:
        labels, annotations = _described(subject)
        return {
            "labels": {
                "alertname": f"Cellward{KINDS[type(subject)].title()}",
                "site": self.disclosure.site,
                "severity": subject.severity,
                **labels,
            },
            "annotations": annotations,
            # The telemetry's clock may be ahead, and an alert must not end before it starts.
            "startsAt": min(subject.start, now).isoformat(),
            "endsAt": (now + LIFE if fires else now).isoformat(),
        }


def _described(subject: Subject) -> tuple[dict[str, str], dict[str, str]]:
    if isinstance(subject, Notice):
        return {"kind": subject.kind}, {"summary": subject.message}
    if isinstance(subject, Campaign):
        summary = f"{subject.subscribers:,} subscribers behave abnormally in cell {subject.cell}."
        return {"campaign": subject.id, "cell": subject.cell}, {"summary": summary}
    labels = {"incident": subject.id, "subscriber": subject.entity}
    annotations = {"summary": "A subscriber behaves abnormally.", "state": subject.state}
    if subject.cell:
        labels["cell"] = subject.cell
    if subject.explanation:
        annotations["description"] = subject.explanation.sentence
    if subject.threat:
        annotations["threat"] = subject.threat.label
    return labels, annotations
