"""What a model expected to see. Windows are (windows, steps, features) and scaled."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Flags, Floats, Indices
from cellward.detector.architecture import NORM_EPSILON
from cellward.detector.model import Model
from cellward.detector.scaling import scale, unscale

_SURE = 1.5
"""Log odds, of about 9 to 2, that a KPI is zero in a busy sample, or that it is not."""


def cut(values: Floats, ends: Indices, window: int) -> Floats:
    """(windows, window, features): copies of the rows that end at `ends`."""
    return np.take(values, ends[:, None] + np.arange(1 - window, 1), axis=0)


def expected(model: Model, windows: Floats) -> Floats:
    """An autoencoder's reconstruction, or the value that the other KPIs of a sample imply."""
    if model.architecture.loss != "likelihood":
        return _reconstructed(model, windows)
    gaussian, present = _Gaussian.of(model), windows != 0
    pull, precision = gaussian.given(windows, present)
    values = np.where(present, windows - pull / precision, gaussian.implied(pull))
    return np.asarray(values * _due(model, windows), np.float32)


def in_real_units(foreseen: Floats, values: Floats) -> Floats:
    """Scaled expectations for (..., features) real `values`. A count is never expected below 0."""
    signed = (values < 0).any(axis=-2, keepdims=True)
    return np.where(signed | (foreseen > 0), unscale(foreseen), np.float32(0))


def expected_rows(model: Model, values: Floats, ends: Indices) -> Floats:
    """(rows, features) in real units, like `values`. NaN in rows that no window of `ends` holds."""
    window = model.architecture.window
    rows = np.full(values.shape, np.nan, np.float32)
    if len(ends):
        borders = np.flatnonzero(np.diff(ends) > 1)
        few = np.unique(
            np.concatenate([ends[::window], ends[borders], ends[borders + 1], ends[-1:]])
        )
        for some in np.array_split(few, len(few) // 64 + 1):
            windows = cut(values, some, window)
            found = in_real_units(expected(model, scale(windows)), windows)
            rows[some[:, None] + np.arange(1 - window, 1)] = found
    return rows


def keeping(model: Model, window: Floats, kept: Flags) -> Floats:
    """One (steps, features) window for each row of the (rows, features) `kept`.

    A KPI that is not kept becomes what the model expects, given the kept ones. Anything else in
    its place would break the ties between KPIs, and be an anomaly of its own.
    """
    if model.architecture.loss != "likelihood":
        return np.where(kept[:, None], window, _reconstructed(model, window[None]))
    return np.where(kept[:, None], window, _implied(model, window, kept) * _due(model, window))


def ordinary(model: Model, window: Floats) -> Floats:
    """A (steps, features) window at the same level of traffic, with a smooth way to `window`."""
    if model.architecture.loss != "likelihood":
        return np.asarray(_reconstructed(model, window[None])[0])
    # Each KPI alone implies a whole window. One odd KPI does not move the median of those.
    each = _implied(model, window, np.eye(window.shape[1], dtype=bool))
    return np.asarray(np.median(each, axis=0) * (window != 0))


def typical(model: Model, windows: Floats) -> Floats:
    """For the default model: as active as `windows`, but with the usual value of every KPI."""
    return np.asarray(_Gaussian.of(model).mean * _due(model, windows), np.float32)


def mostly_present(model: Model) -> Flags:
    """(features,) that the default model finds more often with a value than zero, when busy."""
    return np.asarray(model.architecture.views(model.weights)["present"] > 0)


def _due(model: Model, windows: Floats) -> Flags:
    """Where the default model expects a value and not zero. Unless it is sure, it takes either."""
    odds, present = model.architecture.views(model.weights)["present"], windows != 0
    busy = present.any(axis=-1, keepdims=True)
    return np.asarray(np.where(np.abs(odds) > _SURE, busy & (odds > 0), present))


def _implied(model: Model, window: Floats, kept: Flags) -> Floats:
    gaussian, known = _Gaussian.of(model), kept[:, None] & (window != 0)
    pull, _ = gaussian.given(np.broadcast_to(window, known.shape), known)
    return gaussian.implied(pull).astype(np.float32)


class _Gaussian(NamedTuple):
    """The distribution of a sample that the default model's whitening stands for."""

    mean: Doubles
    covariance: Doubles

    @classmethod
    def of(cls, model: Model) -> "_Gaussian":
        whitening = model.architecture.views(model.weights)["whitening"]
        return cls._of(whitening.astype(np.float64).tobytes(), len(whitening))

    @classmethod
    @lru_cache(maxsize=4)
    def _of(cls, weights: bytes, features: int) -> "_Gaussian":
        whitening = np.frombuffer(weights).reshape(features, -1)
        root = np.linalg.pinv(np.tril(whitening[:, 1:]))
        covariance = root @ root.T
        # Whatever the weights, no part of it may be singular: the failure would depend on data.
        ridge = 1e-9 * np.trace(covariance) + 1e-12
        return cls(-root @ whitening[:, 0], covariance + ridge * np.eye(len(root)))

    def implied(self, pull: Doubles) -> Doubles:
        """The mean of every KPI, given those that are known."""
        return np.asarray(self.mean + np.einsum("...i,ij->...j", pull, self.covariance))

    def given(self, samples: Floats, known: Flags) -> tuple[Doubles, Doubles]:
        """Over each sample's known KPIs: its precision times its deviation, and the diagonal."""
        features = len(self.mean)
        flat = known.reshape(-1, features)
        keys = np.packbits(flat, axis=1)
        _, first, pattern = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        both = flat[first, :, None] & flat[first, None, :]
        precision = np.linalg.inv(np.where(both, self.covariance, np.eye(features)))[pattern]
        pull = np.einsum(
            "nij,nj->ni", precision, ((samples - self.mean) * known).reshape(flat.shape)
        )
        return pull.reshape(known.shape), precision.diagonal(0, 1, 2).reshape(known.shape)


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
