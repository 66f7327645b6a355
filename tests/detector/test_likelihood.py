import itertools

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


def exact_whitening(order):
    matrix = np.linalg.inv(np.linalg.cholesky(COVARIANCE[np.ix_(order, order)]))
    return np.column_stack([-matrix @ MEAN[order], matrix]).astype(np.float32)


MEAN = np.array([0.5, 1.5, 1.0])
COVARIANCE = np.array([[4, 3, 1], [3, 9, -2], [1, -2, 2]]) / 100


def contrasts_of(sample, order):
    whitening = exact_whitening(order)
    found = likelihood.contrasts(whitening) @ (whitening @ np.append(1, sample[order]))
    return found[:, np.argsort(order)]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_excess_and_oddity_do_not_depend_on_the_order_of_the_features(order):
    sample = np.array([0.9, 2.1, 0.7])
    excess, oddity = contrasts_of(sample, list(order))
    largest_first, precision = [1, 2, 0], np.linalg.inv(COVARIANCE)
    ordered = exact_whitening(largest_first)
    expected = ordered @ np.append(1, sample[largest_first])
    np.testing.assert_allclose(excess[largest_first], expected, atol=1e-5)
    expected = precision @ (sample - MEAN) / np.sqrt(precision.diagonal())
    np.testing.assert_allclose(oddity, expected, atol=1e-5)


@pytest.mark.parametrize("spoilt", [0, np.nan, np.inf])
def test_a_whitening_that_cannot_be_inverted_gives_no_finite_score(spoilt):
    weights = MODEL.initial_weights(0)
    MODEL.views(weights)["whitening"][1, 2] = spoilt
    scores = open_engine(MODEL).score(weights, np.ones((6, 3), np.float32), np.array([5]))
    assert not np.isfinite(scores).any()


def test_pulsing_does_not_hide_a_flood():
    steady = np.full((6, 3), 20, np.float32)
    pulsed = steady * np.array([0, 1] * 3, np.float32)[:, None]
    rows, ends = np.vstack([steady, pulsed]), np.array([5, 11])
    scores = open_engine(MODEL).score(MODEL.initial_weights(0), rows, ends)
    assert scores[1] > 0.9 * scores[0]


def test_silence_scores_zero():
    rows = np.zeros((6, 3), np.float32)
    assert open_engine(MODEL).score(MODEL.initial_weights(0), rows, np.array([5])) == 0


@pytest.mark.parametrize("architecture", [MODEL, MODEL.changed(loss="mse", hardened=False)])
def test_the_score_is_differentiable_in_the_window(architecture):
    network = Network(architecture, architecture.initial_weights(0)).double()
    windows = torch.tensor(np.random.default_rng(0).uniform(0.1, 1, (1, 6, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(network, windows)
