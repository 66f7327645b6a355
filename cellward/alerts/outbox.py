"""One log of events, and for each reader the position up to which it has been served."""

import uuid
from typing import Literal

from cellward.alerts.database import Transaction
from cellward.alerts.records import Campaign, Event, Notice, Severity, SinkStatus, StoredIncident

_END = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'outbox'), 0)"


def post(
    db: Transaction,
    change: Literal["opened", "updated", "closed"],
    subject: StoredIncident | Campaign | Notice,
    earlier_severity: Severity | None = None,
) -> None:
    event = Event(
        id=str(uuid.uuid4()),
        at=db.now,
        change=change,
        subject=subject,
        earlier_severity=earlier_severity,
    )
    db.execute("INSERT INTO outbox (at, json) VALUES (?, ?)", (db.micros, event.model_dump_json()))


def add_reader(db: Transaction, name: str) -> None:
    """A new reader gets what happens from now on; a known one keeps its place."""
    db.execute(f"INSERT OR IGNORE INTO readers (name, position) VALUES (?, {_END})", (name,))
    db.unshelve("retired", name)


def retire_reader(db: Transaction, name: str) -> None:
    """It keeps its place for as long as events are kept, in case it was left out by mistake."""
    if db.shelved("retired", name) is None:
        db.shelve("retired", name, "null")
        note_trouble(db, name, "It is no longer in the settings.")


def remove_reader(db: Transaction, name: str) -> None:
    db.execute("DELETE FROM readers WHERE name = ?", (name,))
    db.unshelve("retired", name)


def waiting(db: Transaction, name: str, limit: int) -> dict[int, Event]:
    """The oldest events that the reader has not had, by position."""
    rows = db.execute(
        """SELECT position, json FROM outbox
        WHERE position > (SELECT position FROM readers WHERE name = ?) ORDER BY position LIMIT ?""",
        (name, limit),
    )
    return {position: Event.model_validate_json(text) for position, text in rows}


def advance(db: Transaction, name: str, position: int, refusal: str | None = None) -> None:
    """The reader has had all up to `position`, or has turned it down for good with `refusal`."""
    count = "lost" if refusal else "delivered"
    db.execute(
        f"""UPDATE readers SET {count} = {count} + :to - position, position = :to, trouble = :why
        WHERE name = :name AND position < :to""",
        {"name": name, "to": position, "why": refusal},
    )


def note_trouble(db: Transaction, name: str, trouble: str | None) -> None:
    db.execute("UPDATE readers SET trouble = ? WHERE name = ?", (trouble, name))


def readers(db: Transaction) -> list[SinkStatus]:
    query = f"SELECT name, {_END} - position AS waiting, delivered, lost, trouble FROM readers"
    return [SinkStatus(**row) for row in db.execute(f"{query} ORDER BY name")]


def trim(db: Transaction, older_than: int, keep: int) -> None:
    """Drop what every reader has had, and count as lost what is too old or too much."""
    retired = "SELECT name FROM documents WHERE shelf = 'retired' AND at < ?"
    for (name,) in db.execute(retired, (older_than,)).fetchall():
        remove_reader(db, name)
    (cut,) = db.execute(
        f"""SELECT max({_END} - ?, coalesce((SELECT min(position) FROM readers), {_END}),
        coalesce((SELECT position - 1 FROM outbox WHERE at >= ? ORDER BY position), {_END}))""",
        (keep, older_than),
    ).fetchone()
    db.execute(
        "UPDATE readers SET lost = lost + :cut - position, position = :cut WHERE position < :cut",
        {"cut": cut},
    )
    db.execute("DELETE FROM outbox WHERE position <= ?", (cut,))
