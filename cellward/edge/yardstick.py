"""A model that an edge trains alone and without noise, to measure the federation's against.

No ε covers it, so like the threshold it never leaves the edge.
"""

from dataclasses import replace

import numpy as np

from cellward.arrays import Flags
from cellward.detector.descent import Descent
from cellward.detector.engine.interface import open_engine
from cellward.detector.model import Model
from cellward.detector.optimiser import Optimiser
from cellward.detector.recipe import Recipe
from cellward.detector.training import local_update
from cellward.edge.site import training_units
from cellward.privacy.plan import FEWEST_SUBSCRIBERS, Plan, Unit
from cellward.telemetry.table import Telemetry

_RECIPE = Recipe(batch=256, windows_per_unit=8)
_MOST_WORK = 2_000_000
"""Weights times rows of a window, 30 times the default's: no offer may cost an edge minutes."""


def yardstick(like: Model, telemetry: Telemetry, usable: Flags) -> Model | None:
    """Of the architecture of `like`, on the (rows,) `usable` rows.

    None if they hold no window, and for all but the default model, which alone is quick to train.
    """
    architecture = like.architecture
    if architecture.loss != "likelihood" or architecture.size * architecture.window > _MOST_WORK:
        return None
    many = np.count_nonzero(np.bincount(telemetry.subscriber[usable])) >= FEWEST_SUBSCRIBERS
    unit: Unit = "subscriber" if many else "window"
    units = training_units(telemetry, usable, architecture.window, unit)
    if not len(units):
        return None
    expected = min(len(units), _RECIPE.batch)
    plan = Plan(unit=unit, clip=_RECIPE.clip, noise_multiplier=0, sample_rate=expected / len(units))
    engine, descent = open_engine(architecture), Descent(architecture, noise=0)
    optimiser = Optimiser(_RECIPE, descent, architecture.initial_weights(0))
    while optimiser.steps < _RECIPE.rounds:
        update = local_update(engine, optimiser.weights, units, plan, _RECIPE, descent, expected)
        optimiser.step(update)
    return replace(like, weights=optimiser.average)
