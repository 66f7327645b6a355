"""Whether a table's identifier stays with a subscriber, as an ε per subscriber assumes."""

import re

from cellward.errors import CellwardError
from cellward.telemetry import names
from cellward.telemetry.mapping import Mapping

_TEMPORARY = re.compile(
    r"""
    rnti | tmsi | guti | suci                         # assigned or concealed anew
    | (ran|amf|mme|enb|gnb|cu|du|cp|up)ue(id)?\d*$    # a node's number for a UE
    | (ng|s1|f1|e1|xn|x2)ap(ue)?id                    # the same, by its protocol
    | (^|ue)(index|idx)$
    | (session|connection|conn|context|bearer|drb|flow|call)(id)?$
    | ipv[46] | ipaddr | (ue|src|dst|source|dest|client|pdu|pdn)(ip|addr(ess)?)\d*$ | ^addr(ess)?$
    """,
    re.VERBOSE,
)
_WORDS = {"ip", "teid", "seid"}
"""Temporary too, but also parts of other words, as in chip or site_id."""
_BASE_STATIONS = ("srsran", "amarisoft")
"""In these profiles a plain `ue` or `ue_id` is the base station's own number."""


def is_permanent(column: str | None, profile: str | None = None) -> bool:
    """Judged by the column's name. One that is not known to be temporary is trusted."""
    if column is None:
        return False
    key = names.key(column)
    numbered = profile in _BASE_STATIONS and key in ("ue", "ueid")
    return not (numbered or _TEMPORARY.search(key) or _WORDS & {*names.words(column)})


def require_permanent_identifier(
    mapping: Mapping, *, entity: str = "--entity", window: str = "--privacy-unit window"
) -> None:
    """Raise `CellwardError` unless the mapping's identifier can carry an ε per subscriber.

    `entity` and `window` say how this caller's user names a column and chooses the other unit.
    """
    if is_permanent(mapping.entity, mapping.profile):
        return
    cause = (
        f"{mapping.entity!r} changes when a device reconnects, so one person would count as many"
        if mapping.entity
        else "no column names the subscribers"
    )
    raise CellwardError(
        f"Privacy per subscriber needs a permanent identifier, and {cause}: name a column with "
        f"the SUPI, IMSI or IMEI in {entity}, or for a testbed choose {window}."
    )
