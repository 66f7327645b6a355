"""The free explanation: the share of each KPI and time step in a window's score."""

from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Floats
from cellward.detector.engine.interface import open_engine
from cellward.detector.explain.expectation import expected
from cellward.detector.model import Model
from cellward.detector.scaling import scale, unscale
from cellward.telemetry.units import amount

_KPI_ORDERS = 6
_VALUES_AT_ONCE = 2**21
_NAMED = 3


class Shares(NamedTuple):
    """Each row is never negative and adds up to 1."""

    kpis: Doubles
    """(windows, features)"""
    steps: Doubles
    """(windows, steps), oldest first."""


def score_scaled(model: Model, windows: Floats) -> Floats:
    """(windows,) scores of (windows, steps, features) scaled values."""
    count, steps, features = windows.shape
    rows, ends = windows.reshape(-1, features), np.arange(steps - 1, count * steps, steps)
    return open_engine(model.architecture).score(model.weights, rows, ends)


def shares_of(model: Model, windows: Floats) -> Shares:
    """Of (windows, steps, features) real values. No row depends on the other windows."""
    return Shares(_parts(model, windows, axis=2), _parts(model, windows, axis=1))


def kpi_shares(model: Model, windows: Floats) -> Doubles:
    return _parts(model, windows, axis=2)


def _parts(model: Model, windows: Floats, axis: int) -> Doubles:
    scaled, loss = scale(windows), model.architecture.loss
    if loss == "likelihood":
        parts = _gains(model, scaled, axis).clip(min=0)
    else:
        parts = np.zeros((len(scaled), scaled.shape[axis]))
        for own, window in zip(parts, scaled[:, None], strict=True):
            miss = np.abs(expected(model, window) - window) ** (1 if loss == "l1" else 2)
            own[:] = miss.sum(3 - axis)[0]
    parts[~(parts.sum(1) > 0)] = 1
    return parts / parts.sum(1, keepdims=True)


def _gains(model: Model, scaled: Floats, axis: int) -> Doubles:
    """What each KPI, or step, adds to the score when they are put into an idle window in turn.

    The model judges each KPI given the earlier ones, so its own errors would blame the last of
    two that disagree. The mean over some orders, each also reversed, blames them alike.
    """
    players = scaled.shape[axis]
    if axis == 2:
        draw = np.random.default_rng(0)
        turns = np.array([draw.permutation(players) for _ in range(_KPI_ORDERS)])
    else:
        turns = np.arange(players)[None]
    gains = np.zeros((len(scaled), players))
    batch = max(_VALUES_AT_ONCE // (2 * (players + 1) * scaled.shape[1] * scaled.shape[2]), 1)
    for turn in turns:
        both = np.stack([turn, players - 1 - turn])
        joined = both[:, None] < np.arange(players + 1)[:, None]
        masks = np.expand_dims(joined.reshape(-1, players), 3 - axis)
        for start in range(0, len(scaled), batch):
            masked = scaled[start : start + batch, None] * masks
            scores = score_scaled(model, masked.reshape(-1, *scaled.shape[1:]))
            added = np.diff(scores.reshape(-1, 2, players + 1))
            gains[start : start + batch] += added[:, 0, both[0]] + added[:, 1, both[1]]
    return gains


def sentence(model: Model, window: Floats, kpis: Doubles, steps: Doubles) -> str:
    """One (steps, features) window in real units, and its shares, in words."""
    foreseen = unscale(expected(model, scale(window[None])))[0]
    order = np.argsort(-kpis, kind="stable")[:_NAMED]
    clauses = []
    for feature in order[kpis[order] >= kpis.max() / 2]:
        name, actual, wanted = model.features[feature], window[:, feature], foreseen[:, feature]
        known = np.isfinite(wanted)
        share = f"{kpis[feature]:.0%}{'' if clauses else ' of the score'}"
        if known.any():
            was, due = (amount(float(v[known].mean()), name) for v in (actual, wanted))
            clauses.append(f"{name} ran at {was} where {due} was expected ({share})")
        else:
            clauses.append(f"{name} was zero ({share})")
    recent, active = max(len(steps) // 4, 1), np.count_nonzero(window.any(axis=1))
    return (
        f"{'; '.join(clauses)}. The subscriber was active in {active} of {len(steps)} samples, "
        f"and the last {recent} carry {steps[-recent:].sum():.0%} of the score."
    )
