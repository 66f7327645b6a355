import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from cellward.detector.engine.fused import functions
from cellward.detector.engine.jit import machine
from cellward.detector.engine.jit.machine import Kernel, Vectors
from cellward.detector.engine.jit.program import Program
from cellward.detector.engine.jit.values import FLOAT, transposed


def applied(function, values):
    program = Program(Vectors.of_host(), "values")
    items = program.argument("values", FLOAT, 0)
    for item in program.loop(program.count):
        items[item] = function(items[item])
    values = np.array(values, np.float32)
    Kernel(program.finish())(len(values), [np.zeros(1), values])
    return values


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "cellward" / "kernels-1"


@pytest.mark.parametrize(
    ("ratio", "exact"), [(functions.tanh, np.tanh), (functions.sigmoid, expit)]
)
def test_gates_are_accurate_everywhere_and_keep_nan(ratio, exact):
    values = np.append(np.linspace(-20, 20, 100_001), [-np.inf, 1e38, np.nan]).astype(np.float32)
    found = applied(lambda x: ratio(x).value(), values)
    np.testing.assert_allclose(found, exact(values.astype(np.float64)), atol=6e-7, rtol=0)


@pytest.mark.parametrize(
    ("function", "exact", "values"),
    [
        (functions.log, np.log, np.geomspace(1, 1e38, 100_001)),
        (functions.softplus, lambda x: np.logaddexp(0, x), np.linspace(-100, 100, 100_001)),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_logarithms_are_accurate_everywhere_and_keep_nan(function, exact, values):
    values = np.append(values, [np.inf, np.nan]).astype(np.float32)
    expected = exact(values.astype(np.float64))
    np.testing.assert_allclose(applied(function, values), expected, rtol=3e-7, atol=3e-7)


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_a_square_of_vectors_is_transposed(lanes):
    program = Program(Vectors(lanes, 16), "square")
    rows = program.argument("square", program.register, lanes)
    for row, column in enumerate(transposed([rows[row] for row in range(lanes)])):
        rows[row] = column
    square = np.arange(lanes**2, dtype=np.float32).reshape(lanes, lanes)
    expected = square.T.copy()
    Kernel(program.finish())(0, [np.zeros(1), square])
    np.testing.assert_array_equal(square, expected)


def test_a_kernel_is_compiled_once_and_again_when_its_source_changes(cache, monkeypatch):
    assert applied(lambda x: x * 2, [3]) == 6
    assert applied(lambda x: x * 3, [3]) == 9
    assert len(list(cache.iterdir())) == 2
    monkeypatch.delattr(machine, "optimised")
    assert applied(lambda x: x * 2, [4]) == 8


def test_a_damaged_cache_entry_is_replaced(cache):
    applied(lambda x: x * 2, [3])
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:100])
    assert applied(lambda x: x * 2, [3]) == 6
    assert entry.read_bytes() == whole


def test_kernels_run_where_no_cache_can_be_written(cache):
    cache.parent.write_text("not a folder")
    assert applied(lambda x: x * 2, [3]) == 6


def test_the_caller_keeps_its_denormals():
    applied(lambda x: x * 2, [3])
    assert (np.array([1e-38], np.float32) / 100).view(np.int32) > 0


def test_scoring_loads_no_framework():
    script = """
import sys, numpy as np
from cellward.detector.architecture import Architecture
from cellward.detector.engine.interface import open_engine
model = Architecture(features=1, window=2, encoder=(1,), decoder=(1,))
open_engine(model).score(model.initial_weights(0), np.ones((2, 1), np.float32), np.array([1]))
assert not {"torch", "numba", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
