"""The shareable model: public settings as JSON and privately trained weights as safetensors."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from cellward.arrays import Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.engine.interface import open_engine
from cellward.detector.scaling import scale
from cellward.errors import CellwardError
from cellward.files import read_whole, whole_file
from cellward.settings import Settings

_HEADER = 1 << 16
"""Bytes, at most, of a file of weights beyond the weights."""


class _Card(Settings):
    format: Literal[1] = 1
    features: tuple[str, ...]
    architecture: Architecture


@dataclass(frozen=True)
class Model:
    features: tuple[str, ...]
    architecture: Architecture
    weights: Floats
    """(architecture.size,)"""

    @property
    def digest(self) -> str:
        """A short name that is the same wherever the model is held."""
        card = _Card(features=self.features, architecture=self.architecture).model_dump_json()
        return hashlib.sha256(card.encode() + self.weights.tobytes()).hexdigest()[:12]

    def score(self, values: Floats, ends: Indices, device: str = "cpu") -> Floats:
        """(windows,) scores of the windows that end at `ends` in (rows, features) real values."""
        return open_engine(self.architecture, device).score(self.weights, scale(values), ends)

    def save(self, folder: Path) -> None:
        with whole_file(folder / "model.safetensors") as draft:
            draft.write_bytes(safetensors.numpy.save(self.architecture.views(self.weights)))
        _Card(features=self.features, architecture=self.architecture).save(folder / "model.json")

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = _Card.load(folder / "model.json")
        path = folder / "model.safetensors"
        try:
            parts = safetensors.numpy.load(read_whole(path, 4 * card.architecture.size + _HEADER))
        except (SafetensorError, KeyError) as error:
            raise CellwardError(f"{path} is damaged: {error}.") from None
        shapes = card.architecture.shapes
        found = {name: part.dtype == np.float32 and part.shape for name, part in parts.items()}
        if found != shapes or len(card.features) != card.architecture.features:
            raise CellwardError(f"{path} does not hold the weights that model.json describes.")
        weights = np.concatenate([parts[name].ravel() for name in shapes], dtype=np.float32)
        if not np.isfinite(weights).all():
            raise CellwardError(f"{path} is damaged: it holds weights that are not finite.")
        return cls(card.features, card.architecture, weights)
