"""What one sink may learn."""

from dataclasses import dataclass
from typing import Any

from cellward.alerts.records import SEVERITIES, Campaign, Event, Notice, Severity, StoredIncident
from cellward.privacy.pseudonyms import Pseudonyms

Subject = StoredIncident | Campaign | Notice
KINDS = {StoredIncident: "incident", Campaign: "campaign", Notice: "notice"}


@dataclass(frozen=True)
class Disclosure:
    site: str
    pseudonyms: Pseudonyms | None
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
        if not isinstance(subject, StoredIncident) or self.pseudonyms is None:
            return subject
        # By the start, so that an incident keeps one name through a rotation.
        name = self.pseudonyms.of(subject.entity, subject.start)
        return subject.model_copy(update={"id": subject.reference, "entity": name})

    def message(self, event: Event) -> dict[str, Any]:
        """One of `events` as the webhook and Kafka get it."""
        kind = KINDS[type(event.subject)]
        # `reasons` names the operator's watch-lists.
        subject = event.subject.model_dump(mode="json", exclude={"reasons", "reference"})
        return {
            "format": 1,
            **event.model_dump(mode="json", include={"id", "at", "change"}),
            "site": self.site,
            "identities": "pseudonym" if self.pseudonyms else "raw",
            "kind": kind,
            kind: subject,
        }
