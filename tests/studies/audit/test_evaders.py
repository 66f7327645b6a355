from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cellward.detector.explain.expectation import cut
from cellward.studies.audit import evaders
from cellward.studies.audit.evasion import Detector
from cellward.studies.audit.physics import Limits


@given(st.integers(0, 1000), st.sampled_from([1, 2, 8]), st.sampled_from([1, 1.5]))
def test_any_wish_becomes_traffic_that_keeps_its_volume_and_its_limits(seed, burst, padding):
    chance = np.random.default_rng(seed)
    shape = 5, 12
    columns = chance.poisson(3, shape), chance.lognormal(9, 2, shape), chance.normal(-90, 3, shape)
    flood = torch.tensor(np.stack(columns, -1), dtype=torch.float32)
    wish = chance.normal(0, 10.0 ** chance.integers(-3, 8), flood.shape)
    wish *= chance.random((*shape, 1)) < chance.random()
    limits = Limits.seen_in(flood.flatten(0, 1).numpy(), burst, padding)
    sent = limits.obeyed(torch.tensor(wish, dtype=torch.float32), flood)

    assert torch.equal(sent[..., 2], flood[..., 2])
    assert torch.equal(sent[..., 0], sent[..., 0].round())
    sent, flood = sent[..., :2], flood[..., :2]
    assert (sent >= 0).all()
    assert (sent.sum(1) >= flood.sum(1) * 0.9999).all()
    assert (sent.sum(1) <= flood.sum(1) * padding * 1.0001 + 0.5).all()
    assert (sent.amax(1) <= (burst * flood.amax(1)).minimum(flood.amax((0, 1))) * 1.0001).all()


@pytest.fixture
def floods(bench):
    ends = bench.sample[bench.judge.labels[bench.sample]][30:46]
    return torch.tensor(cut(bench.judge.telemetry.values, ends, bench.study.window))


@pytest.mark.parametrize("hardened", [False, True])
def test_the_attacked_score_is_the_products_and_its_gradient_is_not_masked(bench, floods, hardened):
    model = bench.run.model
    model = replace(model, architecture=model.architecture.changed(hardened=hardened))
    detector, windows = Detector(model, 0), (floods * (torch.arange(12) % 2)[:, None])

    def product(factors):
        return evaders.at_offsets(model.score, windows * factors.exp())[:, 0].sum()

    factors = torch.zeros(3, requires_grad=True)
    attacked = detector.score(windows * factors.exp()).sum()
    assert attacked.item() == pytest.approx(product(factors).item(), rel=1e-4)
    slopes = [(product(step) - product(-step)) / 0.04 for step in 0.02 * torch.eye(3)]
    np.testing.assert_allclose(torch.autograd.grad(attacked, factors)[0], slopes, 0.05, 0.3)


@pytest.mark.parametrize("attack", ["gradient", "queries", "generator"])
def test_each_attack_hides_a_flood_from_a_detector_that_can_be_fooled(floods, attack):
    """This one alarms at a skew between two counts, which cover traffic evens out."""

    def skew(windows):
        sums = windows.sum(1).log1p()
        return (sums[:, 0] - sums[:, 1] - usual).square()

    def scorer(rows, ends):
        return skew(torch.tensor(cut(rows, ends, 12))).numpy()

    floods[..., 0] = 1e4
    floods[..., 1] = 1e3
    usual, coins = np.log(10) - 0.5, torch.Generator().manual_seed(0)
    limits = Limits.seen_in(10 * floods.flatten(0, 1).numpy(), 4, 2)
    found = {
        "gradient": lambda: evaders.by_gradient(skew, floods, limits, 60, coins),
        "queries": lambda: evaders.by_queries(scorer, floods, limits, 200, coins),
        "generator": lambda: evaders.by_generator(skew, floods, floods, limits, 60, coins),
    }[attack]()
    assert (skew(floods) > 0.2).all()
    assert (skew(found) < 0.03).all()
