"""What a model expected to see. Windows are (windows, steps, features) and scaled."""

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import NORM_EPSILON
from cellward.detector.model import Model
from cellward.detector.scaling import scale, unscale


def cut(values: Floats, ends: Indices, window: int) -> Floats:
    """(windows, window, features): copies of the rows that end at `ends`."""
    return values[ends[:, None] + np.arange(1 - window, 1)]


def expected(model: Model, windows: Floats) -> Floats:
    """An autoencoder's reconstruction, or the value that the KPIs before each one imply.

    The default model expects nothing of a KPI that is zero, and gives NaN there.
    """
    if model.architecture.loss != "likelihood":
        return _reconstructed(model, windows)
    return np.where(windows != 0, _implied(model, windows), np.float32(np.nan))


def expected_rows(model: Model, values: Floats, ends: Indices) -> Floats:
    """(rows, features) in real units, like `values`. NaN in rows that no window of `ends` holds."""
    window = model.architecture.window
    rows = np.full(values.shape, np.nan, np.float32)
    if len(ends):
        borders = np.flatnonzero(np.diff(ends) > 1)
        few = np.unique(
            np.concatenate([ends[::window], ends[borders], ends[borders + 1], ends[-1:]])
        )
        found = expected(model, scale(cut(values, few, window)))
        rows[few[:, None] + np.arange(1 - window, 1)] = unscale(found)
    return rows


def neutral(model: Model, windows: Floats) -> Floats:
    """What stands in for a value that is taken away. The default model reads zero as absent."""
    if model.architecture.loss == "likelihood":
        return np.zeros_like(windows)
    return _reconstructed(model, windows)


def typical(model: Model, windows: Floats) -> Floats:
    """Like `neutral`, but the score changes smoothly on the way from it to `windows`."""
    if model.architecture.loss == "likelihood":
        return _implied(model, np.zeros_like(windows)) * (windows != 0)
    return _reconstructed(model, windows)


def _implied(model: Model, windows: Floats) -> Floats:
    whitening = model.architecture.views(model.weights)["whitening"]
    known, implied = windows.copy(), np.empty_like(windows)
    for feature, row in enumerate(whitening):
        earlier = known[..., :feature] @ row[1 : 1 + feature]
        implied[..., feature] = -(row[0] + earlier) / row[1 + feature]
        np.copyto(known[..., feature], implied[..., feature], where=windows[..., feature] == 0)
    return implied


def _reconstructed(model: Model, windows: Floats) -> Floats:
    architecture = model.architecture
    parts, values = architecture.views(model.weights), windows
    for name, _, width, summarises in architecture.layers:
        bias = parts[f"{name}.bias_ih"] + parts[f"{name}.bias_hh"]
        fed = values @ parts[f"{name}.weight_ih"].T + bias
        values = np.empty((*fed.shape[:2], width), np.float32)
        state = memory = np.zeros((len(fed), width), np.float32)
        for step in range(architecture.window):
            gates = fed[:, step] + state @ parts[f"{name}.weight_hh"].T
            admit, forget, _, emit = np.split((1 + np.tanh(gates / 2)) / 2, 4, axis=1)
            memory = forget * memory + admit * np.tanh(gates[:, 2 * width : 3 * width])
            values[:, step] = state = emit * np.tanh(memory)
        if summarises:
            values[:] = values[:, -1:]
        if architecture.layer_norm:
            values -= values.mean(-1, keepdims=True)
            values /= np.sqrt(values.var(-1, keepdims=True) + NORM_EPSILON)
            values = values * parts[f"{name}.norm_weight"] + parts[f"{name}.norm_bias"]
    return np.asarray(values @ parts["head.weight"].T + parts["head.bias"], np.float32)
