"""The promises of `Engine`, which both engines keep."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from cellward.detector.architecture import Architecture
from cellward.detector.engine.batched import BatchedEngine
from cellward.detector.engine.interface import open_engine
from cellward.errors import CellwardError

SMALL = Architecture(features=5, window=9, encoder=(7,), decoder=(6,), layer_norm=True)
WEIGHTS = SMALL.initial_weights(0)
ROWS = np.random.default_rng(0).normal(0, 1, (400, 5)).astype(np.float32)
ENDS = np.arange(8, 400, 9)
"""Windows that do not overlap."""
UNITS = np.array([0, 1, 6, 6, 29, 30, len(ENDS)])


@pytest.fixture(params=["fused", "batched"])
def engine(request):
    if request.param == "fused":
        return open_engine(SMALL)
    batched = BatchedEngine(SMALL, "cpu")
    batched.batch = 16
    return batched


def many_ends(count):
    return np.random.default_rng(count).integers(8, len(ROWS), count)


def test_a_score_does_not_depend_on_the_other_windows(engine):
    together = engine.score(WEIGHTS, ROWS, ENDS)
    alone = [engine.score(WEIGHTS, ROWS, ENDS[[index]])[0] for index in range(len(ENDS))]
    np.testing.assert_array_equal(together, alone)
    np.testing.assert_array_equal(together, engine.score(WEIGHTS, ROWS, ENDS[::-1])[::-1])


def test_threads_change_no_score_and_no_norm():
    ends, units = many_ends(30_001), np.array([0, 5, 9000, 9001, 21_000, 30_000, 30_001])
    one, three = (open_engine(SMALL, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one.score(WEIGHTS, ROWS, ends), three.score(WEIGHTS, ROWS, ends))
    alone, shared = (it.clipped_sum(WEIGHTS, ROWS, ends, units, 0.1) for it in (one, three))
    np.testing.assert_array_equal(alone[1], shared[1])
    np.testing.assert_allclose(alone[0], shared[0], atol=1e-14)


def test_one_engine_serves_several_callers_at_once():
    engine, calls = open_engine(SMALL), [many_ends(3000 + extra) for extra in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda ends: engine.score(WEIGHTS, ROWS, ends), calls))
    for ends, scores in zip(calls, found, strict=True):
        np.testing.assert_array_equal(scores, engine.score(WEIGHTS, ROWS, ends))


def test_a_unit_of_very_many_windows_has_their_mean_gradient():
    engine, ends = open_engine(SMALL), np.tile(ENDS, 500)
    few, _ = engine.clipped_sum(WEIGHTS, ROWS, ENDS, np.array([0, len(ENDS)]), np.inf)
    many, _ = engine.clipped_sum(WEIGHTS, ROWS, ends, np.array([0, len(ends)]), np.inf)
    assert np.linalg.norm(many - few) < 1e-4 * np.linalg.norm(few)


@pytest.mark.parametrize("clip", [1e-30, 1e-3, 0.3])
@pytest.mark.parametrize("size", [1, 1e4, 1e30])
def test_one_more_unit_moves_the_sum_by_at_most_the_clip(engine, clip, size):
    rows = ROWS.copy()
    rows[-15:] *= size
    scale = np.random.default_rng(1).uniform(1, 5, SMALL.size).astype(np.float32)
    ends, units = np.append(np.tile(ENDS[:10], 30), 399), np.arange(302)
    with_it, norms = engine.clipped_sum(WEIGHTS, rows, ends, units, clip, scale)
    without, _ = engine.clipped_sum(WEIGHTS, rows, ends[:-1], units[:-1], clip, scale)
    assert np.linalg.norm(with_it - without) <= clip
    assert np.linalg.norm(with_it - without) > 0.9999 * clip or not np.isfinite(norms[-1])


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_unit_that_is_not_finite_adds_nothing_and_spoils_no_other(engine, poison):
    rows = ROWS.copy()
    rows[ENDS[10], 2] = poison
    total, norms = engine.clipped_sum(WEIGHTS, rows, ENDS, UNITS, 0.1)
    others = np.delete(ENDS, np.s_[6:29])
    expected, kept = engine.clipped_sum(WEIGHTS, ROWS, others, np.array([0, 1, 6, 6, 7, 21]), 0.1)
    assert not np.isfinite(norms[3])
    np.testing.assert_allclose(np.delete(norms, 3), kept, rtol=1e-5)
    np.testing.assert_allclose(total, expected, atol=1e-7)
    assert np.flatnonzero(~np.isfinite(engine.score(WEIGHTS, rows, ENDS))).tolist() == [10]


@pytest.mark.parametrize("kind", [open_engine, BatchedEngine])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_the_default_model_keeps_windows_apart_too(kind, poison):
    architecture, rows = Architecture.default(5, window=9), np.maximum(ROWS, 0)
    engine, weights = kind(architecture, "cpu"), architecture.initial_weights(0)
    clean, units = engine.score(weights, rows, ENDS), np.arange(len(ENDS) + 1)
    expected, _ = engine.clipped_sum(weights, rows, ENDS[1:], units[:-1], 0.1)
    rows[3, 2] = poison
    scores = engine.score(weights, rows, ENDS[::-1])[::-1]
    assert not np.isfinite(scores[0])
    np.testing.assert_array_equal(scores[1:], clean[1:])
    total, _ = engine.clipped_sum(weights, rows, ENDS, units, 0.1)
    np.testing.assert_allclose(total, expected, atol=1e-6)


@pytest.mark.parametrize("units", [[0], [0, 0, 0]])
def test_no_windows_give_zeros(engine, units):
    total, norms = engine.clipped_sum(WEIGHTS, ROWS[:0], ENDS[:0], np.array(units), 1.0)
    np.testing.assert_array_equal(total, np.zeros(SMALL.size))
    np.testing.assert_array_equal(norms, np.zeros(len(units) - 1))
    assert engine.score(WEIGHTS, ROWS[:0], ENDS[:0]).shape == (0,)


def test_arrays_of_any_order_and_precision_give_the_same_result(engine):
    odd = WEIGHTS.astype(np.float64), np.asfortranarray(ROWS, np.float64), ENDS.astype(np.int32)
    np.testing.assert_array_equal(engine.score(*odd), engine.score(WEIGHTS, ROWS, ENDS))
    np.testing.assert_array_equal(
        engine.clipped_sum(*odd, UNITS.astype(np.int32), 0.1)[0],
        engine.clipped_sum(WEIGHTS, ROWS, ENDS, UNITS, 0.1)[0],
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"weights": WEIGHTS[1:]}, "weights"),
        ({"rows": ROWS[:, 1:]}, "rows must be"),
        ({"ends": ENDS - 1}, "outside the rows"),
        ({"ends": ENDS + 5}, "outside the rows"),
        ({"ends": ENDS + 0.0}, "row numbers"),
        ({"units": UNITS[:-1]}, "must rise"),
        ({"units": np.array([0, 9, 3, len(ENDS)])}, "must rise"),
        ({"clip": np.nan}, "positive"),
        ({"scale": WEIGHTS[1:]}, "one factor"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(engine, change, complaint):
    arguments = {"weights": WEIGHTS, "rows": ROWS, "ends": ENDS, "units": UNITS, "clip": 1.0}
    with pytest.raises(ValueError, match=complaint):
        engine.clipped_sum(**arguments | change)


@pytest.mark.parametrize("per_unit", [1, 10, 10_000])
def test_memory_does_not_grow_with_the_batch(per_unit):
    def peak(count):
        engine, ends = open_engine(SMALL, threads=1), many_ends(count)
        units = np.arange(0, count + 1, per_unit)
        tracemalloc.start()
        _, norms = engine.clipped_sum(WEIGHTS, ROWS, ends, units, 1.0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - norms.nbytes

    open_engine(SMALL).clipped_sum(WEIGHTS, ROWS, ENDS, UNITS, 1.0)
    assert peak(100_000) < 1.1 * peak(20_000)


@pytest.mark.parametrize("kind", [open_engine, BatchedEngine])
def test_dropout_is_fresh_in_training_and_absent_from_scores(kind, engine):
    dropping = kind(SMALL.changed(dropout=0.3), "cpu")
    first, second = (dropping.clipped_sum(WEIGHTS, ROWS, ENDS, UNITS, 1.0)[0] for _ in range(2))
    assert not np.allclose(first, second)
    scores = dropping.score(WEIGHTS, ROWS, ENDS)
    np.testing.assert_allclose(scores, engine.score(WEIGHTS, ROWS, ENDS), rtol=1e-5)


def test_an_unknown_device_or_no_threads_is_refused():
    with pytest.raises(CellwardError, match="cpu or cuda"):
        open_engine(SMALL, "tpu")
    with pytest.raises(CellwardError, match="at least 1"):
        open_engine(SMALL, threads=0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_refused_with_the_cure():
    with pytest.raises(CellwardError, match="--device cpu"):
        open_engine(SMALL, "cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_the_gpu_agrees_with_the_processor():
    gpu, cpu = open_engine(SMALL, "cuda"), open_engine(SMALL)
    scores = [engine.score(WEIGHTS, ROWS, ENDS) for engine in (gpu, cpu)]
    totals = [engine.clipped_sum(WEIGHTS, ROWS, ENDS, UNITS, 0.1)[0] for engine in (gpu, cpu)]
    np.testing.assert_allclose(*scores, rtol=1e-4)
    np.testing.assert_allclose(*totals, atol=1e-5)
