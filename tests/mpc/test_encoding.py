import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.errors import CellwardError
from cellward.federation.binding import MAX_VALUES
from cellward.mpc import shares
from cellward.mpc.encoding import NORM_BITS, decode, encode


def squared_norm(values):
    return int(np.square(values.view(np.int64)).sum())


@given(st.integers(1, 5000), st.floats(1e-6, 1e9), st.integers(0, 99))
def test_an_update_at_the_bound_comes_back_within_a_step_and_passes_the_check(size, bound, seed):
    update = np.random.default_rng(seed).normal(size=size)
    update = (update * bound / np.linalg.norm(update)).astype(np.float32)
    values = encode(update, bound)
    assert squared_norm(values) < 4**NORM_BITS
    assert np.abs(decode(values, bound) - update).max() <= bound / 2**NORM_BITS


def test_the_longest_update_passes_even_if_every_value_rounds_up():
    step = float(decode(np.ones(1, np.uint64), 1.0)[0])
    update = np.full(MAX_VALUES, (np.floor(1 / step / MAX_VALUES**0.5 - 0.5) + 0.51) * step)
    values = encode(update, 1.0)
    assert values[0] * step > update[0]
    assert squared_norm(values) < 4**NORM_BITS


@pytest.mark.parametrize("update", [[np.nan], [np.inf], [0.8, 0.61], [], [[0.1]]])
def test_an_update_that_is_no_vector_within_the_bound_is_refused(update):
    with pytest.raises(CellwardError):
        encode(np.array(update, np.float32), 1.0)


@pytest.mark.parametrize("bound", [0, -1, np.nan, np.inf])
def test_a_senseless_bound_is_refused(bound):
    with pytest.raises(CellwardError, match="positive and finite"):
        encode(np.zeros(3, np.float32), bound)


def test_shares_add_up_to_the_values_and_any_two_look_random():
    values = np.arange(4096, dtype=np.uint64)
    packed = shares.split(values)
    parts = [shares.unpack(share, seat, values.size) for seat, share in enumerate(packed)]
    assert [len(share) for share in packed] == [32, 32, 8 * values.size]
    np.testing.assert_array_equal(sum(parts), values)
    for missing in parts:
        ones = np.unpackbits((values - missing).view(np.uint8)).reshape(-1, 64).mean(0)
        assert np.abs(ones - 0.5).max() < 0.06
    assert set(shares.split(values)).isdisjoint(packed)
