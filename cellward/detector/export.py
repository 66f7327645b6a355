"""A model as an ONNX graph of standard operators, from windows in real units to their scores."""

from pathlib import Path
from typing import Any

import numpy as np

from cellward.arrays import Floats
from cellward.detector.architecture import NORM_EPSILON, Architecture
from cellward.detector.scaling import SPAN
from cellward.errors import CellwardError
from cellward.files import whole_file

try:
    import onnx
except ModuleNotFoundError:
    raise CellwardError("Export needs the onnx package: pip install 'cellward[onnx]'.") from None

OPSET, IR_VERSION = 18, 8


def export_onnx(architecture: Architecture, weights: Floats, path: Path) -> None:
    """Write a graph from "windows" (batch, window, features) to "scores" (batch,), in float32."""
    with whole_file(path) as draft:
        draft.write_bytes(onnx_model(architecture, weights).SerializeToString())


def onnx_model(
    architecture: Architecture, weights: Floats, *, scaled: bool = False
) -> onnx.ModelProto:
    """With `scaled`, the graph expects values that are scaled already."""
    graph = _Graph(architecture.views(weights))
    windows = "windows" if scaled else _scale(graph, "windows")
    windows = graph.node("Transpose", windows, perm=[1, 0, 2])  # ONNX's LSTM wants time first.
    errors = _autoencoder(graph, architecture, windows)
    graph.node("ReduceMean", errors, [0, 2], keepdims=0, output="scores")
    shape = ["batch", architecture.window, architecture.features]
    proto = onnx.helper.make_graph(
        graph.nodes,
        "cellward",
        [onnx.helper.make_tensor_value_info("windows", onnx.TensorProto.FLOAT, shape)],
        [onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch"])],
        graph.constants,
    )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model(
        proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="cellward"
    )


class _Graph:
    def __init__(self, parts: dict[str, Floats]) -> None:
        self.parts = parts
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: object, output: str = "", **attributes: Any) -> str:
        """The name of the result. An input is an earlier result's name, or else a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def lstm(self, name: str, inputs: str) -> str:
        """(steps, batch, width) from (steps, batch, inputs)."""

        def reordered(part: str) -> Floats:
            admit, forget, offer, emit = np.split(self.parts[f"{name}.{part}"], 4)
            return np.concatenate([admit, emit, forget, offer])[None]

        direct, recurrent = reordered("weight_ih"), reordered("weight_hh")
        biases = np.hstack([reordered("bias_ih"), reordered("bias_hh")])
        states = self.node(
            "LSTM", inputs, direct, recurrent, biases, hidden_size=recurrent.shape[2]
        )
        return self.node("Squeeze", states, [1])

    def linear(self, name: str, inputs: str) -> str:
        product = self.node("MatMul", inputs, self.parts[f"{name}.weight"].T)
        return self.node("Add", product, self.parts[f"{name}.bias"])

    def _constant(self, value: object) -> str:
        array, name = np.asarray(value), f"constant_{len(self.constants)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name


def _scale(graph: _Graph, values: str) -> str:
    """`scaling.scale`."""
    size = graph.node("Log", graph.node("Add", graph.node("Abs", values), 1.0))
    return graph.node("Div", graph.node("Mul", size, graph.node("Sign", values)), SPAN)


def _autoencoder(graph: _Graph, architecture: Architecture, windows: str) -> str:
    values = windows
    for name, _, _, summarises in architecture.layers:
        values = graph.lstm(name, values)
        if summarises:
            values = graph.node("Gather", values, [architecture.window - 1])
        if architecture.layer_norm:
            gain, bias = graph.parts[f"{name}.norm_weight"], graph.parts[f"{name}.norm_bias"]
            values = graph.node("LayerNormalization", values, gain, bias, epsilon=NORM_EPSILON)
        if summarises:
            values = graph.node("Expand", values, [architecture.window, 1, 1])
    miss = graph.node("Sub", graph.linear("head", values), windows)
    return graph.node("Abs", miss) if architecture.loss == "l1" else graph.node("Mul", miss, miss)
