"""A label for each incident, from a classifier at hand or from a provider's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from cellward.alerts.incidents import Incident, Threat, raising_rows
from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.telemetry.table import Telemetry
from cellward.threats.card import Card
from cellward.threats.classifier import Classifier
from cellward.threats.examples import UNKNOWN
from cellward.threats.predictions import Predictions
from cellward.threats.summary import summarise

if TYPE_CHECKING:
    from cellward.threats.settings import ThreatSettings


class Classifies(Protocol):
    @property
    def card(self) -> Card: ...

    def classify(self, values: Doubles, *, clip: bool = False) -> Predictions: ...


class Namer:
    """An edge's way to labels. Making one reads files, but calls no provider."""

    def __init__(self, settings: "ThreatSettings") -> None:
        self._classifier: Classifies | None = None
        if settings.classifier:
            self._classifier = Classifier.load(settings.classifier)
        elif settings.provider:
            from cellward.threats.encrypted.client import RemoteClassifier

            self._classifier = RemoteClassifier(settings)

    def named(
        self, incidents: Sequence[Incident], telemetry: Telemetry, window: int
    ) -> list[Incident]:
        """As `named`. A provider that is out of reach raises `CellwardError`."""
        if self._classifier is None:
            return list(incidents)
        return named(incidents, telemetry, window, self._classifier)


def named(
    incidents: Sequence[Incident], telemetry: Telemetry, window: int, classifier: Classifies
) -> list[Incident]:
    """The incidents with their `threat`. One whose raising window is absent stays as it is."""
    rows = raising_rows(incidents, telemetry, window)
    present, result = np.flatnonzero(rows >= 0), list(incidents)
    if not len(present):
        return result
    card, features = classifier.card, telemetry.mapping.features
    if missing := [name for name in card.features if name not in features]:
        raise CellwardError(f"The threat classifier needs the feature {missing[0]}: collect it.")
    columns = [features.index(name) for name in card.features]
    summaries = summarise(telemetry.values, rows[present], window)[:, columns]
    predictions = classifier.classify(summaries, clip=True)
    strange = [row.any() for row in card.outside(summaries)]
    for place, label, confidence, outside in zip(
        present, predictions.labels, predictions.confidence, strange, strict=True
    ):
        # A classifier has seen nothing like a summary that lies outside its range.
        label, confidence = (UNKNOWN, 1) if outside else (label, confidence)
        result[place] = result[place].changed(threat=Threat(label=label, confidence=confidence))
    return result
