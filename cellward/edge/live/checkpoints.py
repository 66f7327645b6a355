"""`stream.sqlite`: positions, subscribers, rows and what is still to be sent, in one transaction.

A replica claims its lanes, and a checkpoint of lanes that another has claimed since is refused.
Nothing leaves the edge before its checkpoint is on disk, so nothing is ever taken back.
"""

import io
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from cellward.alerts.database import Database, Transaction
from cellward.errors import CellwardError
from cellward.telemetry.streams.feed import Position

FILE = "stream.sqlite"

Tier = Literal["recent", "training", "incident"]
"""Why rows are stored. Recent and training rows together are all rows; incident rows are copies."""
Kind = Literal["incidents", "dead letters", "copies", "scores"]

_ROWS_AT_ONCE = 300_000


class _File(Database):
    WHAT = "an edge's stream state"
    FORMAT = 1
    APPLICATION = int.from_bytes(b"CWst")
    TABLES = """
    CREATE TABLE lanes (
        lane INTEGER PRIMARY KEY, position TEXT, segment INTEGER NOT NULL DEFAULT 0,
        needed INTEGER NOT NULL DEFAULT 0, owner TEXT NOT NULL);
    CREATE TABLE rolls (lane INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE segments (
        id INTEGER PRIMARY KEY AUTOINCREMENT, lane INTEGER NOT NULL, number INTEGER NOT NULL,
        tier TEXT NOT NULL, at INTEGER NOT NULL, size INTEGER NOT NULL, first INTEGER NOT NULL,
        last INTEGER NOT NULL);
    CREATE TABLE contents (
        id INTEGER PRIMARY KEY REFERENCES segments ON DELETE CASCADE, data BLOB NOT NULL);
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, text TEXT NOT NULL,
        data BLOB NOT NULL);
    CREATE INDEX by_kind ON outbox (kind);
    CREATE TABLE documents (
        shelf TEXT, name TEXT, at INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (shelf, name));
    """


class Fenced(Exception):
    """Another replica has claimed one of these lanes."""


class Parcel(NamedTuple):
    kind: Kind
    table: pl.DataFrame
    text: str = ""


@dataclass(frozen=True)
class Claim:
    owner: str
    positions: dict[int, Position]
    segment: int
    """The highest so far in these lanes."""
    roll: pl.DataFrame | None


@dataclass(frozen=True)
class Checkpoint:
    owner: str
    segment: int
    positions: dict[int, Position]
    roll: pl.DataFrame | None
    rows: dict[Tier, pl.DataFrame]
    parcels: list[Parcel]
    heard: bool
    """Whether any row had a value."""


def packed(table: pl.DataFrame) -> bytes:
    return table.write_ipc(None, compression="lz4").getvalue()


def unpacked(data: bytes) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(data))


class Checkpoints:
    def __init__(self, state: Path, layout: dict[str, object]) -> None:
        """A file that was written with another `layout` is refused."""
        self.database = _File(state / FILE)
        with self.database.writing() as db:
            stored = db.shelf("layout")
            for name, value in layout.items():
                if stored.get(name, text := json.dumps(value)) != text:
                    raise CellwardError(
                        f"{state / FILE} was written with {name} = {stored[name]}: set that back, "
                        "or stop every replica and delete that file and stream.id."
                    )
                db.shelve("layout", name, text)

    def claim(self, lanes: Sequence[int]) -> Claim:
        owner = secrets.token_hex(8)
        with self.database.writing() as db:
            db.executemany(
                "INSERT INTO lanes (lane, owner) VALUES (?, ?)"
                " ON CONFLICT DO UPDATE SET owner = excluded.owner",
                [(lane, owner) for lane in lanes],
            )
            mine = "FROM lanes LEFT JOIN rolls USING (lane) WHERE owner = ?"
            found = db.execute(f"SELECT lane, position, segment, data {mine}", (owner,)).fetchall()
        rolls = [unpacked(lane["data"]) for lane in found if lane["data"]]
        return Claim(
            owner,
            {lane["lane"]: json.loads(lane["position"]) for lane in found if lane["position"]},
            max((lane["segment"] for lane in found), default=0),
            pl.concat(rolls) if rolls else None,
        )

    def needed_rows(self, claim: Claim) -> Iterator[pl.DataFrame]:
        """The rows that the claimed subscribers' rings may hold, oldest first."""
        with self.database.reading() as db:
            parts: list[pl.DataFrame] = []
            for lane, number, id in db.execute(
                "SELECT lane, number, id FROM segments JOIN lanes USING (lane)"
                " WHERE owner = ? AND number >= needed AND tier != 'incident' ORDER BY id",
                (claim.owner,),
            ).fetchall():
                parts.append(content(db, id).with_columns(lane=lane, segment=number))
                if sum(map(len, parts)) > _ROWS_AT_ONCE:
                    yield pl.concat(parts)
                    parts = []
            if parts:
                yield pl.concat(parts)

    def save(self, point: Checkpoint) -> None:
        """All of it, or none and `Fenced`."""
        segments = [
            (lane, tier, len(rows), rows["time"].min(), rows["time"].max(), packed(rows))
            for tier, table in point.rows.items()
            for (lane,), rows in table.partition_by("lane", as_dict=True, include_key=False).items()
        ]
        lanes = [(lane, *_roll_of(point, lane)) for lane in point.positions]
        parcels = [(kind, text, packed(table)) for kind, table, text in point.parcels]
        with self.database.writing() as db:
            for lane, needed, roll in lanes:
                if not db.execute(
                    "UPDATE lanes SET position = ?, segment = ?, needed = ?"
                    " WHERE lane = ? AND owner = ?",
                    (json.dumps(point.positions[lane]), point.segment, needed, lane, point.owner),
                ).rowcount:
                    raise Fenced
                db.execute("REPLACE INTO rolls VALUES (?, ?)", (lane, roll))
            for *facts, data in segments:
                id = db.execute(
                    "INSERT INTO segments (number, at, lane, tier, size, first, last)"
                    " VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (point.segment, db.micros, *facts),
                ).lastrowid
                db.execute("INSERT INTO contents VALUES (?, ?)", (id, data))
            db.executemany("INSERT INTO outbox (kind, text, data) VALUES (?, ?, ?)", parcels)
            if point.heard:
                db.shelve("times", "heard", str(db.micros))

    def heard(self) -> int:
        """When any replica last stored a row with values, in microseconds since 1970."""
        with self.database.reading() as db:
            return int(db.shelf("times").get("heard", 0))

    def oldest_parcel(self, kind: Kind) -> tuple[int, Parcel] | None:
        with self.database.reading() as db:
            query = "SELECT id, text, data FROM outbox WHERE kind = ? ORDER BY id LIMIT 1"
            found = db.execute(query, (kind,)).fetchone()
        return (
            (found["id"], Parcel(kind, unpacked(found["data"]), found["text"])) if found else None
        )

    def delivered(self, parcel: int) -> None:
        with self.database.writing() as db:
            db.execute("DELETE FROM outbox WHERE id = ?", (parcel,))

    def outbox_bytes(self) -> int:
        with self.database.reading() as db:
            query = "SELECT total(length(data) + length(text)) FROM outbox"
            return int(db.execute(query).fetchone()[0])


def content(db: Transaction, segment: int) -> pl.DataFrame:
    return unpacked(db.execute("SELECT data FROM contents WHERE id = ?", (segment,)).fetchone()[0])


def _roll_of(point: Checkpoint, lane: int) -> tuple[object, bytes]:
    """The oldest segment that the lane's subscribers need, and their part of the roll."""
    if point.roll is None:
        return point.segment + 1, b""
    roll = point.roll.filter(pl.col("lane") == lane)
    needed = roll.filter(pl.col("size") > 0)["segment"].min()
    return point.segment + 1 if needed is None else needed, packed(roll)
