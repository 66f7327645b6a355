from dataclasses import replace

import numpy as np
import pytest

from cellward import CellwardError
from cellward.detector.architecture import Architecture
from cellward.detector.engine.interface import open_engine
from cellward.detector.scaling import scale


def unhardened(model):
    return replace(model, architecture=model.architecture.changed(hardened=False))


def test_no_timing_of_a_floods_volume_hides_it_from_the_default_model(trained):
    model, threshold = trained.model, trained.threshold.value
    assert model.features == ("down", "retries", "up")
    steady = np.tile(np.array([8000, 1, 1e6], "f4"), (12, 1))
    shares = np.vstack([np.eye(12), np.random.default_rng(0).dirichlet([0.2] * 12, 50)])
    rows = (steady * 12 * shares[..., None]).reshape(-1, 3).astype("f4")
    ends = np.arange(11, len(rows), 12)
    assert unhardened(model).score(rows, ends).min() < threshold
    assert model.score(rows, ends).min() > threshold


def test_hardening_changes_no_gradient_and_so_no_privacy(trained):
    rows = scale(np.random.default_rng(0).lognormal(9, 3, (60, 3)).astype("f4"))
    sums = [
        open_engine(model.architecture).clipped_sum(
            model.weights, rows, np.arange(11, 60), np.arange(50), 0.2
        )[0]
        for model in (trained.model, unhardened(trained.model))
    ]
    assert sums[0].any()
    np.testing.assert_array_equal(*sums)


def test_a_plain_autoencoder_cannot_claim_to_be_hardened():
    with pytest.raises(CellwardError, match="only the default model"):
        Architecture.privateer(3).changed(hardened=True)
