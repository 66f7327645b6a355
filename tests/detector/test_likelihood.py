import numpy as np
import pytest
import torch

from cellward.detector import likelihood
from cellward.detector.architecture import Architecture
from cellward.detector.engine.interface import open_engine
from cellward.detector.likelihood_network import whiten
from cellward.detector.network import Network

MODEL = Architecture.default(3, window=6)


def learnt_whitening(rows):
    weights, ends = MODEL.initial_weights(0), np.arange(5, len(rows), 6)
    whitening, engine = MODEL.views(weights)["whitening"], open_engine(MODEL)
    for _ in range(150):
        gradient, _ = engine.clipped_sum(weights, rows, ends, np.array([0, len(ends)]), 1.0)
        whitening[:] = likelihood.turned(whitening, -0.2 * MODEL.views(gradient)["whitening"])
    return whitening


def test_the_whitening_learns_to_make_correlated_features_standard_and_independent():
    mixing = np.array([[0.3, 0.3, -0.2], [0, 0.03, 0.05], [0, 0, 0.02]])
    rows = (1 + np.random.default_rng(0).normal(size=(1200, 3)) @ mixing).astype(np.float32)
    white = whiten(torch.tensor(learnt_whitening(rows)), torch.tensor(rows[None]))[0].numpy()
    np.testing.assert_allclose(white.mean(0), 0, atol=0.01)
    np.testing.assert_allclose(np.cov(white.T), np.eye(3), atol=0.01)


def test_a_constant_feature_keeps_the_least_spread():
    spreads = 1 / learnt_whitening(np.ones((60, 3), np.float32)).diagonal(1)
    np.testing.assert_allclose(spreads, likelihood.FLOOR, rtol=1e-5)


def test_silence_scores_zero():
    rows = np.zeros((6, 3), np.float32)
    assert open_engine(MODEL).score(MODEL.initial_weights(0), rows, np.array([5])) == 0


@pytest.mark.parametrize("architecture", [MODEL, MODEL.changed(loss="mse")])
def test_the_score_is_differentiable_in_the_window(architecture):
    network = Network(architecture, architecture.initial_weights(0)).double()
    windows = torch.tensor(np.random.default_rng(0).uniform(0.1, 1, (1, 6, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(network, windows)
