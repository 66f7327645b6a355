"""The store of incidents as the edge writes it. Every write may be repeated without harm."""

from collections.abc import Iterable, Sequence

from cellward.alerts import outbox, queries, triage
from cellward.alerts.database import Transaction
from cellward.alerts.desk import Desk
from cellward.alerts.incidents import Incident, micros, moment
from cellward.alerts.records import SEVERITIES, Notice, ReplicaStatus, Rules, Severity, WatchList
from cellward.alerts.verdicts import Verdict

STORE = "incidents.sqlite"
_DAY = 86_400_000_000
_STALE_STATUS = _DAY // 24
_MOST_DELETED = 5000
"""In one transaction, so that the edge never waits long for the store."""
_FORGET_CAMPAIGNS = (
    "DELETE FROM campaigns WHERE NOT EXISTS (SELECT 1 FROM incidents WHERE campaign = campaigns.id)"
)


class IncidentStore(Desk):
    def record(self, ongoing: Iterable[Incident] = (), closed: Iterable[Incident] = ()) -> None:
        """Durably add or extend incidents, together with their events in the outbox.

        An older sight of an incident changes nothing, and an analyst's state always stays.
        """
        sights = [(one, False) for one in closed] + [(one, True) for one in ongoing]
        if not sights:
            return
        with self.database.writing() as db:
            rules = triage.rules_of(db)
            changed = []
            for incident, is_ongoing in sorted(sights, key=lambda sight: sight[0].raised):
                if _upsert(db, incident, is_ongoing):
                    changed += [incident.id, *triage.join_campaign(db, incident, rules)]
            triage.review(db, changed, fresh=True)

    def restate(self, incidents: Sequence[Incident]) -> None:
        """Hold these incidents of a file in place of those found in it before.

        One that an analyst has worked on stays, and stands for any new one that overlaps it.
        """
        with self.database.writing() as db:
            db.execute("DELETE FROM incidents WHERE id NOT IN (SELECT subject FROM actions)")
            db.execute(_FORGET_CAMPAIGNS)
            rules, changed = triage.rules_of(db), []
            overlap = "SELECT 1 FROM incidents WHERE entity = ? AND last >= ? AND start <= ?"
            for one in sorted(incidents, key=lambda one: one.raised):
                if not db.execute(
                    overlap, (one.entity, micros(one.start), micros(one.end))
                ).fetchone():
                    _upsert(db, one, ongoing=False)
                    changed += [one.id, *triage.join_campaign(db, one, rules)]
            triage.review(db, changed)

    def raise_notice(self, kind: str, message: str, severity: Severity = "high") -> None:
        """Report trouble with the edge. Sinks hear of a `kind` once, and if it grows graver."""
        with self.database.writing() as db:
            known = next((one for one in queries.notices(db) if one.kind == kind), None)
            if known and SEVERITIES.index(severity) <= SEVERITIES.index(known.severity):
                return
            start = known.start if known else db.now
            notice = Notice.checked(
                kind=kind, message=message, severity=severity, start=start, active=True
            )
            db.shelve("notice", kind, notice.model_dump_json())
            outbox.post(
                db, "updated" if known else "opened", notice, known.severity if known else None
            )

    def clear_notice(self, kind: str) -> None:
        with self.database.writing() as db:
            for notice in queries.notices(db):
                if notice.kind == kind:
                    db.unshelve("notice", kind)
                    outbox.post(db, "closed", notice.changed(active=False))

    def report(self, status: ReplicaStatus) -> None:
        with self.database.writing() as db:
            db.shelve("status", status.replica, status.model_dump_json())

    def verdicts(self) -> list[Verdict]:
        """Resolving an incident confirms an attack; marking it false confirms benign traffic."""
        with self.database.reading() as db:
            rows = db.execute(
                """SELECT entity, start, last, state = 'resolved' FROM incidents
                WHERE state IN ('resolved', 'false_positive') ORDER BY start"""
            ).fetchall()
        return [
            Verdict(entity=entity, start=moment(start), end=moment(end), attack=attack)
            for entity, start, end, attack in rows
        ]

    def configure(self, rules: Rules, watch_lists: Sequence[WatchList] = ()) -> None:
        """Take over the operator's settings, and grade the active incidents by them."""
        with self.database.writing() as db:
            db.shelve("settings", "rules", rules.model_dump_json())
            db.execute("DELETE FROM watch_lists WHERE configured")
            for watched in watch_lists:
                triage.put_watch_list(db, watched, configured=True)
            triage.review_active(db)

    def tidy(self) -> None:
        """Do what the passing of time asks for: silences and indicators end, records expire."""
        with self.database.writing() as db:
            rules, changes = triage.rules_of(db), db.total_changes
            db.execute("DELETE FROM watch_lists WHERE expires <= ?", (db.micros,))
            db.execute("DELETE FROM silences WHERE until <= ? AND NOT maintenance", (db.micros,))
            if db.total_changes > changes:
                triage.review_active(db)
            _forget(db, rules)
            outbox.trim(db, db.micros - int(rules.outbox_days * _DAY), rules.outbox_events)


def _upsert(db: Transaction, incident: Incident, ongoing: bool) -> bool:
    """Whether the store has changed."""
    row = db.execute("SELECT json, ongoing FROM incidents WHERE id = ?", (incident.id,)).fetchone()
    if row:
        known = Incident.model_validate_json(row["json"])
        if incident.alerts < known.alerts:
            return False
        if incident.alerts == known.alerts:
            ongoing = ongoing and row["ongoing"]
        incident = _merged(known, incident)
        if (incident, ongoing) == (known, row["ongoing"]):
            return False
    times = micros(incident.start), micros(incident.raised), micros(incident.end)
    text = incident.model_dump_json(include=set(Incident.model_fields))
    db.execute(
        """INSERT INTO incidents (id, entity, cell, start, raised, last, ongoing, touched, json)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET cell = excluded.cell,
        last = excluded.last, ongoing = excluded.ongoing, touched = excluded.touched,
        json = excluded.json""",
        (incident.id, incident.entity, incident.cell, *times, ongoing, db.micros, text),
    )
    return True


def _merged(known: Incident, newer: Incident) -> Incident:
    return known.model_copy(
        update={
            "end": max(known.end, newer.end),
            "alerts": newer.alerts,
            "peak_score": max(known.peak_score, newer.peak_score),
            "cell": known.cell or newer.cell,
            "explanation": newer.explanation or known.explanation,
            "threat": newer.threat or known.threat,
        }
    )


def _forget(db: Transaction, rules: Rules) -> None:
    oldest = db.micros - int(rules.keep_days * _DAY)
    db.execute(
        "DELETE FROM incidents WHERE id IN (SELECT id FROM incidents WHERE touched < ? LIMIT ?)",
        (oldest, _MOST_DELETED),
    )
    excess = db.execute("SELECT count(*) FROM incidents").fetchone()[0] - rules.keep_incidents
    if excess > 0:
        # An ongoing incident would come back as a new one, and verdicts guard the training data.
        db.execute(
            """DELETE FROM incidents WHERE id IN (SELECT id FROM incidents WHERE NOT ongoing
            ORDER BY state IN ('resolved', 'false_positive'), touched, raised LIMIT ?)""",
            (min(excess, _MOST_DELETED),),
        )
    db.execute(_FORGET_CAMPAIGNS)
    db.execute(
        "DELETE FROM actions WHERE at < ?"
        " AND NOT EXISTS (SELECT 1 FROM incidents WHERE id = actions.subject)",
        (oldest,),
    )
    db.execute("DELETE FROM silences WHERE until < ?", (oldest,))
    db.execute(
        "DELETE FROM documents WHERE shelf = 'status' AND at < ?", (db.micros - _STALE_STATUS,)
    )
