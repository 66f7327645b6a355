"""What a column's name says about it, whatever its letter case and punctuation."""

import re
from collections.abc import Iterable, Sequence

from cellward.errors import CellwardError

# Well-known names, the most telling first.
TIME = (
    *("timestamp", "epoch", "utc", "datetime", "time", "ts", "unix_time"),
    *(
        f"{stem}_{unit}"
        for stem in ("timestamp", "epoch", "time", "ts")
        for unit in ("utc", "s", "sec", "seconds", "ms", "us", "ns")
    ),
    *("date", "elapsed", "t"),
)
ENTITY = (
    *("imsi", "supi", "imeisv", "imei", "msisdn", "gpsi", "subscriber", "subscriber_id", "entity"),
    *("ue_id", "ue", "device_id", "device", "user_id", "user", "terminal", "phone"),
    *("ue_imsi", "ue_name", "device_name"),
)
LABEL = (
    *("label", "is_attack", "attack", "attack_type", "attack_number"),
    *("is_anomaly", "anomaly", "malicious", "jammer_on"),
)
CELL = ("cell_id", "cell", "nr_cell_id", "nci", "pci")

_IDENTIFIER = re.compile(
    r"^(imsi|imei|supi|suci|msisdn|unnamed)|^(|index|idx|row|seq|serial|ip|ipaddress|port)$"
    r"|((?<!val)(?<!gr)(?<!hybr)id|rnti|imsi|imei|imeisv|supi|tmsi|guti|pci|tac|plmn|ipv[46])\d*$"
)
_NETWORK = re.compile(r"cell|beam|slice|rnti|pci|nci|tac|plmn|gnb|enb|bearer|session|flow")
_LABEL = re.compile(r"label|attack|malicious|anomal|jamm|groundtruth|^(class|target)$")
_CLOCK = re.compile(r"time|epoch|^date|date$")
_SITE = re.compile(r"^(gnb|enb|gnodeb|enodeb|node|site|sector|band|lac|mcc|mnc)$|arfcn$")
_COUNTER = re.compile(r"total(bytes|octets|packets|pkts)$|.total$|cumulative")


def key(name: str) -> str:
    """The letters and digits of a name, in lower case."""
    return re.sub(r"[\W_]", "", name.casefold())


def words(name: str) -> list[str]:
    """The words and numbers of a name, in lower case."""
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def find(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that spells `name`. An exact spelling beats a loose one."""
    wanted = key(name)
    found = [other for other in names if other == name]
    found = found or [other for other in names if key(other) == wanted]
    if len(found) > 1:
        raise CellwardError(f"{len(found)} columns are called {name!r}: rename all but one.")
    return found[0] if found else None


def first_found(known: Iterable[str], names: Sequence[str]) -> str | None:
    """The one of `names` that comes first among the `known` names."""
    keys = set(map(key, names))
    return next((find(name, names) for name in known if key(name) in keys), None)


def day_beside(time: str, names: Sequence[str]) -> str | None:
    """The column of dates that would complete the times of day in the column `time`."""
    return next((name for name in names if name != time and key(name) == "date"), None)


def is_identifier(name: str) -> bool:
    return bool(
        _IDENTIFIER.search(key(name))
        or name.lower().endswith(("_ip", " ip"))
        or first_found((*ENTITY, *CELL), [name])
    )


def may_name_subscribers(name: str) -> bool:
    """Whether this is an identifier, and not that of a part of the network."""
    return is_identifier(name) and not _NETWORK.search(key(name))


def is_rnti(name: str | None) -> bool:
    return key(name or "").endswith("rnti")


def is_label(name: str) -> bool:
    return bool(_LABEL.search(key(name)))


def is_clock(name: str) -> bool:
    return bool(_CLOCK.search(key(name)) or first_found(TIME, [name]))


def is_site(name: str) -> bool:
    """Whether this numbers a part of the network, which measures nothing."""
    return bool(_SITE.search(key(name)))


def is_counter(name: str) -> bool:
    return bool(_COUNTER.search(key(name)))


def are_kin(name: str, label: str) -> bool:
    """Whether a column shares its first word with the label, as Fault_Power with Fault_On."""
    word = key(re.split(r"[\W_]", label)[0])
    return len(word) > 3 and key(name).startswith(word)
