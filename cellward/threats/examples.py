"""What the incident classifier learns from: labelled rows, and analysts' verdicts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cellward.alerts.desk import Desk
from cellward.alerts.incidents import Incident, raising_rows
from cellward.alerts.records import MAX_PAGE, Filter
from cellward.alerts.verdicts import Verdict, rows_within
from cellward.arrays import Doubles, Flags, Indices, signed_log
from cellward.detector.order import ThreatOrder
from cellward.privacy.plan import Unit
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends
from cellward.threats.summary import summarise

BENIGN, OTHER, UNKNOWN = "benign surge", "other attack", "unknown"
KINDS = (
    BENIGN,
    "SYN flood",
    "ICMP flood",
    "UDP flood",
    "DNS flood",
    "GTP-U flood",
    "low and slow",
    OTHER,
)
"""By `Telemetry.kind`. The last is an attack of which nobody has said more."""

_NAMING = re.compile(r"^\s*threat:[ \t]*(\w[\w /-]{0,59}?)\s*$", re.IGNORECASE | re.MULTILINE)
_WINDOWS_FOR_A_SURGE = 10


class Judged(NamedTuple):
    incident: Incident
    label: str


@dataclass(frozen=True)
class Examples:
    logs: Doubles
    """(examples, features) the signed logarithms of their summaries."""
    label: NDArray[np.str_]
    """(examples,)"""
    subscriber: Indices
    """(examples,)"""
    window: int
    unit: Unit

    def take(self, chosen: Flags) -> Self:
        logs, label, subscriber = self.logs[chosen], self.label[chosen], self.subscriber[chosen]
        return replace(self, logs=logs, label=label, subscriber=subscriber)

    def fit(self, work: ThreatOrder) -> bool:
        """Whether these are what `work` asks about. That depends on none of their values."""
        balls, features = np.shape(work.centres)
        asked = work.window, work.plan.unit, features
        return balls >= len(KINDS) and asked == (self.window, self.unit, self.logs.shape[1])


def judged_incidents(desk: Desk) -> Iterator[Judged]:
    """A false positive is a benign surge. A comment `threat: NAME` names a resolved attack."""
    spelling = {kind.casefold(): kind for kind in KINDS} | {UNKNOWN: OTHER}
    for offset in count(0, MAX_PAGE):
        wanted = Filter(states=("resolved", "false_positive"), limit=MAX_PAGE, offset=offset)
        if not (incidents := desk.incidents(wanted).incidents):
            return
        for incident in incidents:
            said = _NAMING.findall("\n".join(one.comment for one in desk.history(incident.id)))
            name = BENIGN if incident.state == "false_positive" else (OTHER, *said)[-1]
            yield Judged(incident, spelling.setdefault(name.casefold(), name))


def gather(
    telemetry: Telemetry, window: int, judged: Sequence[Judged] = (), unit: Unit = "subscriber"
) -> Examples:
    """A verdict gives the window that raised its incident, and overrules the rows' own labels.

    No two windows of labelled rows overlap, and no unit's examples depend on another unit.
    """
    kind = _kinds(telemetry)
    raised = raising_rows([one.incident for one in judged], telemetry, window)
    ends, labels, spans = [], [], []
    for (incident, label), row in zip(judged, raised, strict=True):
        if row >= 0:
            ends.append(row)
            labels.append(KINDS[kind[row]] if label == OTHER and kind[row] > 0 else label)
            span = incident.model_dump(include={"entity", "start", "end"})
            spans.append(Verdict(**span, attack=label != BENIGN))
    kind[rows_within(telemetry, spans, lead=window - 1)] = -1
    for number, label in enumerate(KINDS):
        own = window_ends(telemetry, window, usable=kind == number, disjoint=True)
        # Choosing among windows would let one window's presence change another's part.
        if label == BENIGN and unit == "subscriber":
            own = _busiest(telemetry, own, window)
        ends += own.tolist()
        labels += [label] * len(own)
    rows = np.array(ends, np.int64)
    logs = signed_log(summarise(telemetry.values, rows, window))
    return Examples(logs, np.array(labels, np.str_), telemetry.subscriber[rows], window, unit)


def _kinds(telemetry: Telemetry) -> Indices:
    """(rows,) position in `KINDS`; -1 without a label, since such a row may well be an attack."""
    if telemetry.attack is None:
        return np.full(len(telemetry.time), -1)
    other = KINDS.index(OTHER)
    told = other if telemetry.kind is None else np.where(telemetry.kind > 0, telemetry.kind, other)
    return np.where(telemetry.attack, np.minimum(told, other), 0).astype(np.int64)


def _busiest(telemetry: Telemetry, ends: Indices, window: int) -> Indices:
    """The busiest of every few windows of a subscriber: an idle one raises no incident."""
    owner = telemetry.subscriber[ends]
    place = np.arange(len(ends)) - np.searchsorted(owner, owner)
    opens = place % _WINDOWS_FOR_A_SURGE == 0
    load = signed_log(summarise(telemetry.values, ends, window)).sum(axis=1)
    return np.asarray(ends[np.lexsort((-load, np.cumsum(opens)))][opens])
