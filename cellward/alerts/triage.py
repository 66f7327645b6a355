"""Grades incidents, groups them into campaigns, and tells the outbox what has changed."""

import hashlib
import json
from collections.abc import Iterable, Sequence

from cellward.alerts.database import Transaction
from cellward.alerts.incidents import Incident, micros
from cellward.alerts.outbox import post
from cellward.alerts.queries import ACTIVE, one_campaign, one_incident
from cellward.alerts.records import SEVERITIES, Campaign, Rules, StoredIncident, WatchList


def rules_of(db: Transaction) -> Rules:
    """They are kept in the store, so that whoever opens it grades alike."""
    return Rules.model_validate_json(db.shelved("settings", "rules") or "{}")


def join_campaign(db: Transaction, incident: Incident, rules: Rules) -> list[str]:
    """Put a new incident into its cell's campaign, or found one. Returns those that joined."""
    raised, reach = micros(incident.raised), int(rules.campaign_seconds * 1e6)
    near = (incident.cell, raised - reach, raised + reach)
    loose = db.execute(
        "SELECT id, entity, raised FROM incidents"
        " WHERE campaign IS NULL AND cell = ? AND raised BETWEEN ? AND ?",
        near,
    ).fetchall()
    running = db.execute(
        "SELECT id FROM campaigns WHERE cell = ? AND last >= ? AND first <= ?", near
    ).fetchone()
    if not loose or (
        not running and len({row["entity"] for row in loose}) < rules.campaign_subscribers
    ):
        return []
    times = [row["raised"] for row in loose]
    second = min(times) // 10**6  # Sinks get the id, and no finer time of a member.
    new_id = "c" + hashlib.sha256(f"{second} {incident.cell}".encode()).hexdigest()[:19]
    id = running["id"] if running else new_id
    db.execute(
        """INSERT INTO campaigns VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE
        SET first = min(first, excluded.first), last = max(last, excluded.last)""",
        (id, incident.cell, min(times), max(times), raised),
    )
    db.executemany("UPDATE incidents SET campaign = ? WHERE id = ?", [(id, r["id"]) for r in loose])
    return [row["id"] for row in loose]


def review(db: Transaction, ids: Iterable[str], *, fresh: bool = False) -> None:
    """Grade these incidents again and post what differs from the last word on each.

    `fresh` means that the detector has just reported them, so even one that is over is news.
    """
    rules = rules_of(db)
    campaigns: dict[str, list[StoredIncident]] = {}
    for id in dict.fromkeys(ids):
        incident = _graded(db, one_incident(db, id), rules)
        threat = incident.threat and incident.threat.label
        gist = [incident.state, incident.ongoing, incident.campaign, threat]
        _tell(db, incident, gist, fresh=fresh, silenced=incident.silenced)
        if incident.campaign:
            campaigns.setdefault(incident.campaign, []).append(incident)
    for id, members in campaigns.items():
        campaign = one_campaign(db, id)
        # A growing campaign is worth a word each time it doubles.
        size = [campaign.subscribers.bit_length()]
        _tell(db, campaign, size, fresh=fresh, silenced=all(one.silenced for one in members))


def review_active(db: Transaction) -> None:
    rows = db.execute(f"SELECT id FROM incidents WHERE {ACTIVE} ORDER BY raised").fetchall()
    review(db, (id for (id,) in rows))


def put_watch_list(db: Transaction, watched: WatchList, *, configured: bool) -> None:
    db.execute("DELETE FROM watch_lists WHERE name = ?", (watched.name,))
    entries = [
        (field, value, watched.name)
        for field in ("subscribers", "prefixes", "cells")
        for value in set(getattr(watched, field))
    ]
    if entries:
        expires = watched.expires and micros(watched.expires)
        row = (watched.name, watched.shift, expires, configured)
        db.execute("INSERT INTO watch_lists VALUES (?, ?, ?, ?)", row)
        db.executemany("INSERT INTO watched VALUES (?, ?, ?)", entries)


def _graded(db: Transaction, incident: StoredIncident, rules: Rules) -> StoredIncident:
    shifts = _watch_shifts(db, incident)
    if (incident.end - incident.start).total_seconds() >= rules.lasting_seconds:
        shifts["lasting"] = 1
    if incident.campaign:
        shifts["campaign"] = 1
    rank = min(max(SEVERITIES.index("medium") + sum(shifts.values()), 0), len(SEVERITIES) - 1)
    reasons = tuple(f"{reason} ({shift:+})" for reason, shift in shifts.items())
    if (SEVERITIES[rank], reasons) == (incident.severity, incident.reasons):
        return incident
    db.execute(
        "UPDATE incidents SET severity = ?, reasons = ? WHERE id = ?",
        (rank, json.dumps(reasons), incident.id),
    )
    return incident.model_copy(update={"severity": SEVERITIES[rank], "reasons": reasons})


def _watch_shifts(db: Transaction, incident: Incident) -> dict[str, int]:
    entity = incident.entity
    prefixes = [entity[:length] for length in range(1, min(len(entity), 256) + 1)]
    rows = db.execute(
        """SELECT name, shift FROM watch_lists WHERE (expires IS NULL OR expires > ?) AND name IN (
            SELECT list FROM watched WHERE field = 'subscribers' AND value = ?
            UNION SELECT list FROM watched WHERE field = 'cells' AND value = ?
            UNION SELECT list FROM watched
            WHERE field = 'prefixes' AND value IN (SELECT value FROM json_each(?)))""",
        (db.micros, entity, incident.cell, json.dumps(prefixes)),
    )
    return {f"watch-list {name}": shift for name, shift in rows}


def _tell(
    db: Transaction,
    subject: StoredIncident | Campaign,
    gist: Sequence[object],
    *,
    fresh: bool,
    silenced: bool,
) -> None:
    table = "campaigns" if isinstance(subject, Campaign) else "incidents"
    (told,) = db.execute(f"SELECT told FROM {table} WHERE id = ?", (subject.id,)).fetchone()
    word = json.dumps([subject.severity, subject.active, *gist])
    if told is None:
        if silenced or not (fresh or subject.active):
            return
        post(db, "opened", subject)
    elif word == told or (silenced and subject.active):
        return  # A silence never holds back the end of what the sinks have heard of.
    severity, was_active = json.loads(told)[:2] if told else (None, True)
    if was_active and not subject.active:
        post(db, "closed", subject, severity)
    elif told:
        post(db, "updated", subject, severity)
    db.execute(f"UPDATE {table} SET told = ? WHERE id = ?", (word, subject.id))
