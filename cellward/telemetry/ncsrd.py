"""Who attacks in NCSRD-DS-5GDDoS v3 (NCSR Demokritos and Space Hellas, CC BY 4.0).

The files mark every UE while an attack lasts, and mark a device as malicious for all five days.
A row is an attack row only when its UE takes part in that attack.
"""

from datetime import UTC, datetime

import polars as pl

NUMBER = "attack_number"
SYNTHETIC_PREFIX = "00"
"""No real device's IMEISV starts so. Generated files mark only the UEs that take part."""

_A, _B = "8642840401612300", "8642840401624200"
DEVICES = (_A, _B, "8642840401594200", "8677660403123800", "3557821101183501")
"""The devices that attack at some time."""


def _august(day: int, hour: int = 0, minute: int = 0) -> int:
    return int(datetime(2024, 8, day, hour, minute, tzinfo=UTC).timestamp()) * 1_000_000


_CAPTURE = _august(17), _august(23)
_ATTACKS = {
    1: (_august(18, 7), _august(18, 8), (_A, _B)),
    2: (_august(19, 7), _august(19, 9, 41), (_A, _B)),
    3: (_august(19, 17), _august(19, 18), (_A, _B)),
    4: (_august(21, 12), _august(21, 13), (_A, _B)),
    5: (_august(21, 17), _august(21, 18), DEVICES),
}


def kind_by_number(imeisv: pl.Expr, number: pl.Expr, malicious: pl.Expr) -> pl.Expr:
    """The attack that a row takes part in, or 0. Other devices than ours go by `malicious`."""
    listed = pl.any_horizontal(
        ~number.is_in(list(_ATTACKS)),
        *((number == kind) & imeisv.is_in(who) for kind, (_, _, who) in _ATTACKS.items()),
    )
    takes_part = (
        pl.when(imeisv.is_in(DEVICES))
        .then(listed)
        .otherwise(imeisv.str.starts_with(SYNTHETIC_PREFIX) | (malicious > 0))
    )
    return number * takes_part.fill_null(False)


def label_without_number(
    imeisv: pl.Expr, kind: pl.Expr, attack: pl.Expr, malicious: pl.Expr
) -> pl.Expr:
    """`kind`, from `kind_by_time`, where it knows best; else what the other two columns say."""
    takes_part = imeisv.str.starts_with(SYNTHETIC_PREFIX) | (malicious > 0).fill_null(
        kind.is_null()
    )
    known = kind.is_not_null() & (imeisv.is_in(DEVICES) | attack.is_null())
    return pl.when(known).then(kind).otherwise(attack * takes_part)


def kind_by_time(imeisv: pl.Expr, time: pl.Expr) -> pl.Expr:
    """The same for files without `attack_number`; null for rows that are not of the capture."""
    kind = pl.sum_horizontal(
        (time.is_between(start, end, closed="left") & imeisv.is_in(who)) * kind
        for kind, (start, end, who) in _ATTACKS.items()
    )
    real = time.is_between(*_CAPTURE) & ~imeisv.str.starts_with(SYNTHETIC_PREFIX)
    return pl.when(real).then(kind)
