"""Both engines against Opacus's DPLSTM, which shares no code with them."""

import jax
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from opacus import GradSampleModule
from opacus.layers import DPLSTM

from benchmarks.detector.race import MODELS
from benchmarks.detector.stock import stock_model
from benchmarks.detector.task import Task
from benchmarks.detector.with_jax import per_window_gradients
from cellward.detector.architecture import Architecture
from cellward.detector.engine.batched import BatchedEngine
from cellward.detector.engine.fused import engine as fused
from cellward.detector.engine.jit.machine import Vectors

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")

widths = st.lists(st.integers(1, 21), min_size=1, max_size=2).map(tuple)
architectures = st.builds(
    Architecture,
    features=st.integers(1, 13),
    window=st.integers(2, 12),
    encoder=widths,
    decoder=widths,
    dropout=st.sampled_from([0.0, 0.3]),
    layer_norm=st.booleans(),
    loss=st.sampled_from(["l1", "mse"]),
) | st.builds(Architecture.default, st.integers(1, 13), st.integers(2, 12), st.integers(5, 21))
SSE, NEON, AVX2, AVX512 = Vectors(4, 16), Vectors(4, 32), Vectors(8, 16), Vectors(16, 32)


def keys_of(ends):
    return (ends * 2654435761 + 12345).astype(np.uint32)


def masks_of(architecture, ends):
    """The fused engine's dropout factors for `keys_of`, worked out in NumPy."""
    masks, rate = {}, architecture.dropout
    for number, (name, _, width, summarises) in enumerate(architecture.layers):
        steps = 1 if summarises else architecture.window
        counter = (np.arange(steps * width) * 16 + number).astype(np.uint32).reshape(steps, width)
        bits = keys_of(ends)[:, None, None] + counter * 0x3779B9B1
        bits = (bits ^ (bits >> 16)) * 0x7FEB352D
        bits = (bits ^ (bits >> 15)) * 0x046CA68B
        masks[name] = torch.tensor(((bits >> 8) >= round(rate * 2**24)) / (1 - rate)).float()
    return masks


def oracle(architecture, weights, windows, masks):
    """Scores, and the (windows, size) gradients under the masks."""
    model = stock_model(architecture, weights, DPLSTM)
    with torch.no_grad():
        scores = model.eval().score(windows).numpy()
    GradSampleModule(model.train(), loss_reduction="sum")(windows, masks).sum().backward()
    parts = [model.named[name].grad_sample.flatten(1) for name in architecture.shapes]
    return scores, torch.cat(parts, 1).double().numpy()


@settings(max_examples=8)
@given(architectures, st.sampled_from([SSE, NEON, AVX2, AVX512]), st.integers(0, 1000))
@example(Architecture.default(8), Vectors.of_host(), 0)
@example(Architecture.default(30, window=3), AVX512, 0)
@example(Architecture.privateer(8, window=23), Vectors.of_host(), 0)
@example(
    Architecture(
        features=5, window=53, encoder=(9,), decoder=(14,), dropout=0.5, layer_norm=True, loss="mse"
    ),
    AVX512,
    1,
)
def test_scores_norms_and_clipped_sums_equal_those_of_opacus(architecture, vectors, seed):
    generator = np.random.default_rng(seed)
    weights = architecture.initial_weights(seed)
    weights += generator.normal(0, 0.1, len(weights)).astype(np.float32)
    rows = generator.normal(0, 1, (100, architecture.features)).astype(np.float32)
    rows[generator.random(rows.shape) < 0.3] = 0
    rows[generator.random(len(rows)) < 0.2] = 0
    ends = generator.integers(architecture.window - 1, len(rows), 45)
    windows = torch.tensor(rows[ends[:, None] + np.arange(1 - architecture.window, 1)])
    scores, gradients = oracle(architecture, weights, windows, masks_of(architecture, ends))
    batched = BatchedEngine(architecture, "cpu")
    batched.batch, batched._masks = 16, lambda ends: masks_of(architecture, ends)
    by_window, by_subscriber = np.arange(46), np.array([0, 3, 4, 38, 45])
    for engine in (fused.FusedEngine(architecture, 2, vectors), batched):
        np.testing.assert_allclose(engine.score(weights, rows, ends), scores, rtol=2e-5, atol=1e-6)
        for units, scale in ((by_window, None), (by_subscriber, generator.random(len(weights)))):
            means = np.add.reduceat(gradients, units[:-1]) / np.diff(units)[:, None]
            means *= 1 if scale is None else scale
            norms = np.linalg.norm(means, axis=1)
            clip = np.median(norms)
            expected = np.minimum(1, clip / norms) @ means
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(fused, "dropout_keys", keys_of)
                total, found = engine.clipped_sum(weights, rows, ends, units, clip, scale)
            np.testing.assert_allclose(found, norms, rtol=1e-4)
            assert np.linalg.norm(total - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("architecture", [Architecture.default(3, 5), MODELS["untuned"]])
def test_the_jax_peer_of_the_benchmark_computes_the_same_gradients(architecture):
    architecture = architecture.changed(dropout=0)
    task, keys = Task(architecture, 1), jax.random.split(jax.random.key(0), 4)
    found = jax.jit(per_window_gradients(architecture))(
        architecture.views(task.weights), task.windows(4), keys
    )
    found = np.hstack([found[name].reshape(4, -1) for name in architecture.shapes])
    _, expected = oracle(architecture, task.weights, torch.tensor(task.windows(4)), None)
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def test_dropout_masks_drop_their_share_independently():
    architecture = Architecture.privateer(8)
    masks = masks_of(architecture, np.arange(200))
    kept = masks["decoder.1"].numpy() > 0
    assert kept.mean() == pytest.approx(0.8, abs=0.002)
    neighbours = [np.roll(kept, 1, axis) for axis in range(3)] + [masks["encoder.0"].numpy() > 0]
    for other in neighbours:
        assert (kept & other).mean() == pytest.approx(0.64, abs=0.003)
