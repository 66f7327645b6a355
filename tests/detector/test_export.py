"""The same scores from the fused engine, the PyTorch network and the exported graph."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from cellward.detector.architecture import Architecture
from cellward.detector.engine.interface import open_engine
from cellward.detector.export import export_onnx
from cellward.detector.network import Network
from cellward.detector.scaling import scale

onnxruntime.disable_telemetry_events()


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture.default(8),
        Architecture.privateer(8),
        Architecture(features=3, window=5, encoder=(4,), decoder=(9,), layer_norm=True, loss="mse"),
    ],
)
def test_the_graph_and_the_network_score_as_the_engine_does(architecture, tmp_path):
    generator = np.random.default_rng(0)
    weights = architecture.initial_weights(0)
    weights += generator.normal(0, 0.1, len(weights)).astype(np.float32)
    shape = 150, architecture.features
    values = generator.lognormal(3, 3, shape) * generator.choice([-1, 0, 0, 1, 1], shape)
    values[::7], values[140, 0] = 0, 1e-12
    values, ends = values.astype(np.float32), np.arange(130, 150)
    windows = values[ends[:, None] + np.arange(1 - architecture.window, 1)]
    expected = open_engine(architecture).score(weights, scale(values), ends)

    export_onnx(architecture, weights, tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", None, ["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(["scores"], {"windows": windows})[0], expected, 2e-5)

    scores = Network(architecture, weights)(torch.tensor(scale(windows)))
    np.testing.assert_allclose(scores.detach(), expected, 2e-5)
