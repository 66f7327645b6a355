"""Identifiers that no column's name announces: in columns of their own, and within text."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from cellward.arrays import Indices
from cellward.telemetry import names, personal
from cellward.telemetry.parsing import as_text

HIDDEN = "[identifier]"

_ADDRESS = (
    r"(?i:\d{1,3}(\.\d{1,3}){3}(\.\d+)*|[\w.+-]+(@|%40)[\w-]+(\.[\w-]+)+"
    r"|[\da-f]{1,4}(:[\da-f]{1,4}){7}|([\da-f]{1,4}(:[\da-f]{1,4})*)?::[\da-f]{1,4}(:[\da-f]{1,4})*\b"
    r"|[\da-f]{1,4}(:[\da-f]{1,4})+::|[\da-f]{2}([:-][\da-f]{2}){5}|[\da-f]{4}(\.[\da-f]{4}){2}"
    r"|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|0x[\da-f]{8,})"
)
_LOGGED = (
    r"(?i:(imsi|imei(sv)?|supi|suci|gpsi|msisdn|iccid|tmsi|guti|rnti|teid|ue[ _]?(ngap_)?id)"
    r"""["' ]*[=:#-]?["' ]*[a-f]*\d[\da-fx-]*)"""
)
_PLACE = r"\d{1,2}\.\d{4,}°? ?[NS]?[,; ]+-?\d{1,3}\.\d{4,}"
_DAY = r"(19|20)\d\d[-/.]\d\d[-/.]\d\d|\d\d?[-/.]\d\d?[-/.](19|20)\d\d"
_INNOCENT = rf"({_DAY})([T _]\d\d([:.-]\d\d){{1,2}}([.,]\d{{1,9}})?)?Z?\b|\b\d{{1,6}}\.\d+\b"
_DIGITS = r"\d{3}\.\d{3}\.\d{4}|" + _INNOCENT + r"|[+(]?\d([ ()/-]{0,2}\d){6,}"
_HEX = r"(?i)[\da-f]{12,}"
_NUMBER = r"^[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?$"
_EPOCH = r"^1[5-9]\d{8}(\d{3}){0,3}$"
# A measurement may equal a shorter number by chance, and any word may hold a shorter text.
_TELLING_NUMBER, _TELLING_IN_TEXT = r"^\d{11,}$", r"^\d{7,}$|^.{2,}\D|\D.{2,}$"
_SUBSCRIBER_DIGITS = 9
"""The end of an IMSI or a phone number, which is often written without the network's code."""
_FEWEST_OWNERS, _VALUES_AN_OWNER = 3, 3


def without_point(column: pl.Series) -> pl.Series:
    """As text. Whole numbers in a column with empty values are often saved as floats."""
    return _replaced(as_text(column), r"^(\d+)[.,]0+$", "$1").alias(column.name)


def spelled(column: pl.Series) -> pl.Series:
    """Identifiers as text, with all their digits even if they were saved with an exponent."""
    text = without_point(column)
    if (short := text.str.contains(r"^\d[.,]\d+[eE]\+?1\d$").fill_null(False)).any():
        whole = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        text = whole.cast(pl.Int128, strict=False).cast(pl.String).zip_with(short, text)
    return text.alias(column.name)


class Known:
    """The values of a table's identifier columns, to look for elsewhere."""

    def __init__(self, columns: Iterable[pl.Series]) -> None:
        distinct = (spelled(column.unique()) for column in columns)
        values = pl.concat([pl.Series(dtype=pl.String), *distinct]).drop_nulls().unique()
        digits = _digits(values.filter(values.str.contains(r"^([a-zA-Z]+\W?)?[\d ()+/-]+$")))
        self._numbers = digits.str.strip_chars_start("0")
        self._numbers = self._numbers.filter(self._numbers.str.len_bytes() >= 7)
        self._ends = digits.filter(digits.str.len_bytes() >= 7).str.tail(_SUBSCRIBER_DIGITS)
        # A person is also called by one part of a name, and Polars folds only ASCII's case.
        people = values.filter(values.str.contains(r"^\p{L}[\p{L}.'-]*,? [\p{L} .'-]+$"))
        words = pl.concat([values, people.str.extract_all(r"\p{L}{3,}").explode().drop_nulls()])
        hosts = values.filter(values.str.contains(r"^\d+(\.\d+){3}")).str.extract(r"([\d.]+)")
        words = pl.concat([words, *(hosts.str.replace_all(r"\.", mark) for mark in "-_")])
        foreign = words.filter(words.str.contains(r"[^\x00-\x7f]"))
        words = pl.concat([words, foreign.str.to_lowercase(), foreign.str.to_uppercase()])
        self._words = words.filter(words.str.contains(_TELLING_IN_TEXT))

    def fill(self, column: pl.Series) -> bool:
        """Whether a column's values are identifiers, by their shape or by being known."""
        text = spelled(column.unique()).drop_nulls()
        numbers = text.filter(text.str.contains(r"^\+?\d{7,}$"))
        known = numbers.filter(numbers.str.strip_chars_start("+0").is_in(self._numbers.implode()))
        shaped = int(text.str.contains(rf"^{_ADDRESS}$").sum())
        if not personal.is_measured(column.name):
            long = numbers.str.contains(r"^[+0]|\d{11}") & ~numbers.str.contains(_EPOCH)
            shaped += int(long.sum())
        telling = known.str.strip_chars_start("+0").str.contains(_TELLING_NUMBER).any()
        return telling or 2 * max(shaped, len(known)) > len(text) - text.is_in(("0", "-1")).sum()

    def cut_from(self, column: pl.Series) -> pl.Series:
        """The column without known identifiers, and without whatever is shaped like one."""
        if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum)):
            return column
        if not column.dtype.is_numeric():
            column = column.cast(pl.String)
        values = column.unique().drop_nulls()
        text = spelled(values)
        plain = text.str.contains(_NUMBER).fill_null(True)
        if 2 * plain.sum() > len(values):
            # Among measurements, a number as long as an IMSI is one or is an overflow.
            long = text.str.contains(r"^\+?\d{14,}$") & ~text.str.contains(_EPOCH)
            if long.any() and not personal.is_measured(column.name):
                column = column.set(column.is_in(values.filter(long).implode()), None)
            values = values.filter(~plain)
        if values.is_empty() or column.dtype != pl.String:
            return column
        return column.replace(values, self._redacted(values))

    def in_names(self, columns: list[str]) -> bool:
        header, longer = pl.Series(columns), self._words.filter(self._words.str.len_chars() > 6)
        return (_without(_without(header, longer), self._shaped(header)) != header).any()

    def _redacted(self, text: pl.Series) -> pl.Series:
        text = text.str.replace_all(f"{_ADDRESS}|{_LOGGED}|{_PLACE}", HIDDEN)
        return _without(_without(text, self._shaped(text)), self._words)

    def _shaped(self, text: pl.Series) -> pl.Series:
        """The addresses in `text`, its long codes, and its long or known numbers however spaced."""
        runs, codes = _found(text, _DIGITS), _found(text, _HEX)
        runs = runs.filter(~runs.str.contains(rf"^({_INNOCENT})$"))
        digits = _digits(runs)
        telling = (digits.str.len_bytes() >= 10) | runs.str.starts_with("+")
        if len(self._ends):
            telling |= digits.str.contains_any(self._ends.to_list())
        mixed = codes.str.contains(r"\d") & codes.str.contains(r"\D")
        return pl.concat([runs.filter(telling), codes.filter(mixed), _found(text, _ADDRESS)])


def singling_out(
    columns: Iterable[pl.Series], owner: Indices, identifiers: Iterable[pl.Series]
) -> Iterator[str]:
    """The names of the columns that copy an identifier, or tell the (rows,) `owner` apart.

    Where each has a few values that nobody else has, those are names or serial numbers.
    """
    identifiers, owners = list(identifiers), len(np.unique(owner))
    known, counts = Known(identifiers), [column.n_unique() for column in identifiers]
    for column in columns:
        count = column.n_unique()
        twins = (one for one, own in zip(identifiers, counts, strict=True) if own == count > 1)
        if any(spelled(column).equals(spelled(twin)) for twin in twins) or (
            _FEWEST_OWNERS <= count <= _VALUES_AN_OWNER * owners
            and _is_private(known.cut_from(column) if holds_words(column) else column, owner)
        ):
            yield column.name


def _is_private(column: pl.Series, owner: Indices) -> bool:
    # An identifier by name that is not personal is that of a cell or a slice.
    exempt = personal.is_measured, names.is_label, names.is_identifier
    if column.dtype.is_temporal() or any(says(column.name) for says in exempt):
        return False
    rows = pl.DataFrame({"value": column, "owner": owner}).group_by("value")
    held = rows.agg(own=pl.col("owner").min() == pl.col("owner").max(), rows=pl.len())
    held = held.with_columns(value=spelled(held["value"])).drop_nulls()
    value, own = held["value"], held["own"]
    # With a row or two for each subscriber, any reading is theirs alone.
    code = value.str.contains(r"^\d{4,}$") & ~value.str.contains(_EPOCH) & (held["rows"] > 2)
    word = ~value.str.contains(rf"{_NUMBER}|^({_DAY})|^\d\d?:\d\d|^[\d.,]+ ?(%|[a-zA-Z/]{{1,6}})$")
    telling = own & (code | word)
    return telling.sum() >= max(_FEWEST_OWNERS, 0.75 * len(held))


def holds_words(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    text = column.cast(pl.String)
    return as_text(text.filter(text.str.contains(r"\p{L}{2}")).unique()).count() > 0


def _replaced(text: pl.Series, pattern: str, by: str) -> pl.Series:
    """Searching is many times faster than replacing, and most columns have nothing to replace."""
    return text.str.replace(pattern, by) if text.str.contains(pattern).any() else text


def _digits(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"\D", "")


def _found(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.extract_all(pattern).explode().drop_nulls().unique()


def _without(text: pl.Series, parts: pl.Series) -> pl.Series:
    if parts.is_empty():
        return text
    # Of two that start together, the first one listed wins: it must be the longer.
    wanted = parts.gather(parts.str.len_bytes().arg_sort(descending=True)).to_list()
    return text.str.replace_many(wanted, [HIDDEN], ascii_case_insensitive=True, leftmost=True)
