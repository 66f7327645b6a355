"""STIX 2.1 bundles for MISP and other threat-sharing tools, marked TLP:AMBER."""

import hashlib
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

from cellward.alerts.records import Campaign, Event, Notice, StoredIncident
from cellward.alerts.sinks.webhook import Posting

Object = dict[str, Any]
_AMBER = "marking-definition--f88d31f6-486f-44da-b317-01333bde0b82"
_VALID_AFTERWARDS = timedelta(days=1)
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


class Stix(Posting):
    def send(self, events: list[Event]) -> None:
        told = [
            one for one in self.disclosure.events(events) if not isinstance(one.subject, Notice)
        ]
        if told:
            self.post(bundle(told, self.disclosure.site))


def bundle(events: list[Event], site: str) -> Object:
    """A later event on the same subject gives a new version of the same objects."""
    author = _Author(site)
    objects = {author.identity["id"]: author.identity}
    for event in events:
        if isinstance(event.subject, StoredIncident):
            objects |= {one["id"]: one for one in author.incident(event.subject, event.at)}
        elif isinstance(event.subject, Campaign):
            campaign = author.campaign(event.subject, event.at)
            objects[campaign["id"]] = campaign
    return {
        "type": "bundle",
        "id": author.id("bundle", events[-1].id),
        "objects": [*objects.values()],
    }


class _Author:
    def __init__(self, site: str) -> None:
        self._site = site
        self.identity = self._object("identity", "", _LONG_AGO, _LONG_AGO) | {
            "name": f"Cellward at {site}",
            "identity_class": "system",
        }

    def id(self, kind: str, name: str) -> str:
        digest = hashlib.sha256(f"{kind} {self._site} {name}".encode()).digest()
        return f"{kind}--{uuid.UUID(bytes=digest[:16], version=4)}"

    def campaign(self, campaign: Campaign, at: datetime) -> Object:
        return self._object("campaign", campaign.id, campaign.founded, at) | {
            "name": f"Abnormal behaviour of {campaign.subscribers} subscribers in one cell",
            "first_seen": _stamp(campaign.start),
            "last_seen": _stamp(campaign.end),
            "labels": [f"severity:{campaign.severity}", f"cell:{campaign.cell}"],
        }

    def incident(self, incident: StoredIncident, at: datetime) -> list[Object]:
        def part(kind: str, **fields: object) -> Object:
            revoked = {"revoked": True} if incident.state == "false_positive" else {}
            return self._object(kind, incident.id, incident.raised, at) | revoked | fields

        threat = incident.threat
        # A backslash or a quote in an identifier would otherwise end the pattern's string.
        account = incident.entity.replace("\\", "\\\\").replace("'", "\\'")
        indicator = part(
            "indicator",
            name=f"A subscriber behaves abnormally{f': {threat.label}' if threat else ''}",
            indicator_types=[
                "malicious-activity" if incident.state == "resolved" else "anomalous-activity"
            ],
            pattern=f"[user-account:user_id = '{account}']",
            pattern_type="stix",
            valid_from=_stamp(incident.start),
            valid_until=_stamp(incident.end + _VALID_AFTERWARDS),
            labels=[f"severity:{incident.severity}", f"state:{incident.state}"],
            external_references=[{"source_name": "cellward", "external_id": incident.id}],
        )
        if incident.explanation:
            indicator["description"] = incident.explanation.sentence
        sighting = part(
            "sighting",
            sighting_of_ref=indicator["id"],
            where_sighted_refs=[self.identity["id"]],
            first_seen=_stamp(incident.start),
            last_seen=_stamp(incident.end),
            count=incident.alerts,
        )
        if not incident.campaign:
            return [indicator, sighting]
        link = part(
            "relationship",
            relationship_type="indicates",
            source_ref=indicator["id"],
            target_ref=self.id("campaign", incident.campaign),
        )
        return [indicator, sighting, link]

    def _object(self, kind: str, name: str, created: datetime, modified: datetime) -> Object:
        return {
            "type": kind,
            "spec_version": "2.1",
            "id": self.id(kind, name),
            "created": _stamp(created),
            "modified": _stamp(max(created, modified)),
            "created_by_ref": self.id("identity", ""),
            "object_marking_refs": [_AMBER],
        }


def _stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
