"""Gives incidents their cell and their free explanation."""

from collections.abc import Sequence

import numpy as np

from cellward.alerts.incidents import Explanation, Incident, raising_rows
from cellward.detector.explain.expectation import cut
from cellward.detector.explain.shares import shares_of
from cellward.detector.explain.wording import sentence
from cellward.detector.model import Model
from cellward.telemetry.table import Telemetry


def explained(
    incidents: Sequence[Incident], telemetry: Telemetry, model: Model, *, private: bool = False
) -> list[Incident]:
    """Each is explained by the one window that raised it, and stays as it is without that.

    `private` says that `model` was trained with differential privacy.
    """
    steps, result = model.architecture.window, list(incidents)
    rows = raising_rows(incidents, telemetry, steps)
    found = np.flatnonzero(rows >= 0)
    windows = cut(telemetry.values, rows[found], steps)
    for index, window, shares in zip(found, windows, shares_of(model, windows), strict=True):
        explanation = Explanation(
            sentence=sentence(model, window, shares),
            shares=dict(zip(model.features, shares.kpis.tolist(), strict=True)),
            activity=round(shares.activity, 4),
            steps=tuple(shares.steps.round(4).tolist()),
            private=private,
        )
        cell = None if telemetry.cell is None else telemetry.cells[telemetry.cell[rows[index]]]
        known = result[index]
        result[index] = known.changed(explanation=explanation, cell=known.cell or cell or None)
    return result
