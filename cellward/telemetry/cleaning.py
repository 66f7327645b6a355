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
from cellward.telemetry.names import is_rnti
from cellward.telemetry.parsing import LARGEST
from cellward.telemetry.rows import feature_columns
from cellward.telemetry.source import FAULTS
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import follows

_GAP_IN_INTERVALS = 3
_MOST_VOTES = 20
"""The steps with which one subscriber counts towards the usual sampling interval."""
_GLANCE = 100_000
_SPREADSHEET_DAYS = 36_526e6, 73_051e6
"""The years 2000 to 2100 as a spreadsheet's day numbers, when misread as seconds, in µs."""


def clean(
    rows: pl.DataFrame, mapping: Mapping, notes: Counter[str], *, strict: bool = True
) -> Telemetry:
    """`rows` come from `parse_rows`. If `strict`, too many with one subscriber and time raise."""
    notes = notes.copy()
    if is_rnti(mapping.entity):
        rows = _tell_cells_apart(rows, notes, always=mapping.rnti_with_cell)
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
        rows, order = _merge_duplicates(rows, order, repeats, mapping, notes, strict=strict)
        subscriber, time = np.delete(subscriber, repeats), np.delete(time, repeats)
    usual, intervals = _sampling_intervals(subscriber, time, len(subscribers), notes)
    gaps = _gap_for(intervals) if mapping.gap_rule == "per subscriber" else None
    if gaps is not None:
        mapping = mapping.changed(max_gap=_gap_for(np.array([usual])).item(), gap_rule="fitted")
        slow = "subscriber(s) report too seldom to be scored, unless --max-gap is raised"
        notes[slow] += int((intervals > mapping.max_gap).sum())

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
            max_gap = mapping.max_gap if gaps is None else gaps
            column = counter_rates(column, subscriber, time, max_gap, notes)
        elif gaps is not None and _only_grows(column, subscriber):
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
        gaps=gaps,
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
    if not rows["kind"].count():
        return attack, None
    return attack, (_array(rows["kind"].fill_null(0))[order] * attack).astype(np.int64)


def _numbered(column: pl.Series) -> tuple[tuple[str, ...], Indices]:
    """The distinct names in order, and each row's position among them."""
    distinct = column.unique()
    distinct = distinct.gather(distinct.cast(pl.String).arg_sort())
    codes = distinct.to_physical().to_numpy()
    position = np.zeros(codes.max(initial=0) + 1, dtype=np.int64)
    position[codes] = np.arange(len(codes))
    return tuple(distinct), position[_array(column.to_physical())]


def _tell_cells_apart(rows: pl.DataFrame, notes: Counter[str], *, always: bool) -> pl.DataFrame:
    """An RNTI is unique only in its cell, so one that two cells use is two subscribers."""
    notes["rows told apart by RNTI, so a UE that reconnects is a new subscriber"] += rows.height
    entity = pl.concat_str("cell", "entity", separator="/", ignore_nulls=True)
    if not always:
        shared = pl.col("cell").drop_nulls().n_unique().over("entity") > 1
        entity = pl.when(shared).then(entity).otherwise(pl.col("entity").cast(pl.String))
    return rows.with_columns(entity=entity.cast(pl.Categorical))


def _merge_duplicates(
    rows: pl.DataFrame,
    order: Indices,
    repeats: Indices,
    mapping: Mapping,
    notes: Counter[str],
    *,
    strict: bool,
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
    if problem := _crowding(rivals, features, len(kept), one_device=mapping.entity is None):
        if strict:
            raise CellwardError(problem)
        notes[FAULTS] += 1
    kept[merged["group"].to_numpy()] = rows.height + np.arange(merged.height)
    return pl.concat([rows, merged.select(rows.columns)]), kept


def _crowding(
    rivals: pl.DataFrame, features: list[str], kept: int, *, one_device: bool
) -> str | None:
    """So many rival values are no handovers: a column is wrong, and merging would hide it."""
    rival_values = pl.max_horizontal(pl.col(features).drop_nulls().n_unique())
    reporter = ("group",) if one_device else ("group", "cell")
    lost = rivals.group_by(reporter).agg(lost=rival_values.clip(1) - 1)["lost"].sum()
    if one_device and lost > max(kept / 10, 1):
        return (
            f"{lost:,} rows share their time with another row: name the subscriber's column with "
            f"--entity, or give --time {NONE} to take one device's rows in order."
        )
    if lost > max(kept / 2, 10):
        return (
            f"{lost:,} rows share their subscriber and time with another row: "
            "check --entity and --time, and export one row for each, with times in full."
        )
    return None


def _sampling_intervals(
    subscriber: Indices, time: Indices, count: int, notes: Counter[str]
) -> tuple[float, Doubles]:
    """The usual seconds from one row to the next, and each of the (count,) subscribers' median.

    The usual interval is the median over subscribers, which neither a fast device's many rows
    nor the few of passing ones decide. Of two that tie it is the longer, which suits both.
    """
    same = subscriber[1:] == subscriber[:-1]
    steps = np.diff(time)[same]
    if not len(steps):
        return 1.0, np.ones(count)
    table = pl.DataFrame({"owner": subscriber[1:][same], "step": steps}).set_sorted("owner")
    owners, medians, sizes = table.group_by("owner").agg(pl.median("step"), pl.len())
    votes = sizes.to_numpy().clip(max=_MOST_VOTES)
    median = -float(np.quantile(-medians.to_numpy(), 0.5, weights=votes, method="inverted_cdf"))
    if median < 0.05e6 and _SPREADSHEET_DAYS[0] < time.min() and time.max() < _SPREADSHEET_DAYS[1]:
        raise CellwardError("The times look like a spreadsheet's day numbers: export ISO 8601.")
    early = "rows less than half an interval after the last, as when recordings overlap"
    notes[early] += int((steps < median / 2).sum())
    intervals = np.full(count, median)  # A subscriber with one row has none of its own.
    intervals[owners.to_numpy()] = medians.to_numpy()
    return median / 1e6, intervals / 1e6


def _gap_for(intervals: Doubles) -> Doubles:
    """(n,) seconds, from (n,) intervals that are rounded to ... 0.5, 1, 2, 5, 10 ..."""
    decade, grid = 10 ** np.floor(np.log10(intervals)), np.array([1, 2, 5, 10])
    nearest = np.abs(np.log(grid * (decade / intervals)[:, None])).argmin(axis=1)
    return np.asarray(_GAP_IN_INTERVALS * grid[nearest] * decade).round(7)


def _only_grows(column: Doubles, subscriber: Indices) -> bool:
    """Judged on the first rows, and allowing for a few resets."""
    steps = np.diff(column[:_GLANCE])[np.diff(subscriber[:_GLANCE]) == 0]
    return bool((steps > 0).sum() > 50 * ((steps < 0).sum() + 1))


def counter_rates(
    counter: Doubles,
    subscriber: Indices,
    time: Indices,
    max_gap: float | Doubles,
    notes: Counter[str],
) -> Doubles:
    """Growth per second since the subscriber's last reading; NaN is empty.

    `max_gap` is as for `follows`, and the other arrays have the shape (rows,).
    """
    known = np.flatnonzero(~np.isnan(counter))
    readings = counter[known]
    joined = follows(subscriber[known], time[known], max_gap)
    elapsed = np.diff(time[known])
    growth = np.diff(readings)
    reset = joined & (growth < 0)
    notes["counter resets, counted from 0"] += int(reset.sum())
    growth[reset] = readings[1:][reset].clip(0)
    rates = np.full(len(counter), np.nan)
    rates[known[1:][joined]] = growth[joined] / elapsed[joined] * 1e6
    # A first reading has no rate, and 0 would look like an event: it takes the next row's.
    opens = known[:-1][joined & np.isnan(rates[known[:-1]])]
    rates[opens] = rates[opens + 1]
    return rates.clip(max=LARGEST, out=rates)
