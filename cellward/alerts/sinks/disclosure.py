"""What one sink may learn: decisions, but no number that was learnt without noise."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cellward.alerts.drift import DRIFT
from cellward.alerts.pseudonyms import IncidentPseudonyms
from cellward.alerts.records import SEVERITIES, Campaign, Event, Notice, Severity, StoredIncident

Subject = StoredIncident | Campaign | Notice
KINDS = {StoredIncident: "incident", Campaign: "campaign", Notice: "notice"}
_DRIFT = (
    "Nearly all subscribers' scores have risen. Either they attack, or the telemetry has changed: "
    "see the edge's status."
)
"""In place of the stored message, which quotes the threshold and the share of alerts."""


@dataclass(frozen=True)
class Disclosure:
    site: str
    pseudonyms: IncidentPseudonyms | None
    """None for a sink that the operator trusts with raw identifiers."""
    least_severity: Severity = "low"

    def wants(self, *severities: Severity | None) -> bool:
        return any(one in SEVERITIES[SEVERITIES.index(self.least_severity) :] for one in severities)

    def events(self, events: list[Event]) -> list[Event]:
        """Those that matter to the sink, among them the one that falls below its severity."""
        return [
            event.model_copy(update={"subject": self.subject(event.subject)})
            for event in events
            if self.wants(event.subject.severity, event.earlier_severity)
        ]

    def subject(self, subject: Subject) -> Subject:
        """As the sink may see it. This runs on delivery, so it covers all that was ever queued."""
        if isinstance(subject, Notice):
            return subject.changed(message=_DRIFT) if subject.kind == DRIFT else subject
        changes: dict[str, object] = {}
        if self.pseudonyms:
            # The fraction of a second at which a device reports could link its pseudonyms.
            times = ((name, value) for name, value in subject if isinstance(value, datetime))
            changes |= {name: time.replace(microsecond=0) for name, time in times}
        if isinstance(subject, StoredIncident):
            if subject.explanation and not subject.explanation.private:
                changes["explanation"] = None
            if self.pseudonyms:
                changes |= {"id": subject.reference, "entity": self.pseudonyms.of(subject)}
        return subject.model_copy(update=changes)

    def message(self, event: Event) -> dict[str, Any]:
        """One of `events` as the webhook and Kafka get it."""
        kind = KINDS[type(event.subject)]
        # `reasons` names the operator's watch-lists.
        subject = event.subject.model_dump(mode="json", exclude={"reasons", "reference"})
        if isinstance(event.subject, StoredIncident):
            # Peaks bound the threshold, and either number may be that of a model without noise.
            subject["peak_score"] = None
            if event.subject.threat:
                subject["threat"]["confidence"] = None
        return {
            "format": 1,
            **event.model_dump(mode="json", include={"id", "at", "change"}),
            "site": self.site,
            "identities": "pseudonym" if self.pseudonyms else "raw",
            "kind": kind,
            kind: subject,
        }
