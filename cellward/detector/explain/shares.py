"""The free explanation: the share of each KPI and time step in a window's score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Floats
from cellward.detector.engine.interface import open_engine
from cellward.detector.explain.expectation import expected, in_real_units, typical
from cellward.detector.model import Model
from cellward.detector.scaling import scale

_VALUES_AT_ONCE = 2**20


class Shares(NamedTuple):
    """Of one window. No share is negative."""

    activity: float
    """The part of the score that the default model gives for being active, at any values."""
    kpis: Doubles
    """(features,) of the rest. They add up to 1."""
    steps: Doubles
    """(steps,) of the whole, oldest first. They add up to 1."""
    expected: Floats
    """(steps, features) in real units."""


def score_scaled(model: Model, windows: Floats) -> Floats:
    """(...,) scores of (..., steps, features) scaled values."""
    *lead, steps, features = windows.shape
    rows = windows.reshape(-1, features)
    ends = np.arange(steps - 1, len(rows), steps)
    return open_engine(model.architecture).score(model.weights, rows, ends).reshape(lead)


def shares_of(model: Model, windows: Floats) -> Iterator[Shares]:
    """For each of (windows, steps, features) real values. None depends on the other windows."""
    _, steps, features = windows.shape
    default = model.architecture.loss == "likelihood"
    # A matrix product's last bits depend on its size, so an autoencoder takes one at a time.
    batch = max(_VALUES_AT_ONCE // ((2 * steps + features) * steps * features), 1) if default else 1
    for start in range(0, len(windows), batch):
        real = windows[start : start + batch]
        scaled = scale(real)
        foreseen = expected(model, scaled)
        if default:
            activity, kpis, by_step = _by_taking_away(model, scaled, foreseen)
        else:
            miss = np.abs(foreseen - scaled) ** (1 if model.architecture.loss == "l1" else 2)
            activity, kpis, by_step = np.zeros(1), miss.sum(1, np.float64), miss.sum(2, np.float64)
        parts = activity.tolist(), _of_one(kpis), _of_one(by_step), in_real_units(foreseen, real)
        yield from map(Shares, *parts)


def _by_taking_away(
    model: Model, scaled: Floats, foreseen: Floats
) -> tuple[Doubles, Doubles, Doubles]:
    """A KPI counts by what the score loses when it alone is as expected. A step counts by what
    it adds to an idle window, filled from either end.

    The model's own errors would not do: it judges each KPI given the earlier ones, so of two
    that disagree it always blames the later.
    """
    _, steps, features = scaled.shape
    mended = np.where(np.eye(features, dtype=bool)[:, None], foreseen[:, None], scaled[:, None])
    early = np.tri(steps + 1, steps, -1, dtype=bool)[..., None]
    tried = [
        mended,
        typical(model, scaled)[:, None],
        *(scaled[:, None] * m for m in (early, ~early)),
    ]
    scores = score_scaled(model, np.concatenate(tried, axis=1)).astype(np.float64)
    without, active, rising, falling = np.split(scores, np.cumsum([features, 1, steps + 1]), axis=1)
    whole = falling[:, :1]
    # Where all values are as expected, the KPIs that are present at all share the score.
    kpis = (whole - without).clip(min=0) + 1e-4 * (scaled != 0).mean(1)
    activity = (active / np.maximum(whole, 1e-12)).clip(0, 1)[:, 0]
    return activity, kpis, (np.diff(rising) - np.diff(falling)).clip(min=0)


def _of_one(parts: Doubles) -> Doubles:
    parts = np.where(parts.sum(1, keepdims=True) > 0, parts, 1)
    return np.asarray(parts / parts.sum(1, keepdims=True))
