"""The stored rows: for training, for an analyst's view of an incident, and for calibration."""

import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from cellward.alerts.context import AFTER, BEFORE
from cellward.alerts.database import Database
from cellward.alerts.incidents import Incident, micros
from cellward.alerts.verdicts import Verdict, confirmed_attacks, labelled, rows_within
from cellward.arrays import Floats
from cellward.detector.model import Model
from cellward.edge.holdout import benign
from cellward.edge.live.checkpoints import Tier, content
from cellward.edge.live.settings import Keep
from cellward.errors import CellwardError
from cellward.telemetry.cleaning import clean
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.streams.decoding import no_rows
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

_HOUR = 3_600_000_000
_INCIDENT_HOURS = 7 * 24
_INCIDENT_ROWS = 500_000
_PEER_ROWS = 500_000
_CROWD = 10
"""Subscribers whose rows must span the warm-up, so that no odd clock decides when it ends."""


def as_telemetry(parts: Iterable[pl.DataFrame], mapping: Mapping) -> Telemetry:
    """Stored rows, cleaned as in `read_leniently`. Their subscribers have their final names."""
    form = no_rows(mapping).select(pl.nth(range(5 + len(mapping.features))))
    tables = (
        pl.concat([form, part], how="diagonal_relaxed").select(form.columns).cast(form.schema)
        for part in (form, *parts)
    )
    named = mapping.changed(entity="entity")
    rows = (table.cast({pl.String: pl.Categorical}) for table in tables)
    return replace(clean(pl.concat(rows), named, Counter(), strict=False), mapping=mapping)


@dataclass(frozen=True)
class Archive:
    database: Database
    mapping: Mapping
    keep: Keep

    def divide(self, rows: pl.DataFrame) -> dict[Tier, pl.DataFrame]:
        """Whether a subscriber is kept for training follows from its name, the day and a secret."""
        if self.keep.share == 1:
            return {"training": rows}
        day = int(time.time() // 86_400).to_bytes(8)
        keyed = hashlib.blake2b(key=self._key, salt=day, digest_size=4)
        limit, chosen = int(self.keep.share * 2**32).to_bytes(4), []
        for name in rows["entity"].unique().to_list():
            (lot := keyed.copy()).update(name.encode())
            if lot.digest() < limit:
                chosen.append(name)
        kept = rows["entity"].is_in(pl.Series(chosen, dtype=pl.String).implode())
        return {"training": rows.filter(kept), "recent": rows.filter(~kept)}

    def prune(self) -> None:
        with self.database.writing() as db:
            beyond = """id IN (SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id DESC) AS newer
                FROM segments WHERE tier = ?) WHERE newer > ?)"""
            demote = "UPDATE segments SET tier = 'recent' WHERE"
            db.execute(f"{demote} tier = 'training' AND at < ?", (self._since(db.micros),))
            cut = db.execute(f"{demote} {beyond} RETURNING at", ("training", self.keep.rows))
            if times := [at for (at,) in cut]:
                db.shelve("times", "cut", str(max(times)))
            db.execute(
                f"DELETE FROM segments WHERE {beyond} OR (tier = 'incident' AND at < ?)",
                ("incident", _INCIDENT_ROWS, db.micros - _INCIDENT_HOURS * _HOUR),
            )
            db.execute(
                "DELETE FROM segments WHERE tier = 'recent'"
                " AND number < (SELECT needed FROM lanes WHERE lane = segments.lane)"
            )

    def ready(self) -> bool:
        """Whether there is enough to join the federation. Too much raises `CellwardError`."""
        warmup = self.keep.warmup_minutes * 60e6
        if (span := self._span()) is None or span < warmup:
            return False
        times = pl.concat(part.select("entity", "time") for part in self._kept()).group_by("entity")
        seen = times.agg(first=pl.min("time"), last=pl.max("time"))
        crowd = min(_CROWD, (seen.height + 1) // 2)
        return bool(seen["last"].sort()[-crowd] - seen["first"].sort()[crowd - 1] >= warmup)

    def training(self, verdicts: list[Verdict], window: int) -> Telemetry:
        """The kept rows, however few, in which confirmed attacks are labelled as attacks."""
        self._span()
        telemetry = as_telemetry(self._kept(), self.mapping)
        attack = ~benign(labelled(telemetry, verdicts))
        return replace(telemetry, attack=attack | confirmed_attacks(telemetry, verdicts, window))

    def judged(self, verdicts: list[Verdict], model: Model) -> tuple[Floats, Floats]:
        """The (n,) scores of the windows that analysts called benign, and the (m,) of attacks."""
        named = pl.col("entity").is_in([verdict.entity for verdict in verdicts])
        with self.database.reading() as db:
            ids = db.execute("SELECT id FROM segments WHERE tier = 'incident'").fetchall()
            parts = [content(db, id).filter(named) for (id,) in ids if verdicts]
        if not any(map(len, parts)):
            return np.empty(0, np.float32), np.empty(0, np.float32)
        telemetry = as_telemetry(parts, self.mapping)
        ends = window_ends(telemetry, model.architecture.window)
        ends = ends[rows_within(telemetry, verdicts)[ends]]
        scores = model.score(telemetry.values, ends)
        attack = ~benign(labelled(telemetry, verdicts))[ends]
        return scores[~attack], scores[attack]

    def around(self, incident: Incident) -> Telemetry | None:
        """What is left of the subscriber's rows near the incident, and of its cell's."""
        span = micros(incident.start - BEFORE), micros(incident.end + AFTER)
        parts, peers = [], 0
        with self.database.reading() as db:
            query = "SELECT id FROM segments WHERE last >= ? AND first <= ? ORDER BY id"
            for (id,) in db.execute(query, span).fetchall():
                wanted = pl.col("entity") == incident.entity
                if peers < _PEER_ROWS:
                    wanted |= pl.col("cell").eq_missing(pl.lit(incident.cell, pl.String))
                parts.append(content(db, id).filter(wanted, pl.col("time").is_between(*span)))
                peers += parts[-1].height
        return as_telemetry(parts, self.mapping) if peers else None

    @cached_property
    def _key(self) -> bytes:
        """The same for all replicas."""
        with self.database.writing() as db:
            if (key := db.shelved("keys", "share")) is None:
                db.shelve("keys", "share", key := secrets.token_hex(32))
        return bytes.fromhex(key)

    def _span(self) -> int | None:
        """Microseconds from the first kept row to the last. Raises if there are too many."""
        with self.database.reading() as db:
            rows, span = db.execute(
                "SELECT total(size), max(last) - min(first) FROM segments"
                " WHERE tier = 'training' AND at >= ?",
                (since := self._since(db.micros),),
            ).fetchone()
            cut = db.shelved("times", "cut")
        # Were the oldest rows simply dropped, one subscriber could decide which rows of all others
        # are trained on, and its influence would exceed the clip.
        if (cut and int(cut) >= since) or rows > self.keep.rows:
            raise CellwardError(
                f"More than {self.keep.rows:,} rows arrived in {self.keep.hours:g} hours, so the "
                "edge does not train: lower live.keep.share or hours, or raise rows."
            )
        return int(span) if rows else None

    def _kept(self) -> Iterator[pl.DataFrame]:
        with self.database.reading() as db:
            query = "SELECT id FROM segments WHERE tier = 'training' AND at >= ?"
            for (id,) in db.execute(query, (self._since(db.micros),)).fetchall():
                yield content(db, id)

    def _since(self, now: int) -> int:
        return now - int(self.keep.hours * _HOUR)
