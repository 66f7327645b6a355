from dataclasses import replace

import numpy as np
import pytest

import cellward
from cellward import CellwardError
from cellward.detector.export import export_onnx
from cellward.studies.run import Run


@pytest.fixture(scope="module")
def hardened(benign_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardened") / "run"
    cellward.train(benign_csv, folder, window=12, preset="hardened")
    return Run.open(folder)


def test_pulses_hide_a_flood_from_the_plain_score_and_not_from_the_hardened_one(hardened):
    model = hardened.model
    plain = replace(model, architecture=model.architecture.changed(hardened=False))
    steady = np.tile(np.array([8000, 1, 1e6], "f4"), (12, 1))
    pulsed = steady * np.array([12] + [0] * 11, "f4")[:, None]
    rows, ends = np.vstack([steady, pulsed]), np.array([11, 23])
    assert model.features == ("down", "retries", "up")
    (flood, hidden), (same, found) = plain.score(rows, ends), model.score(rows, ends)
    assert hidden < hardened.threshold.value < flood
    assert (same, found) == pytest.approx((flood, flood), rel=1e-3)


def test_hardening_spends_what_the_plain_model_spends(hardened, trained):
    assert hardened.record.epsilon == trained.record.epsilon


def test_an_export_that_would_drop_the_hardening_is_refused(hardened, tmp_path):
    with pytest.raises(CellwardError, match="hardened"):
        export_onnx(hardened.model.architecture, hardened.model.weights, tmp_path / "model.onnx")
