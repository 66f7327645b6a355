import numpy as np
import pytest

from cellward.detector.architecture import Architecture
from cellward.errors import CellwardError

PRIVATEER = Architecture.privateer(8)


def test_privateer_has_its_published_number_of_weights():
    assert PRIVATEER.size == 184_408


def test_the_views_cover_the_weights_once_and_in_order():
    flat = np.arange(PRIVATEER.size)
    views = PRIVATEER.views(flat)
    assert {name: view.shape for name, view in views.items()} == PRIVATEER.shapes
    np.testing.assert_array_equal(np.concatenate([view.ravel() for view in views.values()]), flat)
    assert all(np.shares_memory(view, flat) for view in views.values())


def test_the_seed_decides_the_initial_weights():
    first, again, other = (PRIVATEER.initial_weights(seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert first.dtype == np.float32
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"encoder": (1024, 1024)}, "weights"),
        ({"window": 4000}, "summed widths"),
        ({"loss": "likelihood"}, "one width"),
        ({"loss": "likelihood", "encoder": (8,), "decoder": (8,)}, "no dropout"),
        ({"decoder": ()}, "decoder"),
        ({"dropout": float("nan")}, "dropout"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused(change, complaint):
    with pytest.raises(CellwardError, match=complaint):
        PRIVATEER.changed(**change)
