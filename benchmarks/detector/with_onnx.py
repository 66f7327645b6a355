"""Scoring by ONNX Runtime, on the exported model."""

import onnxruntime

from benchmarks.detector.task import Step, Task
from cellward.detector.export import onnx_model


def score(task: Task, batch: int) -> Step:
    """On scaled windows, as the other contenders get them."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = task.threads, 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    model = onnx_model(task.architecture, task.weights, scaled=True).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = {"windows": task.windows(batch)}
    return lambda: session.run(None, inputs)
