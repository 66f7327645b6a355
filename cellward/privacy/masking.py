"""Pseudonyms and generalisation for whole columns, and the k-anonymity of the result."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import polars as pl

from cellward.arrays import Indices
from cellward.privacy.pseudonyms import Pseudonyms

_REMEMBERED = 2**19


class Renamer:
    """Gives a column pseudonyms. It remembers the recent ones, as a stream repeats its names."""

    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._rotation = rotation = pseudonyms.rotation or timedelta(0)
        start = datetime(1970, 1, 1, tzinfo=UTC)
        self._of = lru_cache(_REMEMBERED)(
            lambda name, period: pseudonyms.of(name, start + period * rotation)
        )

    def renamed(self, names: pl.Series, times: pl.Series) -> pl.Series:
        """(rows,) pseudonyms for text. Null where the name, or a time that is needed, is null."""
        rows = pl.DataFrame({"name": names, "period": periods(times, self._rotation)})
        known = rows.drop_nulls().unique()
        new = pl.Series(map(self._of, known["name"].to_list(), known["period"].to_list()))
        known = known.with_columns(new=new.cast(pl.String))
        return rows.join(known, rows.columns, "left", maintain_order="left")["new"]


def periods(times: pl.Series, rotation: timedelta | None) -> pl.Series:
    """(rows,) the period of rotation for microseconds since 1970."""
    if not rotation:
        return pl.zeros(len(times), pl.Int64, eager=True)
    return times // (rotation // timedelta(microseconds=1))


def binned(numbers: pl.Series, width: float) -> pl.Series:
    """The lower edge of each number's bin."""
    # Without the rounding, 0.3 would fall into the bin of 0.2 at a width of 0.1.
    return ((numbers.cast(pl.Float64) / width).round(9).floor() * width).round(6)


def shortened(text: pl.Series, length: int) -> pl.Series:
    return text.str.head(length)


def classes(quasi: pl.DataFrame) -> Indices:
    """(rows,) numbers that are equal where all quasi-identifiers are, empty ones included."""
    return quasi.to_struct().rank("dense").cast(pl.Int64).to_numpy()


def crowd_sizes(kind: Indices, subscriber: Indices) -> Indices:
    """(rows,) how many subscribers share each row's class. Many rows of one are no crowd."""
    rows = pl.DataFrame({"kind": kind, "subscriber": subscriber})
    sizes = rows.select(pl.col("subscriber").n_unique().over("kind")).to_series()
    return sizes.to_numpy().astype(np.int64)


def singled_out(kind: Indices, subscriber: Indices) -> float:
    """The share of subscribers whose set of classes is nobody else's. k does not prevent that."""
    rows = pl.DataFrame({"kind": kind, "subscriber": subscriber})
    sets = rows.group_by("subscriber").agg(pl.col("kind").unique().sort())
    return float(sets["kind"].is_unique().to_numpy().mean())
