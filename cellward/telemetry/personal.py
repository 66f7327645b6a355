"""Which columns name or locate a person, as far as their names tell."""

import re
from collections.abc import Iterable

from cellward.errors import CellwardError
from cellward.telemetry import names

_PERSONAL = re.compile(
    r"imsi|imei|supi|suci|gpsi|msisdn|iccid|tmsi|guti|rnti$|teid|ue(..ap|ngap)?id$|ipv[46]\d*$|addr(ess)?$"
    r"|email|^(user|host|full|first|last|sur|customer|subscriber|device)?name$"
    r"|(phone|mobile|^tel|^sim|call(er|ee|ing|ed)(party)?|^[ab]party)(n[or]|num(ber)?)?$|^[ab]number$"
    r"|^(pei|mac|customer|account|owner|login|serial(number)?)$|(src|dst|source|dest|ue|client)(ip|mac)$"
)
_OF_THE_NETWORK = re.compile(
    r"cell|beam|slice|pci|^nci|tac$|plmn|gnb|enb|^ranid$|pdusession|qosflow|bearerid|^unnamed"
    r"|^(|index|idx|row|seq)$"
)
_PLACE = re.compile(r"^(geo)?(location|position|coord(inate)?s?|gps|geohash|latlo?ng?|wkt)$")
_AMOUNT = re.compile(r"bytes|octets|bits|b(it)?rate|bps$|throughput")
_NORTH, _EAST = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


def is_personal(name: str) -> bool:
    """Whether the name is that of a subscriber's, a device's or a connection's identifier."""
    if _PERSONAL.search(names.key(name)) or names.words(name)[-1:] == ["ip"]:
        return True
    return names.is_identifier(name) and not _OF_THE_NETWORK.search(names.key(name))


def is_measured(name: str) -> bool:
    """Whether a long number in this column is a reading."""
    return names.is_clock(name) or names.is_counter(name) or bool(_AMOUNT.search(names.key(name)))


def is_place(name: str) -> bool:
    return bool(_PLACE.search(names.key(name)) or _axis(name, _NORTH) or _axis(name, _EAST))


def is_coordinate(name: str) -> bool:
    return not {"latitude", "longitude", "lon", "lng"}.isdisjoint(names.words(name))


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


def _axis(name: str, spellings: set[str]) -> str | None:
    """What the name has in common with that of the other coordinate, if it is one."""
    words = names.words(name)
    if spellings.isdisjoint(words) or not {"ms", "us", "bsr"}.isdisjoint(words):
        return None
    return " ".join("*" if word in spellings else word for word in words)
