"""How well scores and incidents match the labels. A window has the label of its last row."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from cellward.alerts.incidents import Incident, moment
from cellward.arrays import Flags, Floats, Indices
from cellward.detector.threshold import Aim, fit_threshold
from cellward.telemetry.table import Telemetry


@dataclass(frozen=True)
class WindowMetrics:
    """Without point adjustment. A measure that needs a missing class is None."""

    windows: int
    attack_windows: int
    roc_auc: float | None
    average_precision: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    false_positive_rate: float | None


@dataclass(frozen=True)
class IncidentMetrics:
    incidents: int
    attackers: int
    attackers_found: int
    """With an incident that overlaps one of their attack rows."""
    innocents: int
    innocents_accused: int
    time_to_detection: float | None
    """Median seconds from a found attacker's first attack row until its incident was raised."""


def auc(attack: Flags, scores: Floats) -> float | None:
    return float(roc_auc_score(attack, scores)) if attack.any() and not attack.all() else None


def found_at(attack: Flags, scores: Floats, false_positive_rate: float) -> float:
    """A point of the ROC curve: the share of attack windows found at that false-positive rate."""
    point = fit_threshold(scores[~attack], scores[:0], Aim(false_alarm_rate=false_positive_rate))
    return float(np.mean(scores[attack] > point.value))


def window_metrics(attack: Flags, scores: Floats, alerts: Flags) -> WindowMetrics:
    """All arguments are (windows,)."""
    attacks, raised, hits = int(attack.sum()), int(alerts.sum()), int((attack & alerts).sum())
    area = auc(attack, scores)
    return WindowMetrics(
        windows=len(attack),
        attack_windows=attacks,
        roc_auc=area,
        average_precision=None if area is None else float(average_precision_score(attack, scores)),
        precision=_ratio(hits, raised) if attacks else None,
        recall=_ratio(hits, attacks),
        f1=_ratio(2 * hits, attacks + raised) if attacks else None,
        false_positive_rate=_ratio(raised - hits, len(attack) - attacks),
    )


def incident_metrics(
    telemetry: Telemetry, attack: Flags, ends: Indices, incidents: list[Incident]
) -> IncidentMetrics:
    """`attack` labels the (rows,) of `telemetry`; only subscribers among `ends` count."""
    judged = np.bincount(telemetry.subscriber[ends], minlength=len(telemetry.subscribers)) > 0
    attack_times: dict[str, list[datetime]] = {}
    rows = np.flatnonzero(attack & judged[telemetry.subscriber])
    for own in np.split(rows, np.flatnonzero(np.diff(telemetry.subscriber[rows])) + 1):
        if len(own):
            name = telemetry.subscribers[telemetry.subscriber[own[0]]]
            attack_times[name] = list(map(moment, telemetry.time[own].tolist()))
    delays: dict[str, float] = {}
    for incident in incidents:
        times = attack_times.get(incident.entity, [])
        if incident.entity not in delays and any(
            incident.start <= t <= incident.end for t in times
        ):
            delays[incident.entity] = max((incident.raised - times[0]).total_seconds(), 0)
    return IncidentMetrics(
        incidents=len(incidents),
        attackers=len(attack_times),
        attackers_found=len(delays),
        innocents=int(judged.sum()) - len(attack_times),
        innocents_accused=len({incident.entity for incident in incidents} - attack_times.keys()),
        time_to_detection=float(np.median(list(delays.values()))) if delays else None,
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
