"""What one replica says about itself: troubles, counts and delays."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from cellward.alerts.drift import Drift
from cellward.arrays import Doubles
from cellward.errors import CellwardError

ROWS = "rows taken"
SAVED = "rows made durable"
DEAD_LETTERS = "dead letters"

_DELAYS = (0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.5, 1, 2.5, 10, 60, 600, np.inf)
_LONGEST_PAUSE = 5.0
_log = logging.getLogger("cellward")


class Health(Collector):
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.notes: Counter[str] = Counter()
        """Only the scoring loop writes them."""
        self.troubles: dict[str, str | None] = {"source": "The edge is starting."}
        self.subscribers = self.lanes = 0
        self.drift: Drift | None = None
        self.backlog: int | None = None
        self.delay: float | None = None
        """Of the last batch's median row, in seconds."""
        self.more: Collector = ProcessCollector(registry=None)
        self._delays, self._delay_sum = np.zeros(len(_DELAYS), np.int64), 0.0
        self.registry = CollectorRegistry(auto_describe=False)
        self.registry.register(self)

    @property
    def trouble(self) -> str | None:
        return " ".join(filter(None, list(self.troubles.values()))) or None

    @property
    def public_trouble(self) -> str | None:
        """Only the link to the aggregator is public. Other causes may quote the telemetry."""
        troubles = (
            trouble if part == "federation" else f"Trouble with the {part}: see the log."
            for part, trouble in list(self.troubles.items())
            if trouble
        )
        return " ".join(troubles) or None

    def report(self, part: str, trouble: str | None) -> None:
        """Say what keeps a part of the edge from its work, or None once nothing does."""
        if trouble and trouble != self.troubles.get(part):
            _log.warning("%s", trouble)
        self.troubles[part] = trouble

    def scored(self, delays: Doubles) -> None:
        """(rows,) seconds from each row's own time until now."""
        self.notes[ROWS] += len(delays)
        self._delays += np.bincount(np.searchsorted(_DELAYS, delays), minlength=len(_DELAYS))
        self._delay_sum += float(delays.sum())
        self.delay = float(np.median(delays))

    def repeat(self, part: str, step: Callable[[], object], seconds: float) -> None:
        """Until the edge stops, run `step` in a thread: at once again if it returns true."""

        def run() -> None:
            pause = 0.0
            while not self.stopping.wait(pause):
                try:
                    pause = 0 if step() else seconds
                    self.report(part, None)
                except Exception as error:  # No part may end for good: its cause may pass.
                    if isinstance(error, CellwardError):
                        self.report(part, str(error))
                    elif not self.troubles.get(part):
                        self.troubles[part] = f"The {part} failed: see the log."
                        _log.exception("The %s failed.", part)
                    pause = min(2 * pause + seconds, _LONGEST_PAUSE)

        threading.Thread(target=run, name=part, daemon=True).start()

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily("cellward_stream", "What the edge read.", labels=["what"])
        for what, count in self.notes.copy().items():
            counts.add_metric([what], count)
        yield counts
        yield GaugeMetricFamily("cellward_subscribers", "Tracked now.", self.subscribers)
        yield GaugeMetricFamily("cellward_lanes", "Read by this replica.", self.lanes)
        if (backlog := self.backlog) is not None:
            yield GaugeMetricFamily("cellward_backlog", "Messages that wait.", backlog)
        yield HistogramMetricFamily(
            "cellward_delay_seconds",
            "From a row's own time until it was scored.",
            [
                (str(limit).replace("inf", "+Inf"), count)
                for limit, count in zip(_DELAYS, self._delays.cumsum().tolist(), strict=True)
            ],
            self._delay_sum,
        )
        yield from self.more.collect()
