"""The global view: a small tree that imitates the detector, and the KPIs behind its alerts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from cellward.arrays import Flags, Floats, Indices
from cellward.detector.explain.expectation import cut
from cellward.detector.explain.shares import shares_of
from cellward.detector.model import Model
from cellward.errors import CellwardError
from cellward.telemetry.table import Telemetry
from cellward.telemetry.units import amount

LEAVES = 6
_DRAWN = 4000
_SHARED = 200
_FEWEST = 10
_ACTIVE = "active samples"


class Leaf(NamedTuple):
    conditions: list[str]
    alert: bool
    alerts: float
    """The share of the detector's alerts that end here."""
    quiet: float
    """The same of its other windows."""


class Surrogate(NamedTuple):
    leaves: list[Leaf]
    alerts_matched: float
    quiet_matched: float

    @property
    def fidelity(self) -> float:
        """Agreement with the detector, with both answers weighted alike: guessing gives 0.5."""
        return (self.alerts_matched + self.quiet_matched) / 2


def surrogate(model: Model, telemetry: Telemetry, ends: Indices, alerts: Flags) -> Surrogate:
    """Fitted to the means of KPIs over the windows `ends`, and judged on other subscribers.

    With a handful of subscribers, it is judged on other stretches of their rows instead.
    """
    steps = model.architecture.window
    drawn = np.concatenate([_draw(alerts, _DRAWN), _draw(~alerts, _DRAWN)])
    ends, alerts = ends[drawn], alerts[drawn]
    group = telemetry.subscriber[ends]
    if len(np.unique(group[alerts])) < _FEWEST:
        group = ends // (4 * steps)
    judged = np.unique(group, return_inverse=True)[1] % 2 == 1
    if min(np.count_nonzero(a & j) for a in (alerts, ~alerts) for j in (judged, ~judged)) < _FEWEST:
        raise CellwardError("Too few windows lie on one side of the threshold to draw a tree.")
    parts = (cut(telemetry.values, some, steps) for some in np.array_split(ends, 16))
    facts = np.concatenate([_facts(windows) for windows in parts])
    tree = DecisionTreeClassifier(
        max_leaf_nodes=LEAVES,
        class_weight="balanced",
        min_weight_fraction_leaf=0.01,
        random_state=0,
    ).fit(facts[~judged], alerts[~judged])
    reached, alerts = tree.apply(facts[judged]), alerts[judged]
    leaves = [
        Leaf(
            _conditions(bounds, (*model.features, _ACTIVE)),
            bool(tree.tree_.value[node, 0].argmax()),
            float(np.mean(reached[alerts] == node)),
            float(np.mean(reached[~alerts] == node)),
        )
        for node, bounds in _leaves(tree.tree_, 0, {})
    ]
    return Surrogate(
        sorted(leaves, key=lambda leaf: (not leaf.alert, -leaf.alerts)),
        sum(leaf.alerts for leaf in leaves if leaf.alert),
        sum(leaf.quiet for leaf in leaves if not leaf.alert),
    )


def importance(model: Model, values: Floats, ends: Indices, alerts: Flags) -> dict[str, float]:
    """Each KPI's mean share in a draw of the alerts. It is not private, so it stays here."""
    if not alerts.any():
        raise CellwardError("No window is above the threshold, so no KPI stands behind an alert.")
    windows = cut(values, ends[_draw(alerts, _SHARED)], model.architecture.window)
    mean = np.mean([shares.kpis for shares in shares_of(model, windows)], axis=0)
    return dict(zip(model.features, mean.tolist(), strict=True))


def _draw(among: Flags, count: int) -> Indices:
    places = np.flatnonzero(among)
    return np.random.default_rng(0).choice(places, min(count, len(places)), replace=False)


def _facts(windows: Floats) -> Floats:
    return np.column_stack([windows.mean(1, np.float64), windows.any(2).sum(1)]).astype(np.float32)


Bounds = dict[int, tuple[float, float]]


def _leaves(tree: Any, node: int, bounds: Bounds) -> Iterator[tuple[int, Bounds]]:
    if tree.children_left[node] < 0:
        yield node, bounds
        return
    fact, at = int(tree.feature[node]), float(tree.threshold[node])
    low, high = bounds.get(fact, (-np.inf, np.inf))
    yield from _leaves(tree, tree.children_left[node], bounds | {fact: (low, at)})
    yield from _leaves(tree, tree.children_right[node], bounds | {fact: (at, high)})


def _conditions(bounds: Bounds, names: tuple[str, ...]) -> list[str]:
    conditions = []
    for fact, (low, high) in bounds.items():
        name, counts = names[fact], fact == len(names) - 1
        above, up_to = (amount(np.floor(at) if counts else at, name) for at in (low, high))
        if np.isfinite(low) and np.isfinite(high):
            conditions.append(f"{above} < {name} ≤ {up_to}")
        else:
            conditions.append(f"{name} > {above}" if np.isfinite(low) else f"{name} ≤ {up_to}")
    return conditions
