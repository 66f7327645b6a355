"""A window's shares as a sentence in real units."""

import numpy as np

from cellward.arrays import Doubles, Floats
from cellward.detector.explain.expectation import mostly_present, typical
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
        loud, said = _loudest(model, actual)
        # A flood is blamed on the KPIs that do not fit it. A list shows only the first words.
        parts.insert(1 if loud in named else 0, said)
        busy = np.count_nonzero(window.any(axis=1))
        share = (
            f"Being active in {busy} of {steps} samples makes {shares.activity:.0%} of the score."
        )
        parts.insert(0 if shares.activity > 2 / 3 else len(parts), share)
        # Such a KPI can tip a window over the threshold and yet cost it little.
        silent = [model.features[k] for k in np.flatnonzero(mostly_present(model) & ~window.any(0))]
        if silent and busy >= steps / 4:
            parts.append(f"{', '.join(silent[:3])} stayed at zero, unlike in most active samples.")
    recent = max(steps // 4, 1)
    parts.append(f"The last {recent} of {steps} samples carry {shares.steps[-recent:].sum():.0%}.")
    return " ".join(filter(None, parts))


def _loudest(model: Model, actual: Doubles) -> tuple[int, str]:
    """Of (features,) real means, the furthest above the usual, in words if it is loud."""
    usual = unscale(typical(model, np.ones(len(actual), np.float32)))
    times = np.where(usual >= 1, actual / np.maximum(usual, 1), 0)
    loud = int(times.argmax())
    name, factor = model.features[loud], float(f"{times[loud]:.2g}")
    said = f"At {amount(actual[loud], name)}, {name} was {factor:,.0f} times the usual."
    return loud, said if times[loud] >= _LOUD else ""
