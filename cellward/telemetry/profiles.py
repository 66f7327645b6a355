"""The shapes of telemetry that are recognised by their fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cellward.telemetry.names import find, key

NCSRD_FEATURES = (
    *("dl_bitrate", "ul_bitrate", "dl_tx", "ul_tx"),
    *("dl_retx", "ul_retx", "dl_err", "ul_err"),
)

_CELL_GROUP = re.compile(r"cell\d+")


@dataclass(frozen=True)
class Profile:
    name: str
    marks: tuple[tuple[str, ...], ...]
    """A table with every column of one of these sets has this profile."""
    entity: tuple[str, ...]
    """Columns that may name the subscriber, the most lasting first."""
    features: tuple[str, ...] = ()
    """The default features, as far as the table has them. Empty for all numeric columns."""


NCSRD = Profile(
    "ncsrd",
    marks=tuple(
        ("_time", "imeisv", *more)
        for more in (NCSRD_FEATURES, ("attack_number",), ("attack", "malicious"))
    ),
    entity=("imeisv",),
    features=NCSRD_FEATURES,
)
PROFILES = (
    NCSRD,
    Profile("privateer", marks=(("_time", "imeisv"),), entity=("imeisv",)),
    Profile(
        "srsran",
        marks=(("rnti", "dl_brate", "ul_brate"),),
        entity=("imsi", "supi", "ue_id", "rnti"),
        features=(
            *("dl_brate", "ul_brate", "dl_nof_ok", "ul_nof_ok"),
            *("dl_nof_nok", "ul_nof_nok", "dl_bs", "bsr"),
        ),
    ),
    Profile(
        "amarisoft",
        marks=tuple((ue, "dl_bitrate", "ul_bitrate") for ue in ("ran_ue_id", "enb_ue_id")),
        entity=("imsi", "supi", "imeisv", "amf_ue_id", "mme_ue_id", "ran_ue_id", "enb_ue_id"),
        features=NCSRD_FEATURES,
    ),
)


def recognise(names: Sequence[str]) -> Profile | None:
    keys = {spelling for name in names for spelling in (key(name), _without_group(name))}
    return next(
        (p for p in PROFILES if any(keys.issuperset(map(key, marks)) for marks in p.marks)), None
    )


def locate(name: str, names: Sequence[str]) -> list[str]:
    """The columns that hold `name`: its own, or else one in each group `cell_N_*`."""
    if (own := find(name, names)) is not None:
        return [own]
    return sorted((other for other in names if _without_group(other) == key(name)), key=key)


def _without_group(name: str) -> str | None:
    group = _CELL_GROUP.match(key(name))
    return key(name)[group.end() :] if group else None
