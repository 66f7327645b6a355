"""The spellings of a time that can mean only one thing, as microseconds since 1970."""

from functools import reduce

import polars as pl

_DAYS = (
    *("%Y-%m-%d ", "%Y-%m-%dT", "%Y/%m/%d "),
    *("%d.%m.%Y ", "%d %b %Y ", "%d-%b-%Y ", "%b %d, %Y "),
)
_FORMS = (
    *(
        f"{day}{clock}{zone}"
        for day in _DAYS
        for clock in ("%H:%M:%S%.f", "%H:%M")
        for zone in ("", "%#z", " UTC")
    ),
    "%Y.%m.%d_%H.%M.%S",  # G-NetTrack
)


def from_epoch(numbers: pl.Series, text: pl.Series) -> pl.Series:
    """Size tells the unit: from 1973 to 2200 the ranges of s, ms, µs and ns do not overlap."""
    number = pl.lit(numbers)
    nanoseconds = pl.lit(text).cast(pl.Int64, strict=False)  # Too long for a float64.
    microseconds = (
        pl.when(number < 1e11).then(number * 1e6)
        .when(number < 1e14).then(number * 1e3)
        .when(number < 1e17).then(number)
        .otherwise(number / 1e3)
    )  # fmt: skip
    return pl.select(
        pl.coalesce(
            pl.when(number >= 1e17).then(nanoseconds // 1000),
            microseconds.round().cast(pl.Int64, strict=False),
        )
    ).to_series()


def from_dates(text: pl.Series) -> pl.Series:
    """Null where a value has none of the known forms."""
    times = pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    forms = list(_FORMS)
    # Each pass takes the form of the first value left, so a clean column needs one.
    while len(left := (times.is_null() & text.is_not_null()).arg_true()):
        rest = text.gather(left)
        form = next((form for form in forms if in_form(rest[:1], form)[0] is not None), None)
        if form is None:
            # A stream goes on after a bad value, so the others must still be read.
            found = (in_form(rest, form) for form in forms)
            return times.scatter(left, reduce(pl.Series.fill_null, found, times.gather(left)))
        forms.remove(form)
        times.scatter(left, in_form(rest, form))
    return times


def in_form(text: pl.Series, form: str) -> pl.Series:
    """Null where a value does not follow the strptime format."""
    form = form.replace(".%f", "%.f")  # Polars would count the digits of %f as nanoseconds.
    return text.str.to_datetime(form, time_unit="us", strict=False).dt.epoch("us")
