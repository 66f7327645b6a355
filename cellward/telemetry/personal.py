"""Which columns of a table name or locate a person, and identifiers that stray into others."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry import names
from cellward.telemetry.parsing import as_text

HIDDEN = "[identifier]"

_PERSONAL = re.compile(
    r"imsi|imei|supi|suci|gpsi|msisdn|iccid|tmsi|guti|rnti$|teid|ue(..ap|ngap)?id$|ipv[46]\d*$|addr(ess)?$"
    r"|email|^(user|host|full|first|last|sur|customer|subscriber|device)?name$|^phone(number)?$"
    r"|^(pei|mac|customer|account|serial(number)?)$|(src|dst|source|dest|ue|client)(ip|mac)$"
)
_OF_THE_NETWORK = re.compile(
    r"cell|beam|slice|pci|nci|tac$|plmn|gnb|enb|^ranid$|session|flow|bearerid|^unnamed"
    r"|^(|index|idx|row|seq)$"
)
_PLACE = re.compile(r"^(geo)?(location|position|coord(inate)?s?|gps|geohash|latlo?ng?|wkt)$")
_NORTH, _EAST = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}

_ADDRESS = (
    r"\b\d{1,3}(\.\d{1,3}){3}\b|(?i:\b[\da-f]{2}([:-][\da-f]{2}){5}\b|[\w.+-]+@[\w-]+\.[\w.-]+"
    r"|\b[\da-f]{1,4}(:[\da-f]{1,4}){7}\b|\b[\da-f]{1,4}(:[\da-f]{1,4})*::([\da-f]{1,4}:?)*)"
)
_STRAY = _ADDRESS + r"|\d{14,}|\+\d{8,}"
_NUMBER = r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$"
# A measurement may equal a shorter number by chance, and any word may hold a shorter text.
_TELLING_NUMBER, _TELLING_IN_TEXT = r"^\d{11,}$", r"^\d{7,}$|^.{2,}\D|\D.{2,}$"


def is_personal(name: str) -> bool:
    """Whether the name is that of a subscriber's, a device's or a connection's identifier."""
    if _PERSONAL.search(names.key(name)) or _words(name)[-1:] == ["ip"]:
        return True
    return names.is_identifier(name) and not _OF_THE_NETWORK.search(names.key(name))


def is_place(name: str) -> bool:
    return bool(_PLACE.search(names.key(name)) or _axis(name, _NORTH) or _axis(name, _EAST))


def place_pairs(columns: Iterable[str]) -> list[tuple[str, str]]:
    """Latitudes with their longitudes. A place in any other form is refused."""
    places = list(filter(is_place, columns))
    east = {_axis(name, _EAST): name for name in places}
    pairs = [
        (name, east[rest]) for name in places if (rest := _axis(name, _NORTH)) and rest in east
    ]
    for name in set(places).difference(*pairs):
        raise CellwardError(
            f"{name!r} seems to hold places, but not as a latitude beside a longitude: "
            "give it to --drop, or to --keep."
        )
    return pairs


def spelled(column: pl.Series) -> pl.Series:
    """Identifiers as text. A column with empty values is often saved as floats."""
    return as_text(column).str.replace(r"^(\d+)\.0$", "$1").alias(column.name)


def holds_identifiers(column: pl.Series, known: Sequence[pl.Series], values: pl.Series) -> bool:
    """Whether the values show it, given the `known` columns and all their `values`, spelled."""
    text = spelled(column)
    if not text.count():
        return False
    if any(text.equals(other) and text.n_unique() > 1 for other in known):
        return True
    measured = names.is_clock(column.name) or names.is_counter(column.name)
    shape = rf"^({_ADDRESS})$" if measured else rf"^({_ADDRESS}|\d{{14,16}})$"
    if text.str.contains(shape).sum() * 2 > text.count():
        return True
    numbers = text.filter(text.str.contains(_TELLING_NUMBER)).str.strip_chars_start("+0")
    telling = values.filter(values.str.contains(_TELLING_NUMBER)).str.strip_chars_start("0")
    return numbers.is_in(telling.implode()).any()


def redacted(column: pl.Series, values: pl.Series) -> pl.Series:
    """Text without the identifiers `values`, and without whatever is shaped like one."""
    text = column.cast(pl.String)
    words = text.filter(~text.str.strip_chars().str.contains(_NUMBER)).unique()
    if words.is_empty():
        return text
    values = values.filter(values.str.contains(_TELLING_IN_TEXT))
    # Of two that start together, the first one listed wins: it must be the longer.
    values = values.gather(values.str.len_bytes().arg_sort(descending=True))
    clean = words.str.replace_all(_STRAY, HIDDEN)
    if len(values):
        wanted = values.to_list()
        clean = clean.str.replace_many(wanted, [HIDDEN], ascii_case_insensitive=True, leftmost=True)
    return text.replace(words, clean)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _axis(name: str, spellings: set[str]) -> str | None:
    """What the name has in common with that of the other coordinate, if it is one."""
    words = _words(name)
    if spellings.isdisjoint(words) or not {"ms", "us", "bsr"}.isdisjoint(words):
        return None
    return " ".join("*" if word in spellings else word for word in words)
