"""The shape of a model, and where each of its parts lies in the flat vector of weights."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cellward.arrays import Floats
from cellward.settings import Settings

Width = Annotated[int, Field(ge=1, le=1024)]
Vector = TypeVar("Vector", bound=NDArray[Any])

NORM_EPSILON = 1e-5
# Within these limits, training takes about a gigabyte a thread at most.
MOST_WEIGHTS = 4_000_000
MOST_STATES = 500_000


class Layer(NamedTuple):
    """One LSTM. Its output passes through layer normalisation, if any, and then dropout."""

    name: str
    inputs: int
    width: int
    summarises: bool
    """Only its last step goes on, and the next layer reads that at every step."""


class Architecture(Settings):
    """An LSTM autoencoder with a linear head. A window's score is its mean loss."""

    features: Width
    window: int = Field(ge=2, le=4096)
    encoder: tuple[Width, ...] = Field(min_length=1, max_length=8)
    decoder: tuple[Width, ...] = Field(min_length=1, max_length=8)
    dropout: float = Field(default=0.0, ge=0, le=0.9)
    layer_norm: bool = False
    loss: Literal["l1", "mse"] = "l1"

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.size > MOST_WEIGHTS:
            raise ValueError(f"the model has {self.size:,} weights; the most is {MOST_WEIGHTS:,}")
        if self.window * sum(layer.width for layer in self.layers) > MOST_STATES:
            raise ValueError(f"the window times the summed widths must be at most {MOST_STATES:,}")
        return self

    @classmethod
    def privateer(cls, features: int, window: int = 120) -> Self:
        """The model of the PRIVATEER project."""
        return cls.checked(
            features=features, window=window, encoder=(50, 100), decoder=(100, 50), dropout=0.2
        )

    @property
    def layers(self) -> tuple[Layer, ...]:
        names = [f"encoder.{index}" for index in range(len(self.encoder))]
        names += [f"decoder.{index}" for index in range(len(self.decoder))]
        widths = (self.features, *self.encoder, *self.decoder)
        return tuple(
            Layer(name, widths[index], widths[index + 1], index == len(self.encoder) - 1)
            for index, name in enumerate(names)
        )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every part in stored order. An LSTM's parts and gate order are those of PyTorch."""
        shapes: dict[str, tuple[int, ...]] = {}
        for name, inputs, width, _ in self.layers:
            shapes[f"{name}.weight_ih"] = (4 * width, inputs)
            shapes[f"{name}.weight_hh"] = (4 * width, width)
            shapes[f"{name}.bias_ih"] = shapes[f"{name}.bias_hh"] = (4 * width,)
            if self.layer_norm:
                shapes[f"{name}.norm_weight"] = shapes[f"{name}.norm_bias"] = (width,)
        shapes["head.weight"] = (self.features, self.layers[-1].width)
        shapes["head.bias"] = (self.features,)
        return shapes

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def views(self, flat: Vector) -> dict[str, Vector]:
        """The parts of a (size,) vector by name. They share its memory."""
        if flat.shape != (self.size,):
            raise ValueError(f"the model has {self.size} weights, not {flat.shape}")
        views: dict[str, Any] = {}
        start = 0
        for name, shape in self.shapes.items():
            views[name] = flat[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return views

    def initial_weights(self, seed: int) -> Floats:
        """(size,) weights, drawn from the distributions that PyTorch uses."""
        generator = np.random.default_rng(seed)
        widths = {layer.name: layer.width for layer in self.layers}
        widths["head"] = self.layers[-1].width
        weights = np.zeros(self.size, np.float32)
        for name, view in self.views(weights).items():
            owner, _, part = name.rpartition(".")
            if part.startswith("norm"):
                view[:] = part == "norm_weight"
            else:
                view[:] = generator.uniform(-1, 1, view.shape) / math.sqrt(widths[owner])
        return weights
