"""Files to clean telemetry."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from cellward.telemetry.mapping import Columns, Mapping
from cellward.telemetry.table import Telemetry

NCSRD_FEATURES = (
    *("dl_bitrate", "ul_bitrate", "dl_tx", "ul_tx"),
    *("dl_retx", "ul_retx", "dl_err", "ul_err"),
)


def read_telemetry(paths: Sequence[Path], columns: Columns | Mapping) -> Telemetry:
    """Read plain CSV files as one table."""
    table = pl.concat([pl.read_csv(path, infer_schema=False) for path in paths])

    def known(*names: str) -> str | None:
        return next((name for name in table.columns if name.lower() in names), None)

    time = columns.time or known("_time", "epoch", "timestamp", "time")
    entity = columns.entity or known("imeisv", "imsi")
    label = columns.label or known("attack_number", "label")
    label = label if label in table.columns else None
    cell = columns.cell if columns.cell in table.columns else None
    features = columns.features or NCSRD_FEATURES
    if time is None:
        when = pl.int_range(pl.len()) * 1_000_000
    elif (epoch := table[time].cast(float, strict=False).median()) is None:
        when = pl.col(time).str.to_datetime(time_unit="us").dt.epoch("us")
    else:
        when = (pl.col(time).cast(float) * (1e3 if epoch > 1e11 else 1e6)).round().cast(int)
    rows = table.select(
        pl.col(features).cast(pl.Float32).fill_null(0),
        _who=pl.col(entity) if entity else pl.lit("device"),
        _when=when,
        _kind=pl.col(label).cast(int) if label else 0,
        _cell=pl.col(cell) if cell else pl.lit(""),
    ).sort("_who", "_when")
    mapping = Mapping(
        profile=None, time=time, entity=entity, label=label, cell=cell,
        features=features, counters=(), max_gap=columns.max_gap or 15,
    )  # fmt: skip
    kind = rows["_kind"].to_numpy().astype(np.int64)
    return Telemetry(
        mapping=columns if isinstance(columns, Mapping) else mapping,
        subscribers=tuple(rows["_who"].unique().sort()),
        subscriber=rows["_who"].rank("dense").to_numpy().astype(np.int64) - 1,
        time=rows["_when"].to_numpy(),
        values=rows.select(features).to_numpy(order="c"),
        attack=kind > 0 if label else None,
        cells=tuple(rows["_cell"].unique().sort()) if cell else (),
        cell=rows["_cell"].rank("dense").to_numpy().astype(np.int64) - 1 if cell else None,
        notes={},
        kind=kind if label == "attack_number" else None,
    )
