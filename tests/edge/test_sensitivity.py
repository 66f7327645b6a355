"""For every task that passes validation, and any data, one unit moves a sum by one clip at most."""

from dataclasses import replace
from typing import get_args
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import ValidationError

from cellward.detector.architecture import Architecture
from cellward.detector.order import HistogramOrder, Order, Task, Work
from cellward.edge.holdout import benign, held_out
from cellward.edge.policy import OrderRefused, Policy
from cellward.edge.site import Site
from cellward.privacy import noise
from cellward.privacy.plan import Budget, Plan
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.parsing import LARGEST
from cellward.telemetry.table import Telemetry
from cellward.threats.examples import KINDS, gather

FEATURES, WINDOW, SUBSCRIBERS, ROWS = ("up", "down"), 4, 30, 24
MAPPING = Mapping.checked(
    **dict.fromkeys(("profile", "time", "entity", "label", "cell")),
    features=FEATURES,
    counters=(),
    max_gap=1,
)
SHAPES = [
    Architecture.default(2, WINDOW),
    Architecture(features=2, window=WINDOW, encoder=(3,), decoder=(3,), loss="mse"),
]
KINDS_OF_WORK = {kind.model_fields["task"].default: kind for kind in get_args(Work)}

extreme = st.sampled_from([0, 1e-300, 1e-30, 1e-6, 0.2, 1, 7, 1e6, 1e30, 1e300])
signed = st.floats(-1e6, 1e6) | st.sampled_from([0, 1e-6, 1, -1e6, 1e6])
kpi = st.sampled_from([0, 1, 1e-38, 1e3, -1e3, 1e9, LARGEST, -LARGEST])
plans = st.fixed_dictionaries(
    {
        "noise_multiplier": st.just(5),
        "clip": st.just(1) | st.just(1) | extreme,
        "steps": st.sampled_from([1, 1, 1, 1, 1, 3]),
    }
)
borders = st.lists(st.floats(0, 100) | extreme, min_size=1, max_size=64)
shuffled = st.permutations(np.geomspace(0.01, 1000, 64).tolist())
points = st.tuples(signed, signed)
FIELDS = {
    "count": {"window": st.just(WINDOW)},
    "train": {
        "architecture": st.sampled_from(SHAPES),
        "recipe": st.fixed_dictionaries({"windows_per_unit": st.sampled_from([1, 16, 1024])}),
        "expected": extreme.filter(bool),
        "noise": extreme.filter(lambda value: value < 1e100),
    },
    "histogram": {
        "architecture": st.sampled_from(SHAPES),
        "borders": borders.map(lambda some: sorted(set(some))) | borders | shuffled,
    },
    "importance": {"architecture": st.sampled_from(SHAPES)},
    "threats": {
        "window": st.just(WINDOW),
        "centres": st.lists(points, min_size=len(KINDS) + 1, max_size=len(KINDS) + 1),
        "whitenings": st.lists(
            st.tuples(points, points), min_size=len(KINDS) + 1, max_size=len(KINDS) + 1
        ),
    },
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def network(target, own, attacks, steady):
    """Ordinary subscribers, one with huge values, and the `target` with its `own` rows.

    The scores of `steady` ones hardly differ, which carries a search's state from one to the next.
    """
    chance = np.random.default_rng(0)
    owner, step = np.divmod(np.arange(SUBSCRIBERS * ROWS), ROWS)
    values = chance.lognormal(owner[:, None] / 3, 1, (len(owner), 2)).astype(np.float32)
    attack = (owner % 7 == 0) & (step > 8)
    if steady:
        values[:] = 1e3 + 10 * owner[:, None]
    values[owner == 0] = LARGEST
    values[owner == target], attack[owner == target] = own, attacks
    names = tuple(map(str, range(SUBSCRIBERS)))
    return Telemetry(MAPPING, names, owner, step * 10**6, values, attack, (), None, {})


def first_sum(rows, order, weights):
    """What the first noise is added to. Each unit draws the same windows, whoever is there."""

    class Seen(Exception):
        pass

    def seen(_, total):
        raise Seen(np.array(total, np.float64))

    calm, unit = benign(rows), order.work.plan.unit
    usable = calm & ~held_out(rows, WINDOW) if unit == "subscriber" else calm
    site = Site(rows, usable, None, attacks=~calm, examples=gather(rows, WINDOW, unit=unit))
    with (
        patch.object(Plan, "noised", seen),
        patch.object(noise, "uniform", lambda size: np.full(size, 0.5)),
        pytest.raises(Seen) as caught,
    ):
        site.release(order, weights)
    return caught.value.args[0]


def moved(order, weights, rows, target):
    """In clips. As a unit of its own, a window is the target's last."""
    gone = rows.subscriber == target
    if order.work.plan.unit == "window":
        rows = replace(rows, attack=rows.attack[np.arange(len(gone)) // WINDOW * WINDOW])
        gone &= rows.time >= (ROWS - WINDOW) * 10**6
    whole, rest = (first_sum(some, order, weights) for some in (rows, rows.take(~gone)))
    assert np.isfinite(whole).all()
    return float(np.linalg.norm(whole - rest)) / order.work.plan.clip


def test_no_task_is_missing_here():
    assert set(FIELDS) == set(KINDS_OF_WORK) == set(get_args(Task))


@pytest.mark.parametrize("task", get_args(Task))
def test_one_unit_moves_a_sum_by_at_most_the_clip(task):
    largest = []

    @settings(max_examples=60)
    @given(
        fields=st.fixed_dictionaries(FIELDS[task] | {"plan": plans}),
        unit=st.sampled_from(["subscriber", "window"]),
        strength=st.sampled_from([0, 1e-20, 0.3, 1, 1, 30, 1e6, 1e19, 3e38]),
        seed=st.integers(0, 9),
        target=st.integers(0, SUBSCRIBERS - 1),
        own=arrays(np.float32, (ROWS, 2), elements=kpi.map(np.float32)),
        attacks=arrays(bool, ROWS),
        steady=st.booleans(),
    )
    def holds(fields, unit, strength, seed, target, own, attacks, steady):
        policy = Policy(budget=Budget(unit=unit, epsilon=100), tasks=get_args(Task), cohort=2)
        try:
            work = KINDS_OF_WORK[task](**fields | {"plan": fields["plan"] | {"unit": unit}})
            order = Order(
                federation="", round=0, features=FEATURES, summing={"cohort": 2}, work=work
            )
            policy.check(order, edges=1)
        except (ValidationError, OrderRefused):
            assume(False)
        weights = np.zeros(0, np.float32)
        if shape := getattr(work, "architecture", None):
            chance = np.random.default_rng(seed)
            hostile = strength * chance.uniform(-1, 1, shape.size)
            weights = np.where(
                chance.random(shape.size) < seed / 9, hostile, shape.initial_weights(0)
            )
        rows = network(target, own, attacks, steady)
        largest.append(moved(order, weights.astype("<f4").tobytes(), rows, target))
        assert largest[-1] <= 1 + 1e-6

    holds()
    assert max(largest) > 0.5


@given(borders)
@example([2.0, 1.0])
@example([1.0, 1.0])
def test_histogram_borders_are_taken_only_if_they_rise(some):
    fields = {"plan": Plan(unit="window", clip=1, noise_multiplier=1), "architecture": SHAPES[0]}
    try:
        HistogramOrder(**fields, borders=some)
    except ValidationError:
        assert some != sorted(set(some))
    else:
        assert some == sorted(set(some))
