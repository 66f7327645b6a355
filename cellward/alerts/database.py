"""The SQLite file of a site's incidents, which threads and replicas on one host share."""

import fcntl
import os
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from cellward.alerts.incidents import micros
from cellward.errors import CellwardError

FORMAT = 1

# Times are microseconds since 1970. `told` is what the outbox last said about a row.
_TABLES = """
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, entity TEXT NOT NULL, cell TEXT, start INTEGER NOT NULL,
    raised INTEGER NOT NULL, last INTEGER NOT NULL, ongoing INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'open', severity INTEGER NOT NULL DEFAULT 1,
    reasons TEXT NOT NULL DEFAULT '[]', campaign TEXT, told TEXT, touched INTEGER NOT NULL,
    reference TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))), json TEXT NOT NULL);
CREATE INDEX by_time ON incidents (raised);
CREATE INDEX by_entity ON incidents (entity);
CREATE INDEX by_campaign ON incidents (campaign, cell, raised);
CREATE INDEX by_state ON incidents (state, ongoing);
CREATE INDEX by_age ON incidents (touched);
CREATE TABLE campaigns (
    id TEXT PRIMARY KEY, cell TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
    founded INTEGER NOT NULL, told TEXT);
CREATE INDEX by_cell ON campaigns (cell, last);
CREATE TABLE actions (subject TEXT NOT NULL, at INTEGER NOT NULL, json TEXT NOT NULL);
CREATE INDEX by_subject ON actions (subject);
CREATE TABLE silences (
    id INTEGER PRIMARY KEY AUTOINCREMENT, entity TEXT, cell TEXT, start INTEGER NOT NULL,
    until INTEGER NOT NULL, maintenance INTEGER NOT NULL, actor TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE watch_lists (
    name TEXT PRIMARY KEY, shift INTEGER NOT NULL, expires INTEGER, configured INTEGER NOT NULL);
CREATE TABLE watched (
    field TEXT, value TEXT, list TEXT REFERENCES watch_lists ON DELETE CASCADE,
    PRIMARY KEY (field, value, list)) WITHOUT ROWID;
CREATE TABLE documents (
    shelf TEXT, name TEXT, at INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (shelf, name));
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, json TEXT NOT NULL);
CREATE TABLE readers (
    name TEXT PRIMARY KEY, position INTEGER NOT NULL, delivered INTEGER NOT NULL DEFAULT 0,
    lost INTEGER NOT NULL DEFAULT 0, trouble TEXT);
"""

Clock = Callable[[], datetime]


def utc_now() -> datetime:
    return datetime.now(UTC)


class NotFound(CellwardError):
    """The store holds nothing under that id."""

    status = 404


class Unavailable(CellwardError):
    """The store cannot be used at the moment; the same call may succeed later."""

    status = 503


class Transaction(sqlite3.Connection):
    now: datetime
    """One reading of the clock for the whole transaction."""

    @property
    def micros(self) -> int:
        return micros(self.now)

    def shelve(self, shelf: str, name: str, json: str) -> None:
        """Keep a small record that is only ever looked up by its name."""
        self.execute("REPLACE INTO documents VALUES (?, ?, ?, ?)", (shelf, name, self.micros, json))

    def unshelve(self, shelf: str, name: str) -> None:
        self.execute("DELETE FROM documents WHERE shelf = ? AND name = ?", (shelf, name))

    def shelved(self, shelf: str, name: str) -> str | None:
        query = "SELECT json FROM documents WHERE shelf = ? AND name = ?"
        return next((text for (text,) in self.execute(query, (shelf, name))), None)

    def shelf(self, shelf: str) -> dict[str, str]:
        query = "SELECT name, json FROM documents WHERE shelf = ? ORDER BY name"
        return dict(self.execute(query, (shelf,)))


class Database:
    """A subclass that replaces these four is another kind of file, shared in the same way."""

    WHAT = "a store of incidents"
    FORMAT = FORMAT
    APPLICATION = int.from_bytes(b"CWal")
    TABLES = _TABLES

    def __init__(self, path: Path, clock: Clock = utc_now) -> None:
        self.path, self.clock = path, clock
        self._idle: list[Transaction] = []
        weakref.finalize(self, _close_all, self._idle)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite does not wait for a lock while it changes the journal mode.
            with path.with_name(f"{path.name}-setup").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                with suppress(FileExistsError):
                    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
                self._set_up()
        except OSError as error:
            raise CellwardError(f"The store {path} cannot be opened: {error.strerror}.") from None

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self._connection() as db, db:
            db.execute("BEGIN")
            db.now = self.clock()
            yield db

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """All or nothing, and on disk when the block ends."""
        with self._connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.now = self.clock()
            yield db

    def identify(self, proposed: str) -> str:
        """The id of this file, which is `proposed` if it had none."""
        # A write-ahead log that a crash left would lay its pages over any file in this one's
        # place. So the id has a page of its own, which leaves the log at once.
        with self.writing() as db:
            db.execute("CREATE TABLE IF NOT EXISTS identity (id TEXT NOT NULL)")
            db.execute("INSERT OR IGNORE INTO identity (rowid, id) VALUES (1, ?)", (proposed,))
        with self._connection() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            return str(db.execute("SELECT id FROM identity").fetchall()[0]["id"])

    def _set_up(self) -> None:
        with self._connection() as db:
            if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(
                    f"BEGIN; {self.TABLES} PRAGMA application_id = {self.APPLICATION};"
                    f" PRAGMA user_version = {self.FORMAT}; COMMIT;"
                )
            if db.execute("PRAGMA application_id").fetchone()[0] != self.APPLICATION:
                raise CellwardError(f"{self.path} is not {self.WHAT}: name another file.")
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) != self.FORMAT:
                raise CellwardError(
                    f"{self.path} has format {found}, and this version reads {self.FORMAT}: "
                    "upgrade Cellward."
                )

    @contextmanager
    def _connection(self) -> Iterator[Transaction]:
        try:
            try:
                db = self._idle.pop()
            except IndexError:
                db = self._connect()
            try:
                yield db
            finally:
                self._idle.append(db)
        except sqlite3.DatabaseError as error:
            raise Unavailable(f"The store {self.path} cannot be used: {error}.") from None

    def _connect(self) -> Transaction:
        db = sqlite3.connect(
            self.path, 30, isolation_level=None, check_same_thread=False, factory=Transaction
        )
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA journal_size_limit = 67108864")
        return db


def stored_id(path: Path) -> str | None:
    """The id of the file that is at `path` now, if any. The file is neither made nor changed."""
    if not (path.exists() and path.stat().st_size):
        return None
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, 30, uri=True)) as db:
            if not db.execute("PRAGMA table_info(identity)").fetchall():
                return None
            return next((id for (id,) in db.execute("SELECT id FROM identity").fetchall()), None)
    except sqlite3.OperationalError as error:
        raise Unavailable(f"The store {path} cannot be used: {error}.") from None
    except sqlite3.DatabaseError:  # It is damaged.
        return None


def _close_all(connections: list[Transaction]) -> None:
    for connection in connections:
        connection.close()
