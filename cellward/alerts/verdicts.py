"""Analysts' verdicts as labels, for the next threshold and the next training."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from cellward.alerts.incidents import micros, rows_of_each
from cellward.arrays import Flags
from cellward.settings import Settings
from cellward.telemetry.table import Telemetry


class Verdict(Settings):
    """What one subscriber was doing from `start` to `end`, both included."""

    entity: str
    start: datetime
    end: datetime
    attack: bool


def rows_within(telemetry: Telemetry, verdicts: Iterable[Verdict], lead: int = 0) -> Flags:
    """(rows,) inside a verdict's span, or among the subscriber's `lead` rows before that."""
    inside, verdicts = np.zeros(len(telemetry.time), bool), list(verdicts)
    owned = rows_of_each(telemetry, [verdict.entity for verdict in verdicts])
    for verdict, own in zip(verdicts, owned, strict=True):
        span = [micros(verdict.start), micros(verdict.end) + 1]
        first, stop = np.searchsorted(telemetry.time[own], span)
        if first < stop:
            inside[own][max(first - lead, 0) : stop] = True
    return inside


def confirmed_attacks(telemetry: Telemetry, verdicts: Iterable[Verdict], window: int) -> Flags:
    """(rows,) to keep out of training. An attack may begin anywhere in its first alert's window."""
    return rows_within(telemetry, (one for one in verdicts if one.attack), lead=window - 1)


def labelled(telemetry: Telemetry, verdicts: Sequence[Verdict]) -> Telemetry:
    """The same rows for a ROC curve, with the verdicts laid over any labels that they had."""
    attack = rows_within(telemetry, (one for one in verdicts if one.attack))
    if telemetry.attack is not None:
        attack |= telemetry.attack & ~rows_within(telemetry, verdicts)
    return replace(telemetry, attack=attack, kind=None)
