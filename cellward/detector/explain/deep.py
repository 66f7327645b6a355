"""Explanations on request, by Captum: Shapley values, Integrated Gradients and LIME.

Each gives the (features,) points of the score that the KPIs of one window account for.
"""

import threading
from collections.abc import Callable

import numpy as np
import torch
from captum._utils.models.linear_model import SkLearnRidge
from captum.attr import IntegratedGradients, Lime, ShapleyValueSampling
from captum.attr._core.lime import get_exp_kernel_similarity_function
from torch import Tensor

from cellward.arrays import Doubles, Floats
from cellward.detector.explain.expectation import keeping, ordinary
from cellward.detector.explain.shares import score_scaled
from cellward.detector.model import Model
from cellward.detector.network import Network
from cellward.detector.scaling import scale

_ORDERS, _SAMPLES, _STEPS = 48, 256, 64
_seeded = threading.Lock()


def shapley(model: Model, window: Floats) -> Doubles:
    """They add up to the score, less that of a window with every KPI as expected."""
    return _sampled(ShapleyValueSampling, model, window, n_samples=_ORDERS)


def lime(model: Model, window: Floats) -> Doubles:
    """The slopes of a linear model of the score, as KPIs are kept or put as expected."""

    def method(score: Callable[[Tensor], Tensor]) -> Lime:
        # Captum's own kernel weighs all samples nearly alike, and then blames related KPIs.
        near = get_exp_kernel_similarity_function("euclidean", (window.shape[1] / 8) ** 0.5)
        return Lime(score, SkLearnRidge(alpha=0.1), near)

    return _sampled(method, model, window, n_samples=max(_SAMPLES, 4 * window.shape[1]))


def integrated_gradients(model: Model, window: Floats) -> Doubles:
    """They add up to the score, less that of an ordinary window at the same level of traffic."""
    scaled = scale(window[None])
    network = Network(model.architecture, model.weights).requires_grad_(False)
    start = torch.from_numpy(ordinary(model, scaled[0])[None])
    found = IntegratedGradients(network).attribute(torch.from_numpy(scaled), start, n_steps=_STEPS)
    return np.asarray(found.sum(1)[0].numpy(), np.float64)


def _sampled(
    method: Callable[[Callable[[Tensor], Tensor]], Lime | ShapleyValueSampling],
    model: Model,
    window: Floats,
    n_samples: int,
) -> Doubles:
    """Captum's input is a switch for each KPI, and the fused engine scores what they select."""
    scaled = scale(window)

    def score(switches: Tensor) -> Tensor:
        return torch.from_numpy(score_scaled(model, keeping(model, scaled, switches.numpy() > 0)))

    # The same window gets the same explanation, and the caller's random numbers stay as they were.
    with _seeded, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        found = method(score).attribute(
            torch.ones(1, window.shape[1]), n_samples=n_samples, perturbations_per_eval=64
        )
    return np.asarray(found[0].numpy(), np.float64)


METHODS: dict[str, Callable[[Model, Floats], Doubles]] = {
    "Shapley values": shapley,
    "Integrated Gradients": integrated_gradients,
    "LIME": lime,
}
