"""Values as people write them, to numbers, times, identifiers and labels.

A value that could mean two things is refused, never guessed.
"""

from collections import Counter

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry import names
from cellward.telemetry.source import FAULTS, POSITION, Source
from cellward.telemetry.times import from_dates, from_epoch, in_form

LARGEST = 1e18
"""The largest magnitude kept. Its square still fits a float32."""
MAX_IDENTIFIER = 256

_EMPTY = r"(?i)^(|-|n/?a|#n/a|nan|nat|null|none|<na>)$"
_MANGLED = (
    r"^(\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{10,}[.,]0+"  # 8.64E+15, 8642840401612300.0
    r"|\d{1,3}([.,\s]\d{3}){4,}([.,]0+)?|#[A-Z/0]+[!?])$"  # 8,642,840,401,612,300, #VALUE!
    r"|[\uff10-\uff19]"  # full-width digits
)
_BENIGN = (
    r"^(false|f|no|n|off|benign|normal|clean|legitimate|(no|non|not)[ _-]?(attack|malicious))$"
)
_ATTACK = r"^(true|t|yes|y|on|malicious|anomaly|anomalous|abnormal)$|attack|flood|dos$|jamm"
_UNSURE = r"^\P{L}|^no|benign|normal|unk|unl|undef|background|baseline|other|maybe|suspic|idle"
_CLOCK_ONLY = r"^\d\d?:\d\d"
_YEAR_1973 = 100_000_000_000_000
_YEAR_2200 = 7_258_118_400_000_000


def as_text(column: pl.Series) -> pl.Series:
    """Without padding, and null where a value is empty or says so."""
    # Without its name, which Polars may take for a pattern.
    text = column.alias("").cast(pl.String).str.strip_chars()
    return text.set(text.str.contains(_EMPTY).fill_null(False), None)


class Parser:
    """Reads the batches of one source. Call `finish` after the last."""

    def __init__(
        self, source: Source, notes: Counter[str], refused: dict[int, str] | None = None
    ) -> None:
        """With `refused`, a bad value raises nothing: its position and reason are put there."""
        self._refused = refused
        self._source = source
        self._notes = notes
        self._decimal_marks: set[str] = set()
        self._doubts: dict[str, CellwardError] = {}
        self._says_benign: set[str] = set()
        self._named_attacks: dict[str, tuple[str, CellwardError]] = {}

    def readings(self, batch: pl.DataFrame, name: str) -> pl.Series:
        """Float64, which may be infinite or NaN, or null."""
        numbers, text = self._floats(batch, name)
        if text is not None:
            truth = text.str.to_lowercase().replace_strict(
                {"true": 1.0, "false": 0.0}, default=None, return_dtype=pl.Float64
            )
            numbers = numbers.fill_null(truth)
            problem = "is not a plain number: correct it, or leave the column out of --features"
            self._refuse(batch, name, numbers.is_null() & text.is_not_null(), problem)
        return numbers

    def numbers(self, batch: pl.DataFrame, name: str) -> pl.Series:
        """Finite float64, or null."""
        numbers = self.readings(batch, name)
        # A comparison in Polars puts NaN above every number.
        if (numbers.abs() > LARGEST).any():
            numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
            self._notes[f"huge values cut to ±{LARGEST:g}"] += int((numbers.abs() > LARGEST).sum())
            numbers = numbers.clip(-LARGEST, LARGEST)
        return numbers

    def times(self, batch: pl.DataFrame, name: str, form: str | None = None) -> pl.Series:
        """Microseconds since 1970, or null. A time without a zone is UTC.

        A time of day takes its day from the batch's column `date`. `form` is for strptime.
        """
        if batch[name].dtype == pl.Float32:
            problem = "is a 32-bit float, too coarse for a time: export it with 64 bits"
            self._refuse(batch, name, batch[name] > 2**24, problem)
        if batch[name].dtype in (pl.Datetime, pl.Date):
            times = batch[name].dt.epoch("us")
        else:
            text = as_text(batch[name])
            if day := names.day_beside(name, batch.columns):
                dated = as_text(batch[day]) + " " + text
                text = dated.zip_with(text.str.contains(_CLOCK_ONLY).fill_null(False), text)
            times = self._text_times(batch, name, text, form)
            problem = (
                f"is not a time of the form {form!r}: correct it or --time-format"
                if form
                else "is not a time: write ISO 8601 (2024-08-17T12:00:01Z) or time since 1970, "
                "or give its --time-format, such as '%d/%m/%Y %H:%M:%S'"
            )
            self._refuse(batch, name, times.is_null() & text.is_not_null(), problem)
        problem = "is not between 1970 and 2200: correct it, or give --time or --time-format"
        self._refuse(batch, name, ~times.is_between(0, _YEAR_2200), problem)
        return times

    def identifiers(self, batch: pl.DataFrame, name: str) -> pl.Series:
        """Text as it stands, less padding, or null."""
        text = as_text(batch[name])
        problem = (
            "is not an identifier as a network writes it, "
            "and may have lost digits: export the column as text"
        )
        self._refuse(batch, name, text.str.contains(_MANGLED), problem)
        problem = f"is longer than {MAX_IDENTIFIER} bytes: name a column of identifiers"
        self._refuse(batch, name, text.str.len_bytes() > MAX_IDENTIFIER, problem)
        return text

    def labels(self, batch: pl.DataFrame, name: str) -> pl.Series:
        """0 for benign, a positive number for an attack, or null."""
        labels = batch[name].cast(pl.String).cast(pl.UInt16, strict=False)
        if labels.null_count() == batch[name].null_count():
            return labels
        text = as_text(batch[name])
        word = text.str.to_lowercase()
        labels = pl.select(
            pl.when(word.str.contains(_BENIGN))
            .then(0)
            .when(word.str.contains(_ATTACK) & ~word.str.contains("^(no|benign)"))
            .then(1)
            .otherwise(word.str.replace(r"[.,]0+$", "").cast(pl.UInt16, strict=False))
            .cast(pl.UInt16)
        ).to_series()
        problem = "is not a label: write 0 or benign, 1 or attack, or train with --label none"
        if word.is_in(("benign", "normal")).any():
            self._says_benign.add(name)
        named = (labels.is_null() & ~word.str.contains(_UNSURE)).fill_null(False)
        if named.any() and self._refused is None:
            note = f"rows with a label such as {text.filter(named)[0][:40]!r} read as attacks"
            doubt = note, self._refusal(batch, name, named, problem)
            self._notes[self._named_attacks.setdefault(name, doubt)[0]] += int(named.sum())
            labels = labels.set(named, 1)
        self._refuse(batch, name, labels.is_null() & text.is_not_null(), problem)
        return labels

    def readable(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those `rows` of the batch just read that have no bad value: all, since one raises."""
        return rows

    def finish(self) -> None:
        """Refuse what only the table's other values could have settled, if they did not.

        1,234 or 1.234 needs other numbers to show the decimal mark. A word such as PortScan is
        an attack only in a column that calls other rows benign.
        """
        marks = self._decimal_marks or ({"."} if self._source.separator != ";" else set())
        for mark, refusal in self._doubts.items():
            if marks != {mark}:
                raise refusal
        for name, (_, refusal) in self._named_attacks.items():
            if name not in self._says_benign:
                raise refusal

    def _text_times(
        self, batch: pl.DataFrame, name: str, text: pl.Series, form: str | None
    ) -> pl.Series:
        if form and (times := in_form(text, form)).count():
            return times
        if text.str.contains(":", literal=True).all():
            return from_dates(text)
        times = from_epoch(self._floats(batch, name)[0], text)
        spelled = from_dates(text.set(times.is_not_null(), None))
        if spelled.count():
            # Among dates, a small number is a spreadsheet's count of days.
            times = times.set((times < _YEAR_1973).fill_null(False), None)
        return times.fill_null(spelled)

    def _floats(self, batch: pl.DataFrame, name: str) -> tuple[pl.Series, pl.Series | None]:
        """The values that are numbers; and the column's text, unless all of them plainly are."""
        column = batch[name].alias("")
        if column.dtype.is_numeric():
            return column.cast(pl.Float64), None
        numbers = column.cast(pl.String).cast(pl.Float64, strict=False)
        if self._source.separator == "," and numbers.null_count() == column.null_count():
            return numbers, None
        text = as_text(column).str.replace("−", "-", literal=True)
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        for mark in ".,":
            marked = text.str.contains(mark, literal=True) & numbers.is_not_null()
            if not marked.any():
                continue
            doubtful = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
            if (marked & ~doubtful).any():
                self._decimal_marks.add(mark)
            if doubtful.any() and mark not in self._doubts:
                problem = (
                    "may have a decimal mark or a thousands separator: "
                    "export with commas between fields, decimal points and no thousands separators"
                )
                if self._refused is None:
                    self._doubts[mark] = self._refusal(batch, name, doubtful, problem)
                elif mark == ",":  # JSON's decimal mark is the point.
                    self._refuse(batch, name, doubtful, problem)
        return numbers, text

    def _refuse(self, batch: pl.DataFrame, name: str, bad: pl.Series, problem: str) -> None:
        if not bad.any():
            return
        if self._refused is None:
            raise self._refusal(batch, name, bad, problem)
        for position, value in zip(
            batch[POSITION].filter(bad), batch[name].filter(bad), strict=True
        ):
            self._refused.setdefault(position, f"{name!r}: {str(value)[:40]!r} {problem}.")

    def _refusal(
        self, batch: pl.DataFrame, name: str, bad: pl.Series, problem: str
    ) -> CellwardError:
        row = bad.arg_true()[0]
        return self._source.refusal(batch[POSITION][row], name, batch[name][row], problem)


class LenientParser(Parser):
    """Raises for no value, and reads each row alike whatever the other rows hold."""

    def __init__(self, source: Source, notes: Counter[str]) -> None:
        super().__init__(source, notes)
        self._bad: list[pl.Series] = []

    def readable(self, rows: pl.DataFrame) -> pl.DataFrame:
        bad, self._bad = self._bad, []
        good = rows.filter(~pl.any_horizontal(bad)) if bad else rows
        self._notes[FAULTS] += rows.height - good.height
        return good

    def finish(self) -> None:
        try:
            super().finish()
        except CellwardError:
            self._notes[FAULTS] += 1

    def _text_times(
        self, batch: pl.DataFrame, name: str, text: pl.Series, form: str | None
    ) -> pl.Series:
        times = in_form(text, form) if form else pl.Series(dtype=pl.Int64).clear(len(text))
        if not text.filter(times.is_null()).str.contains(":", literal=True).all():
            times = times.fill_null(from_epoch(self._floats(batch, name)[0], text))
        return times.fill_null(from_dates(text.set(times.is_not_null(), None)))

    def _refuse(self, batch: pl.DataFrame, name: str, bad: pl.Series, problem: str) -> None:
        if bad.any():
            self._bad.append(bad.fill_null(False))
