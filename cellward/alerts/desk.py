"""What an analyst sees and does. `cellward.alerts.api.client.Client` has the same methods."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from cellward.alerts import outbox, queries, triage
from cellward.alerts.context import Context
from cellward.alerts.database import Clock, Database, NotFound, Transaction, utc_now
from cellward.alerts.incidents import Incident, micros
from cellward.alerts.records import (
    Action,
    AppliedThreshold,
    Campaign,
    Filter,
    Page,
    Silence,
    State,
    Status,
    StoredIncident,
    StoredSilence,
    WatchList,
)
from cellward.errors import CellwardError

MAX_SILENCES = 1000
MAX_WATCHED = 1_000_000
ContextSource = Callable[[Incident], Context | None]


class Desk:
    def __init__(
        self, path: Path, context: ContextSource | None = None, clock: Clock = utc_now
    ) -> None:
        """Open or create the store. It holds no telemetry: `context` looks that up on request."""
        self.database = Database(path, clock)
        self._context = context

    def incidents(self, wanted: Filter | None = None) -> Page:
        with self.database.reading() as db:
            return queries.page(db, wanted or Filter())

    def incident(self, id: str) -> StoredIncident:
        with self.database.reading() as db:
            return queries.one_incident(db, id)

    def context(self, id: str) -> Context | None:
        """The scores and KPIs around an incident, or None where the telemetry is gone."""
        incident = self.incident(id)
        return self._context(incident) if self._context else None

    def campaigns(self) -> list[Campaign]:
        """The newest 200."""
        with self.database.reading() as db:
            ids = db.execute("SELECT id FROM campaigns ORDER BY last DESC LIMIT 200").fetchall()
            return [queries.one_campaign(db, id) for (id,) in ids]

    def history(self, id: str | None = None, offset: int = 0) -> list[Action]:
        """1,000 actions before the last `offset`, on one incident or on anything, oldest first."""
        where = "true" if id is None else "subject = :id"
        with self.database.reading() as db:
            rows = db.execute(
                f"SELECT json FROM actions WHERE {where} ORDER BY rowid DESC LIMIT :offset, 1000",
                {"id": id, "offset": offset},
            ).fetchall()
        return [Action.model_validate_json(text) for (text,) in reversed(rows)]

    def set_state(self, ids: Sequence[str], state: State, actor: str, comment: str = "") -> None:
        """Change all or none. A campaign's id stands for its incidents that have no verdict."""
        Filter.checked(states=[state])
        with self.database.writing() as db:
            chosen = dict.fromkeys(member for id in ids for member in _members(db, id))
            for id in chosen:
                _log(db, actor, state, id, comment)
                query = "UPDATE incidents SET state = ?, touched = ? WHERE id = ?"
                db.execute(query, (state, db.micros, id))
            triage.review(db, chosen)

    def comment(self, id: str, text: str, actor: str) -> None:
        with self.database.writing() as db:
            _log(db, actor, "comment", queries.one_incident(db, id).id, text)

    def silence(self, silence: Silence, actor: str) -> StoredSilence:
        with self.database.writing() as db:
            if len(_silences(db)) >= MAX_SILENCES:
                raise CellwardError(f"There are {MAX_SILENCES:,} silences already: end some.")
            span = micros(silence.start), micros(silence.end), silence.maintenance
            id = db.execute(
                "INSERT INTO silences VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (silence.entity, silence.cell, *span, actor, silence.model_dump_json()),
            ).lastrowid
            _log(db, actor, "silence", f"silence {id}", silence.comment)
        return StoredSilence.checked(**dict(silence), id=id, actor=actor)

    def silences(self) -> list[StoredSilence]:
        """Those that hold now or will."""
        with self.database.reading() as db:
            return _silences(db)

    def end_silence(self, id: int, actor: str) -> None:
        with self.database.writing() as db:
            if not db.execute("DELETE FROM silences WHERE id = ?", (id,)).rowcount:
                raise NotFound("No silence has this id.")
            _log(db, actor, "end silence", f"silence {id}")
            triage.review_active(db)

    def watch(self, watched: WatchList, actor: str) -> None:
        """Replace the outside indicators of this name; an empty list withdraws them."""
        with self.database.writing() as db:
            query = "SELECT 1 FROM watch_lists WHERE name = ? AND configured"
            if db.execute(query, (watched.name,)).fetchone():
                raise CellwardError("The edge's settings hold a watch-list of this name.")
            _log(db, actor, "watch", f"watch-list {watched.name}")
            triage.put_watch_list(db, watched, configured=False)
            if db.execute("SELECT count(*) FROM watched").fetchone()[0] > MAX_WATCHED:
                raise CellwardError(f"Watch-lists hold {MAX_WATCHED:,} entries at most.")
            triage.review_active(db)

    def apply_threshold(self, value: float, model: str, actor: str) -> None:
        """Ask the edge to alert above `value` for as long as it scores with `model`."""
        with self.database.writing() as db:
            applied = AppliedThreshold.checked(value=value, model=model, actor=actor, at=db.now)
            db.shelve("settings", "threshold", applied.model_dump_json())
            _log(db, actor, "threshold", f"model {model}", f"{value:g}")

    def applied_threshold(self) -> AppliedThreshold | None:
        with self.database.reading() as db:
            text = db.shelved("settings", "threshold")
        return AppliedThreshold.model_validate_json(text) if text else None

    def status(self) -> Status:
        with self.database.reading() as db:
            return Status(
                replicas=queries.replicas(db),
                sinks=outbox.readers(db),
                notices=queries.notices(db),
                incidents=dict(db.execute("SELECT state, count(*) FROM incidents GROUP BY 1")),
            )


def _members(db: Transaction, id: str) -> list[str]:
    if not db.execute("SELECT 1 FROM campaigns WHERE id = ?", (id,)).fetchone():
        return [queries.one_incident(db, id).id]
    query = "SELECT id FROM incidents WHERE campaign = ? AND +state IN ('open', 'acknowledged')"
    return [member for (member,) in db.execute(query, (id,))]


def _silences(db: Transaction) -> list[StoredSilence]:
    rows = db.execute("SELECT id, actor, json FROM silences WHERE until > ?", (db.micros,))
    return [StoredSilence(**json.loads(text), id=id, actor=actor) for id, actor, text in rows]


def _log(db: Transaction, actor: str, action: str, subject: str, comment: str = "") -> None:
    entry = Action.checked(at=db.now, actor=actor, action=action, subject=subject, comment=comment)
    db.execute(
        "INSERT INTO actions VALUES (?, ?, ?)", (subject, db.micros, entry.model_dump_json())
    )
