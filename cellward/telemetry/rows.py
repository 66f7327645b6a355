"""A source's columns under a mapping, as typed rows in the order of arrival."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry import names, ncsrd
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.parsing import LenientParser, Parser, as_text
from cellward.telemetry.profiles import NCSRD, locate, recognise
from cellward.telemetry.settling import require, well_known
from cellward.telemetry.source import POSITION, Source

ONE_DEVICE = "device"
"""The subscriber of a table that names none."""
BYSTANDERS = "rows marked with an attack that their device takes no part in, read as benign"


def feature_columns(mapping: Mapping) -> list[str]:
    return [f"feature {number}" for number in range(len(mapping.features))]


def parse_rows(
    source: Source, mapping: Mapping, notes: Counter[str], *, strict: bool
) -> pl.DataFrame:
    """Columns `entity`, `time` (µs), `cell`, `label`, `kind` and the `feature_columns`.

    Only `entity` is never null. What is dropped or mended is added to `notes`. A bad value
    raises if `strict`, and otherwise its row is left out.
    """
    plan = _plan(source, mapping)
    parser = (Parser if strict else LenientParser)(source, notes)
    wanted = list(dict.fromkeys(plan.columns()))
    parts = [_parse(batch, plan, parser, mapping, notes) for batch in source.batches(wanted)]
    parser.finish()
    if not parts:
        empty = pl.DataFrame(schema=dict.fromkeys((*wanted, POSITION), pl.String))
        return _parse(empty, plan, parser, mapping, notes)
    notes.update(source.notes)
    rows = pl.concat(parts)
    if not plan.entity:
        notes["rows read as one device, for want of a subscriber column"] += rows.height
    if not plan.time:
        notes["rows taken in order, for want of a time column"] += rows.height
    return rows


def sift_rows(
    source: Source, mapping: Mapping, notes: Counter[str]
) -> tuple[pl.DataFrame, dict[int, str]]:
    """For streams, which nobody can mend: the good rows, and why each other position was refused.

    The rows are those of `parse_rows`, with `POSITION` and with plain text for categories.
    """
    plan = _plan(source, mapping)
    refused: dict[int, str] = {}
    batch = pl.concat(source.batches(list(dict.fromkeys(plan.columns()))))
    rows = _typed(batch, plan, Parser(source, notes, refused), mapping, notes)
    rows = rows.with_columns(batch[POSITION])
    for role, columns in (("time", plan.time), ("entity", plan.entity)):
        if columns and rows[role].has_nulls():
            for position in rows[POSITION].filter(rows[role].is_null()):
                refused.setdefault(position, f"a row has no {columns[0]!r}.")
    if refused:
        rows = rows.filter(~rows[POSITION].is_in(list(refused)))
    entity = pl.col("entity").fill_null(ONE_DEVICE)
    return rows.with_columns(entity, pl.col("cell").cast(pl.String)), refused


@dataclass(frozen=True)
class _Plan:
    """For each role the source's columns that hold it: none, one, or one for each cell."""

    time: list[str]
    day: list[str]
    entity: list[str]
    label: list[str]
    cell: list[str]
    features: list[list[str]]
    imeisv: list[str]
    """Set where NCSRD's table of attackers applies."""
    attack: list[str]
    malicious: list[str]

    def columns(self) -> list[str]:
        roles = (self.time, self.day, self.entity, self.label, self.cell, *self.features)
        return list(chain(*roles, self.imeisv, self.attack, self.malicious))


def _plan(source: Source, mapping: Mapping) -> _Plan:
    profile = recognise(source.names)
    features = [require(source, name) for name in mapping.features]
    used = {*mapping.features, mapping.time, mapping.entity, mapping.label}
    free = [name for name in source.names if name not in used]

    def by_name(role: str) -> list[str]:
        known = well_known(role, free, profile, timed=mapping.time is not None)
        return locate(known, free) if known and role not in mapping.declined else []

    if mapping.time is None and (times := by_name("time")):
        raise CellwardError(
            f"{source.origin} has times in {times[0]!r}, but the training table had none: "
            "remove the column, or train on a table with times."
        )
    time = require(source, mapping.time) if mapping.time else []
    label = (locate(mapping.label, source.names) if mapping.label else []) or by_name("label")
    listed = profile is NCSRD and "label" not in mapping.declined and bool(time)
    listed = listed and all(names.key(name) == names.key(ncsrd.NUMBER) for name in label)
    return _Plan(
        time=time,
        day=[day for name in time if (day := names.day_beside(name, source.names))],
        entity=require(source, mapping.entity) if mapping.entity else by_name("entity"),
        label=label,
        cell=locate(mapping.cell, source.names) if mapping.cell else [],
        features=features,
        imeisv=locate("imeisv", source.names) if listed else [],
        attack=locate("attack", source.names) if listed and not label else [],
        malicious=locate("malicious", source.names) if listed else [],
    )


def _typed(
    batch: pl.DataFrame, plan: _Plan, parser: Parser, mapping: Mapping, notes: Counter[str]
) -> pl.DataFrame:
    def read(
        columns: Sequence[str],
        parse: Callable[[pl.DataFrame, str], pl.Series],
        dtype: type[pl.DataType],
    ) -> pl.Series:
        if not columns:
            return pl.repeat(None, batch.height, dtype=dtype, eager=True)
        return reduce(pl.Series.fill_null, (parse(batch, name) for name in columns)).cast(dtype)

    rows = pl.DataFrame(
        {
            "time": read(plan.time, partial(parser.times, form=mapping.time_format), pl.Int64),
            "entity": read(plan.entity, parser.identifiers, pl.String),
            "cell": read(plan.cell, _cell_names, pl.Categorical),
            "label": read(plan.label, parser.labels, pl.UInt16),
            "kind": read([], parser.labels, pl.UInt16),
        }
        | {
            # A counter's small steps would vanish in a float32.
            column: read(
                held, parser.numbers, pl.Float64 if name in mapping.counters else pl.Float32
            )
            for column, name, held in zip(
                feature_columns(mapping), mapping.features, plan.features, strict=True
            )
        }
    )
    if plan.imeisv:
        same = plan.imeisv == plan.entity
        imeisv = pl.lit(
            rows["entity"] if same else read(plan.imeisv, parser.identifiers, pl.String)
        )
        marked = rows["label"] if plan.label else read(plan.attack, parser.labels, pl.UInt16)
        malicious = pl.lit(read(plan.malicious, parser.labels, pl.UInt16))
        if plan.label:
            label = kind = ncsrd.kind_by_number(imeisv, pl.lit(marked), malicious)
        else:
            kind = ncsrd.kind_by_time(imeisv, pl.col("time"))
            label = ncsrd.label_without_number(imeisv, kind, pl.lit(marked), malicious)
        rows = rows.with_columns(kind=kind.cast(pl.UInt16), label=label.cast(pl.UInt16))
        notes[BYSTANDERS] += int(((marked > 0) & (rows["label"] == 0)).sum())
    return rows


def _parse(
    batch: pl.DataFrame, plan: _Plan, parser: Parser, mapping: Mapping, notes: Counter[str]
) -> pl.DataFrame:
    rows = parser.readable(_typed(batch, plan, parser, mapping, notes))
    for reason, applies, missing in (
        ("empty rows dropped", True, pl.all_horizontal(pl.all().is_null())),
        ("rows without a time dropped", plan.time, pl.col("time").is_null()),
        ("rows without a subscriber dropped", plan.entity, pl.col("entity").is_null()),
    ):
        if applies and (count := rows.select(missing.sum()).item()):
            notes[reason] += count
            rows = rows.filter(~missing)
    return rows.with_columns(pl.col("entity").fill_null(ONE_DEVICE).cast(pl.Categorical))


def _cell_names(batch: pl.DataFrame, name: str) -> pl.Series:
    """A column with empty values is often saved as floats: 1.0 is cell 1."""
    return as_text(batch[name]).str.strip_suffix(".0").str.strip_suffix(",0")
