"""A window's shares as a sentence in real units."""

import numpy as np

from cellward.arrays import Floats
from cellward.detector.explain.expectation import typical
from cellward.detector.explain.shares import Shares
from cellward.detector.model import Model
from cellward.detector.scaling import unscale
from cellward.telemetry.units import amount

_NAMED = 2
_LOUD = 10
"""A KPI at this many times its usual value is named, even if the others bear it out."""


def sentence(model: Model, window: Floats, shares: Shares) -> str:
    """`window` is (steps, features) in real units."""
    steps, ranked = len(window), np.argsort(-shares.kpis, kind="stable")[:_NAMED]
    named = ranked[shares.kpis[ranked] >= shares.kpis.max() / 3]
    # Means are taken where either is not zero, so that idle samples dilute neither.
    counted = np.maximum(((window != 0) | (shares.expected != 0)).sum(0), 1)
    actual, foreseen = (own.sum(0, np.float64) / counted for own in (window, shares.expected))
    clauses = [
        f"{(name := model.features[kpi])} ran at {amount(actual[kpi], name)} where "
        f"{amount(foreseen[kpi], name)} was expected "
        f"({shares.kpis[kpi] * (1 - shares.activity):.0%}{' of the score' * (place == 0)})"
        for place, kpi in enumerate(named)
    ]
    parts = [", and ".join(clauses) + "."]
    if model.architecture.loss == "likelihood":
        usual = unscale(typical(model, np.ones_like(window[0])))
        times = np.where(usual >= 1, actual / np.maximum(usual, 1), 0)
        if times[loud := int(times.argmax())] >= _LOUD:
            name, factor = model.features[loud], float(f"{times[loud]:.2g}")
            parts.append(
                f"At {amount(actual[loud], name)}, {name} was {factor:,.0f} times the usual."
            )
        busy = f"Being active in {np.count_nonzero(window.any(axis=1))} of {steps} samples"
        share = f"{busy} makes {shares.activity:.0%} of the score."
        parts.insert(0 if shares.activity > 2 / 3 else len(parts), share)
    recent = max(steps // 4, 1)
    parts.append(f"The last {recent} of {steps} samples carry {shares.steps[-recent:].sum():.0%}.")
    return " ".join(parts)
