"""The shape of a model, and where each of its parts lies in the flat vector of weights."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cellward.arrays import Floats
from cellward.detector import likelihood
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
    """Only its last step goes on, and the decoder reads that at every step."""


class Architecture(Settings):
    """An LSTM autoencoder.

    With "l1" or "mse" it has a linear head, and a window's score is its mean loss. "likelihood"
    is the default model, which `likelihood` describes.
    """

    features: Width
    window: int = Field(ge=2, le=4096)
    encoder: tuple[Width, ...] = Field(min_length=1, max_length=8)
    decoder: tuple[Width, ...] = Field(min_length=1, max_length=8)
    dropout: float = Field(default=0.0, ge=0, le=0.9)
    layer_norm: bool = False
    loss: Literal["l1", "mse", "likelihood"] = "l1"
    hardened: bool = False
    """The score is never below what the window's volume alone deserves. Training is the same."""

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.loss == "likelihood":
            width, least = self.encoder[0], len(likelihood.MEMORIES) + 1
            if not self.encoder == self.decoder == (width,) or width < least:
                raise ValueError(f"the default model has one width on both sides, at least {least}")
            if self.dropout or self.layer_norm:
                raise ValueError("the default model has no dropout and no layer normalisation")
        elif self.hardened:
            raise ValueError("only the default model can be hardened")
        if self.size > MOST_WEIGHTS:
            raise ValueError(f"the model has {self.size:,} weights; the most is {MOST_WEIGHTS:,}")
        if self.window * sum((self.features, *self.encoder, *self.decoder)) > MOST_STATES:
            raise ValueError(f"window × (features + summed widths) must be at most {MOST_STATES:,}")
        return self

    @classmethod
    def default(cls, features: int, window: int = 24, width: int = 12) -> Self:
        """The small model that bears noise well."""
        widths = {"encoder": (width,), "decoder": (width,)}
        return cls.checked(
            features=features, window=window, **widths, loss="likelihood", hardened=True
        )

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
        widths = [*self.encoder, *self.decoder]
        inputs = [self.features, *widths[:-1]]
        if self.loss == "likelihood":
            inputs = [self.features + 1, self.features + 1 + likelihood.CODE]
        return tuple(
            Layer(name, inputs[index], widths[index], index == len(self.encoder) - 1)
            for index, name in enumerate(names)
        )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every part in stored order. An LSTM's parts and gate order are those of PyTorch."""
        shapes: dict[str, tuple[int, ...]] = {}
        for name, inputs, width, _ in self.layers:
            shapes[f"{name}.weight_ih"] = (4 * width, inputs)
            shapes[f"{name}.weight_hh"] = (4 * width, width)
            shapes[f"{name}.bias_ih"] = (4 * width,)
            if self.loss != "likelihood":  # A second bias adds noise and nothing else.
                shapes[f"{name}.bias_hh"] = (4 * width,)
            if self.layer_norm:
                shapes[f"{name}.norm_weight"] = shapes[f"{name}.norm_bias"] = (width,)
        features, width = self.features, self.decoder[-1]
        shapes["head.weight"] = (features, width)
        if self.loss != "likelihood":
            return shapes | {"head.bias": (features,)}
        return shapes | {
            "code.weight": (likelihood.CODE, width),
            "busy.weight": (width,),
            "busy.bias": (1,),
            "present": (features,),
            "whitening": (features, 1 + features),
        }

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
        """(size,) weights. Those of a plain autoencoder are distributed as in PyTorch."""
        generator, weights = np.random.default_rng(seed), np.zeros(self.size, np.float32)
        if self.loss == "likelihood":
            likelihood.initialise(self.views(weights), generator)
            return weights
        widths = {layer.name: layer.width for layer in self.layers} | {"head": self.decoder[-1]}
        for name, view in self.views(weights).items():
            owner, _, part = name.rpartition(".")
            if part.startswith("norm"):
                view[:] = part == "norm_weight"
            else:
                view[:] = generator.uniform(-1, 1, view.shape) / math.sqrt(widths[owner])
        return weights
