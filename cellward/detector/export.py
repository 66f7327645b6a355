"""A model as an ONNX graph of standard operators, from windows in real units to their scores."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cellward.arrays import Floats
from cellward.detector import likelihood
from cellward.detector.architecture import NORM_EPSILON, Architecture
from cellward.detector.scaling import SPAN
from cellward.files import whole_file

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
    scores = _default if architecture.loss == "likelihood" else _autoencoder
    graph.node("Identity", scores(graph, architecture, windows), output="scores")
    shape: list[str | int] = ["batch", architecture.window, architecture.features]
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

        unused = np.zeros_like(self.parts[f"{name}.bias_ih"])

        def reordered(part: str) -> Floats:
            admit, forget, offer, emit = np.split(self.parts.get(f"{name}.{part}", unused), 4)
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
    size = graph.node("Abs", values)
    # ONNX has no log1p, and a tiny value must not round to zero, which means "absent".
    least = graph.node("Min", size, 1e-8)
    size = graph.node("Max", graph.node("Log", graph.node("Add", size, 1.0)), least)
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
    errors = graph.node("Abs", miss) if architecture.loss == "l1" else graph.node("Mul", miss, miss)
    return graph.node("ReduceMean", errors, [0, 2], keepdims=0)


def _whiten(graph: _Graph, windows: str, present: str) -> str:
    """`likelihood_network.whiten`."""
    node, (offset, *columns) = graph.node, np.tril(graph.parts["whitening"], 1).T
    # With the zeros as they are, one product serves. Each expected value then corrects it.
    sums = node("Add", node("MatMul", windows, np.array(columns)), offset)
    absent = node("Sub", 1.0, present)
    for feature, column in enumerate(columns):
        missed = node("Mul", *(node("Gather", part, [feature], axis=2) for part in (sums, absent)))
        sums = node("Sub", sums, node("Mul", missed, column / column[feature]))
    return node("Mul", sums, present)


def _default(graph: _Graph, architecture: Architecture, windows: str) -> str:
    """`likelihood_network.errors`, summed as early as it can be."""
    node, parts, steps = graph.node, graph.parts, architecture.window
    present = node("Abs", node("Sign", windows))
    busy, white = node("ReduceMax", present, [2]), _whiten(graph, windows, present)
    seen = node("Clip", node("Div", white, likelihood.REACH), -1.0, 1.0)
    inputs = node("Concat", seen, node("Sub", node("Add", busy, busy), 1.0), axis=2)
    summary = node("Gather", graph.lstm("encoder.0", inputs), [steps - 1])
    code = node("Tanh", node("MatMul", summary, parts["code.weight"].T))
    after = node("Gather", node("Pad", inputs, [0, 0, 0, 1, 0, 0]), np.arange(steps, 0, -1))
    fed = node("Concat", after, node("Expand", code, [steps, 1, 1]), axis=2)
    states = node("Gather", graph.lstm("decoder.0", fed), np.arange(steps)[::-1])

    odds = node("Add", node("MatMul", states, parts["busy.weight"][:, None]), parts["busy.bias"])
    timing = node("Mul", node("Softplus", node("Neg", odds)), likelihood.TIMING)
    silent = likelihood.BUSY + likelihood.PATTERN * np.logaddexp(0, parts["present"]).sum()
    each = likelihood.PRESENT - likelihood.PATTERN * parts["present"][:, None]
    pattern = node("Add", node("MatMul", present, each), silent)
    miss = node("Mul", node("Sub", white, node("MatMul", states, parts["head.weight"].T)), present)
    logs = node("Log", node("Add", node("Div", node("Mul", miss, miss), likelihood.FREEDOM), 1.0))
    weight = likelihood.MISFIT * (likelihood.FREEDOM + 1) / 2
    misfit = node("MatMul", logs, np.full((architecture.features, 1), weight))
    evidence = node("Mul", node("Sum", timing, pattern, misfit), busy)

    recency = likelihood.recency(steps)[:, None, None]
    level, share = (
        node("ReduceSum", node("Mul", values, recency), [0], keepdims=0) for values in (white, busy)
    )
    level = node("Div", level, node("Max", share, likelihood.LEAST_BUSY))
    excess, oddity = (
        node("MatMul", level, it.T) for it in likelihood.contrasts(parts["whitening"])
    )
    excess = node("ReduceSumSquare", node("Relu", excess), [1], keepdims=0)
    oddity = node("ReduceSumSquare", oddity, [1], keepdims=0)
    levels = node(
        "Add", node("Mul", excess, likelihood.EXCESS), node("Mul", oddity, likelihood.ODDITY)
    )
    scores = node("Add", node("ReduceMean", evidence, [0, 2], keepdims=0), levels)
    return node("Max", scores, _least(graph, windows)) if architecture.hardened else scores


def _least(graph: _Graph, windows: str) -> str:
    """`likelihood_network.least_errors`, summed."""
    node = graph.node
    real = node("Sub", node("Exp", node("Clip", node("Mul", windows, SPAN), 0.0, 80.0)), 1.0)
    mean = node("ThresholdedRelu", node("ReduceMean", real, [0]), alpha=likelihood.LEAST_VOLUME)
    white = _whiten(graph, _scale(graph, mean), node("Sign", mean))
    excess = node("MatMul", white, likelihood.contrasts(graph.parts["whitening"])[0].T)
    excess = node("ReduceSumSquare", node("Relu", excess), [0, 2], keepdims=0)
    bulk = node("Min", node("Mul", excess, likelihood.BULK), likelihood.MOST_BULK)
    return node("Add", node("Mul", excess, likelihood.EXCESS), bulk)
