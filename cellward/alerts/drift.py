"""A shift of the whole population: one report and a raised threshold, not a thousand incidents.

A quarter of ordinary scores lie below the lower quartile that was stored with the threshold.
Attackers leave the others where they were, so that quarter empties only if more than nine in ten
subscribers change. Each span of time is judged against the stored quartiles, never against the
span before, so nothing is learnt that an attacker could lead upwards step by step.

Scores cannot tell a change of the telemetry from an attack by everybody. So where most windows
alert, the report says that it may be either, and is not one to train on.
"""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from cellward.alerts.incidents import moment
from cellward.alerts.records import Severity
from cellward.arrays import Floats, Indices
from cellward.detector.threshold import Threshold
from cellward.settings import Settings
from cellward.telemetry.table import Telemetry

DRIFT = "drift"
"""The kind of an edge's notice of it."""
FEWEST_SUBSCRIBERS = 30
"""Among fewer, a shift of all cannot be told from an attack by a handful."""
_UNMOVED = 0.025
_MOST = 0.75
_SPANS_REMEMBERED = 256


class Drift(Settings):
    start: datetime
    end: datetime
    threshold: float
    """The highest that a score had to pass, in this time, to count towards an incident."""

    alerting: float = 0
    """The highest share of a span's windows that were above the stored threshold."""

    @property
    def severity(self) -> Severity:
        """A growth of ordinary traffic leaves the quiet subscribers under the threshold."""
        return "critical" if self.alerting >= _MOST else "high"

    def __str__(self) -> str:
        time = f"From {self.start:%Y-%m-%d %H:%M:%S} to {self.end:%Y-%m-%d %H:%M:%S} UTC"
        counted = f"only those above up to {self.threshold:.4g} counted towards incidents"
        if self.severity == "critical":
            return (
                f"{time} up to {self.alerting:.0%} of all scores were alerts, and {counted}. "
                "Either nearly all subscribers attack, or the telemetry has changed: find out "
                "which before you train on it."
            )
        return (
            f"{time} nearly all subscribers' scores had risen, and {counted}. "
            "Unless all of them attack, train on recent data."
        )


@dataclass
class DriftWatch:
    """Takes a file's scores at once or a stream's in batches. Each span decides for the next."""

    threshold: Threshold
    window: int
    max_gap: float
    """Seconds; about three sampling intervals."""
    drifts: list[Drift] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A quarter of a window, so that the threshold has risen before evidence can suffice.
        self._span = max(round(self.max_gap * 1e6 * max(self.window / 12, 1)), 1)
        self._waiting: dict[int, list[tuple[Indices, Floats]]] = {}
        self._raised: dict[int, float] = {}

    def discounted(self, subscriber: Indices, time: Indices, scores: Floats) -> Floats:
        """The (windows,) `scores`, with -inf for those that a drift explains."""
        if self.threshold.quartiles is None or not len(scores):
            return scores
        spans = time // self._span
        order, kept = np.argsort(spans, kind="stable"), scores.copy()
        for some in np.split(order, np.flatnonzero(np.diff(spans[order])) + 1):
            span = int(spans[some[0]])
            if span + 1 not in self._raised:
                self._waiting.setdefault(span, []).append((subscriber[some], scores[some]))
            if span not in self._raised:
                self._judge(span, *self.threshold.quartiles)
            if (raised := self._raised.get(span, -np.inf)) > self.threshold.value:
                kept[some[scores[some] <= raised]] = -np.inf
            for memory in (self._waiting, self._raised):
                if len(memory) > _SPANS_REMEMBERED:
                    del memory[next(iter(memory))]
        return kept

    def _judge(self, span: int, usual_lower: float, usual_upper: float) -> None:
        if (before := self._waiting.pop(span - 1, None)) is None:
            return
        subscriber, scores = map(np.concatenate, zip(*before, strict=True))
        self._raised[span] = usual = self.threshold.value
        if np.mean(scores <= usual_lower) >= _UNMOVED:
            return
        if len(np.unique(subscriber)) < FEWEST_SUBSCRIBERS:
            return
        # The upper quartile stays among the innocent while up to a quarter attack during a drift.
        lower, upper = np.quantile(scores, [0.25, 0.75]).tolist()
        self._raised[span] = raised = upper + max(usual - usual_upper, 1.5 * (upper - lower))
        start, end = moment((span - 1) * self._span), moment((span + 1) * self._span)
        alerting = float(np.mean(scores > usual))
        if self.drifts and self.drifts[-1].start <= end and self._joins(start):
            last = self.drifts.pop()
            start, end = min(last.start, start), max(last.end, end)
            raised, alerting = max(last.threshold, raised), max(last.alerting, alerting)
        self.drifts.append(Drift(start=start, end=end, threshold=raised, alerting=alerting))

    def _joins(self, start: datetime) -> bool:
        """A shift near the limit comes and goes; a pause of under five windows does not end it."""
        return (start - self.drifts[-1].end).total_seconds() * 1e6 <= 20 * self._span


def discount_drift(
    telemetry: Telemetry, ends: Indices, scores: Floats, threshold: Threshold, window: int
) -> tuple[Floats, list[Drift]]:
    """What a `DriftWatch` makes of a whole table's (windows,) scores, and the drifts in it."""
    watch = DriftWatch(threshold, window, telemetry.mapping.max_gap)
    if len(telemetry.subscribers) >= FEWEST_SUBSCRIBERS:
        scores = watch.discounted(telemetry.subscriber[ends], telemetry.time[ends], scores)
    return scores, watch.drifts
