"""Typed rows in any order to telemetry: sorted, without duplicates, with counters as rates.

A subscriber's values come from that subscriber's rows alone.
"""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellward.arrays import Doubles, Flags, Indices
from cellward.errors import CellwardError
from cellward.telemetry.mapping import NONE, Mapping
from cellward.telemetry.names import key
from cellward.telemetry.parsing import LARGEST
from cellward.telemetry.rows import feature_columns
from cellward.telemetry.table import Telemetry

_GAP_IN_INTERVALS = 3
_GLANCE = 100_000
_SPREADSHEET_DAYS = 36_526e6, 73_051e6
"""The years 2000 to 2100 as a spreadsheet's day numbers, when misread as seconds, in µs."""


def clean(
    rows: pl.DataFrame, mapping: Mapping, notes: Counter[str], *, fit_gap: bool = False
) -> Telemetry:
    """`rows` come from `parse_rows`. `fit_gap` sets `max_gap` from their sampling interval."""
    notes = notes.copy()
    if key(mapping.entity or "").endswith("rnti"):
        rows = _tell_cells_apart(rows, notes)
    if mapping.time is None:
        rows = rows.with_columns(time=pl.int_range(pl.len()).over("entity") * 1_000_000)
    subscribers, subscriber = _numbered(rows["entity"])
    time = _array(rows["time"])
    # NumPy sorts narrow integers by radix, several times faster.
    order = np.lexsort((time, subscriber.astype(np.min_scalar_type(len(subscribers)))))
    subscriber = subscriber[order]
    time = time[order]

    repeats = np.flatnonzero((np.diff(subscriber) == 0) & (np.diff(time) == 0)) + 1
    if len(repeats):
        rows, order = _merge_duplicates(rows, order, repeats, mapping, notes)
        subscriber, time = np.delete(subscriber, repeats), np.delete(time, repeats)
    interval = _sampling_interval(subscriber, time, notes)
    if fit_gap:
        mapping = mapping.changed(max_gap=round(_GAP_IN_INTERVALS * _coarse(interval), 7))

    attack, kind = _labels(rows, order, notes)
    cells: tuple[str, ...] = ()
    cell = None
    if rows["cell"].count():
        cells, cell = _numbered(rows["cell"].fill_null("unknown"))
        cell = cell[order]
    values = np.empty((len(order), len(mapping.features)), dtype=np.float32)
    for number, name in enumerate(feature_columns(mapping)):
        column = _array(rows[name])[order]
        notes["empty or non-finite values read as 0"] += int(np.isnan(column).sum())
        if mapping.features[number] in mapping.counters:
            column = counter_rates(column, subscriber, time, mapping.max_gap, notes)
        elif fit_gap and _only_grows(column, subscriber):
            grows = f"values of {mapping.features[number]!r} only grow: if it is cumulative"
            notes[f"{grows}, name it in --counters"] += len(column)
        column[np.isnan(column)] = 0
        values[:, number] = column
    return Telemetry(
        mapping=mapping,
        subscribers=subscribers,
        subscriber=subscriber,
        time=time,
        values=values,
        attack=attack,
        cells=cells,
        cell=cell,
        notes=dict(+notes),
        kind=kind,
    )


def _array(column: pl.Series) -> NDArray[Any]:
    """A copy made by NumPy, which gives memory back at once where Polars keeps it a while."""
    return np.concatenate([part.to_numpy() for part in column.get_chunks()])


def _labels(
    rows: pl.DataFrame, order: Indices, notes: Counter[str]
) -> tuple[Flags | None, Indices | None]:
    if not rows["label"].count():
        return None, None
    notes["rows without a label read as benign"] += int(
        _array(rows["label"].is_null())[order].sum()
    )
    attack = _array(rows["label"].fill_null(0))[order] > 0
    kind = _array(rows["kind"].fill_null(0))[order]
    # Kinds are of use only if every attack row has one.
    told = rows["kind"].count() and np.array_equal(attack, kind > 0)
    return attack, kind.astype(np.int64) if told else None


def _numbered(column: pl.Series) -> tuple[tuple[str, ...], Indices]:
    """The distinct names in order, and each row's position among them."""
    distinct = column.unique()
    distinct = distinct.gather(distinct.cast(pl.String).arg_sort())
    codes = distinct.to_physical().to_numpy()
    position = np.zeros(codes.max(initial=0) + 1, dtype=np.int64)
    position[codes] = np.arange(len(codes))
    return tuple(distinct), position[_array(column.to_physical())]


def _tell_cells_apart(rows: pl.DataFrame, notes: Counter[str]) -> pl.DataFrame:
    """An RNTI is unique only in its cell, so one that two cells use is two subscribers."""
    notes["rows told apart by RNTI, so a UE that reconnects is a new subscriber"] += rows.height
    shared = pl.col("cell").drop_nulls().n_unique().over("entity") > 1
    notes["rows named cell/RNTI, because several cells use their RNTI"] += rows.select(
        shared.sum()
    ).item()
    both = pl.concat_str("cell", "entity", separator="/", ignore_nulls=True)
    entity = pl.when(shared).then(both).otherwise(pl.col("entity").cast(pl.String))
    return rows.with_columns(entity=entity.cast(pl.Categorical))


def _merge_duplicates(
    rows: pl.DataFrame, order: Indices, repeats: Indices, mapping: Mapping, notes: Counter[str]
) -> tuple[pl.DataFrame, Indices]:
    """Make one row of those that share subscriber and time, whatever order they came in.

    `repeats` are the positions in `order` that repeat the one before. Returns `rows` with the
    merged rows added, and the order in which to take the rows that stay.
    """
    differs = np.zeros(len(repeats), dtype=bool)
    for column in rows.drop("entity", "time"):
        later, earlier = column.gather(order[repeats]), column.gather(order[repeats - 1])
        differs |= later.ne_missing(earlier).to_numpy()
    notes["duplicate rows dropped"] += len(repeats)
    kept = np.delete(order, repeats)
    if not differs.any():
        return rows, kept

    # Only the groups that disagree are sorted, which keeps a file read twice cheap.
    first = np.ones(len(order), dtype=bool)
    first[repeats] = False
    group = np.cumsum(first) - 1
    members = np.flatnonzero(np.isin(group, group[repeats[differs]]))
    features = feature_columns(mapping)
    rivals = rows[order[members]].with_columns(group=group[members]).unique()
    merged = (
        # In a handover the cell that serves the subscriber reports the larger traffic.
        rivals.sort(*features, pl.col("cell").cast(pl.String), descending=True, nulls_last=True)
        .group_by("group")
        .agg(
            pl.col("entity", "time", "cell", *features).drop_nulls().first(),
            pl.col("label", "kind").max(),
        )
    )
    lost = rivals.height - merged.height
    notes["duplicate rows dropped"] -= lost
    notes["rows merged into another of the same subscriber and time"] += lost
    _refuse_crowding(rivals, features, len(kept), one_device=mapping.entity is None)
    kept[merged["group"].to_numpy()] = rows.height + np.arange(merged.height)
    return pl.concat([rows, merged.select(rows.columns)]), kept


def _refuse_crowding(
    rivals: pl.DataFrame, features: list[str], kept: int, *, one_device: bool
) -> None:
    """So many rival values are no handovers: a column is wrong, and merging would hide it."""
    rival_values = pl.max_horizontal(pl.col(features).drop_nulls().n_unique())
    reporter = ("group",) if one_device else ("group", "cell")
    lost = rivals.group_by(reporter).agg(lost=rival_values.clip(1) - 1)["lost"].sum()
    if one_device and lost > max(kept / 10, 1):
        raise CellwardError(
            f"{lost:,} rows share their time with another row: name the subscriber's column with "
            f"--entity, or give --time {NONE} to take one device's rows in order."
        )
    if lost > max(kept / 2, 10):
        raise CellwardError(
            f"{lost:,} rows share their subscriber and time with another row: "
            "check --entity and --time, and export one row for each, with times in full."
        )


def _sampling_interval(subscriber: Indices, time: Indices, notes: Counter[str]) -> float:
    """The median seconds from one row of a subscriber to the next."""
    steps = np.diff(time)[subscriber[1:] == subscriber[:-1]]
    if not len(steps):
        return 1.0
    median = float(np.median(steps, overwrite_input=True))
    if median < 0.05e6 and _SPREADSHEET_DAYS[0] < time.min() and time.max() < _SPREADSHEET_DAYS[1]:
        raise CellwardError("The times look like a spreadsheet's day numbers: export ISO 8601.")
    early = "rows less than half an interval after the last, as when recordings overlap"
    notes[early] += int((steps < median / 2).sum())
    return median / 1e6


def _coarse(seconds: float) -> float:
    """The nearest of ... 0.5, 1, 2, 5, 10 ...: the mapping is public and must tell little."""
    grid = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(seconds))
    return float(grid[np.abs(np.log(grid / seconds)).argmin()])


def _only_grows(column: Doubles, subscriber: Indices) -> bool:
    """Judged on the first rows, and allowing for a few resets."""
    steps = np.diff(column[:_GLANCE])[np.diff(subscriber[:_GLANCE]) == 0]
    return bool((steps > 0).sum() > 50 * ((steps < 0).sum() + 1))


def counter_rates(
    counter: Doubles, subscriber: Indices, time: Indices, max_gap: float, notes: Counter[str]
) -> Doubles:
    """Growth per second since the subscriber's last reading. All of shape (rows,); NaN is empty."""
    known = np.flatnonzero(~np.isnan(counter))
    readings = counter[known]
    elapsed = np.diff(time[known])
    follows = (np.diff(subscriber[known]) == 0) & (elapsed <= max_gap * 1e6)
    growth = np.diff(readings)
    reset = follows & (growth < 0)
    notes["counter resets, counted from 0"] += int(reset.sum())
    growth[reset] = readings[1:][reset].clip(0)
    rates = np.full(len(counter), np.nan)
    rates[known[1:][follows]] = growth[follows] / elapsed[follows] * 1e6
    # A first reading has no rate, and 0 would look like an event: it takes the next row's.
    opens = known[:-1][follows & np.isnan(rates[known[:-1]])]
    rates[opens] = rates[opens + 1]
    return rates.clip(max=LARGEST, out=rates)
