"""Rows of the store as records."""

import json
import sqlite3

from cellward.alerts.database import NotFound, Transaction
from cellward.alerts.incidents import micros, moment
from cellward.alerts.records import (
    SEVERITIES,
    Campaign,
    Filter,
    Notice,
    Page,
    ReplicaStatus,
    StoredIncident,
)

ACTIVE = "(state IN ('open', 'acknowledged') AND ongoing)"
# SQLite answers the first three tests from sets that it builds once, and so spares most incidents
# a pass over all silences.
SILENCED = """iif(
    i.entity IN (SELECT entity FROM silences)
    OR i.cell IN (SELECT cell FROM silences WHERE entity IS NULL)
    OR EXISTS (SELECT 1 FROM silences WHERE entity IS NULL AND cell IS NULL),
    EXISTS (
        SELECT 1 FROM silences s
        WHERE (s.entity IS NULL OR s.entity = i.entity) AND (s.cell IS NULL OR s.cell = i.cell)
        AND iif(s.maintenance, s.start <= i.start AND i.last < s.until,
                s.start <= :now AND :now < s.until)),
    0)"""
_ORDERS = {"newest": "raised DESC, id", "gravest": "severity DESC, raised DESC, id"}
_CONDITIONS = {
    "states": "state IN (SELECT value FROM json_each(:states))",
    "severities": "severity IN (SELECT value FROM json_each(:severities))",
    "entity": "entity = :entity",
    "search": "(instr(entity, :search) OR :search IN (id, reference))",
    "cell": "cell = :cell",
    "campaign": "campaign = :campaign",
    "ongoing": "ongoing = :ongoing",
    "silenced": f"{SILENCED} = :silenced",
    "since": "last >= :since",
    "until": "start <= :until",
}


def incidents_where(db: Transaction, condition: str, **values: object) -> list[StoredIncident]:
    """`condition` is SQL of our own; whatever a user wrote goes into `values`."""
    query = f"SELECT *, {SILENCED} AS silenced FROM incidents i WHERE {condition}"
    return [_as_incident(row) for row in db.execute(query, values | {"now": db.micros})]


def one_incident(db: Transaction, id: str) -> StoredIncident:
    found = incidents_where(db, "id = :id", id=id)
    if not found:
        raise NotFound("No incident has this id: it may have passed the retention.")
    return found[0]


def page(db: Transaction, wanted: Filter) -> Page:
    given = [sql for name, sql in _CONDITIONS.items() if getattr(wanted, name) not in (None, ())]
    condition = " AND ".join(given) or "true"
    values = dict(wanted) | {
        "states": json.dumps(wanted.states),
        "severities": json.dumps([SEVERITIES.index(name) for name in wanted.severities]),
        "since": wanted.since and micros(wanted.since),
        "until": wanted.until and micros(wanted.until),
        "now": db.micros,
    }
    (total,) = db.execute(f"SELECT count(*) FROM incidents i WHERE {condition}", values).fetchone()
    # Whole rows are slow to sort, so their numbers are chosen first.
    order = f"ORDER BY {_ORDERS[wanted.order]}"
    chosen = f"SELECT rowid FROM incidents i WHERE {condition} {order} LIMIT :limit OFFSET :offset"
    return Page(
        incidents=incidents_where(db, f"rowid IN ({chosen}) {order}", **values), total=total
    )


def one_campaign(db: Transaction, id: str) -> Campaign:
    cell, start, end, subscribers, severity, active = db.execute(
        f"""SELECT cell, min(start), max(last), count(DISTINCT entity), max(severity), max({ACTIVE})
        FROM incidents WHERE campaign = ?""",
        (id,),
    ).fetchone()
    (founded,) = db.execute("SELECT founded FROM campaigns WHERE id = ?", (id,)).fetchone()
    return Campaign(
        founded=moment(founded),
        id=id,
        cell=cell,
        start=moment(start),
        end=moment(end),
        subscribers=subscribers,
        severity=SEVERITIES[severity],
        active=active,
    )


def firing(db: Transaction) -> list[StoredIncident]:
    """The active incidents that no silence covers."""
    return incidents_where(db, f"{ACTIVE} AND NOT {SILENCED} ORDER BY raised")


def replicas(db: Transaction) -> list[ReplicaStatus]:
    return [ReplicaStatus.model_validate_json(text) for text in db.shelf("status").values()]


def notices(db: Transaction) -> list[Notice]:
    return [Notice.model_validate_json(text) for text in db.shelf("notice").values()]


def _as_incident(row: sqlite3.Row) -> StoredIncident:
    return StoredIncident(
        **json.loads(row["json"]),
        reference=row["reference"],
        ongoing=row["ongoing"],
        state=row["state"],
        severity=SEVERITIES[row["severity"]],
        reasons=json.loads(row["reasons"]),
        campaign=row["campaign"],
        silenced=row["silenced"],
    )
