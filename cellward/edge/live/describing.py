"""Cell, explanation and threat for new incidents, from the windows that raised them."""

import logging
import time
from collections.abc import Callable, Iterator

import polars as pl

from cellward.alerts.explaining import explained
from cellward.alerts.incidents import Incident
from cellward.edge.live.archive import as_telemetry
from cellward.edge.live.detector import Detector
from cellward.telemetry.mapping import Mapping
from cellward.threats.naming import Namer
from cellward.threats.settings import ThreatSettings

_REST_SECONDS = 300
"""After a failure, so that a provider that hangs does not hold up every incident."""


class Describer:
    def __init__(
        self, mapping: Mapping, threats: ThreatSettings, detector: Callable[[], Detector | None]
    ) -> None:
        self._mapping, self._detector = mapping, detector
        self._namer, self._remote = Namer(threats), bool(threats.provider)
        self._name_from = 0.0

    def sights(self, incidents: list[Incident], rows: pl.DataFrame) -> Iterator[list[Incident]]:
        """The incidents, at least once. They do not wait for a provider, but come again."""
        try:
            if rows.height and (detector := self._detector()):
                telemetry = as_telemetry([rows], self._mapping)
                incidents = explained(
                    incidents, telemetry, detector.model, private=detector.private
                )
                if time.monotonic() >= self._name_from:
                    if self._remote:
                        yield incidents
                    incidents = self._namer.named(incidents, telemetry, detector.window)
        except Exception as error:  # An incident without a description is better than none.
            logging.getLogger("cellward").warning("Incidents go without a label: %s", error)
            self._name_from = time.monotonic() + _REST_SECONDS
        yield incidents
