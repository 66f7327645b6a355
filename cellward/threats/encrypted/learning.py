"""Logistic regression on encrypted rows, with weights that the provider never sees.

The key holder encrypts its rows once. The provider takes a step of gradient descent over all of
them, which uses up the weights' levels, and the key holder refreshes the weights for the next.
"""

import hashlib
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.polynomial import chebyshev
from pydantic import Field

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.threats.card import MOST_FEATURES, Card
from cellward.threats.classifier import Classifier, Layer
from cellward.threats.encrypted.arithmetic import computing
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from cellward.threats.encrypted.messages import Digest, Header, Rows, require_count
from cellward.threats.encrypted.scheme import Ciphertext, Scheme, dump
from cellward.threats.table import Table

DEPTH = 7
"""One level for the margin, five for the sigmoid, and one for the gradient."""
_DEGREE = 31
_LARGEST_MARGIN = 28.0
"""The sigmoid's polynomial holds up to here. Weights travel in this unit."""
_LONGEST_ROW = 4.0
_LEARNING_RATE, _MOMENTUM = 4.0, 0.6


class _Rows(Header):
    KIND: ClassVar[str] = "training rows"
    key: Digest
    rows: Rows
    columns: int = Field(ge=2, le=MOST_FEATURES + 1)


class _Weights(Header):
    """Its parts are the weights and then their velocities, each in all slots of a ciphertext."""

    KIND: ClassVar[str] = "fresh weights"
    key: Digest
    rows: Digest
    steps: int = Field(ge=0)


class _Stepped(_Weights):
    KIND: ClassVar[str] = "stepped weights"


class Notes(Header):
    """What the key holder keeps to turn weights into a classifier. It tells of the rows."""

    KIND: ClassVar[str] = "notes of a training"
    rows: Digest
    card: Card
    mean: tuple[float, ...]
    whitening: tuple[tuple[float, ...], ...]


def start(key: SecretKey, table: Table) -> tuple[Notes, bytes, bytes]:
    """The notes to keep; and the encrypted rows and first weights, for the provider."""
    _require_training_keys(key.scheme, key.rotations)
    if len(table.labels) != 2:
        raise CellwardError(f"Encrypted training takes two labels, not {len(table.labels)}.")
    card = Card.covering(table.features, table.values, table.labels, hidden_layers=0)
    inputs = card.inputs(table.values)
    mean = inputs.mean(axis=0)
    # After whitening, one learning rate suits every table and ten steps are enough.
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T)))
    whitening = axes * (variances > 1e-8) / np.sqrt(variances.clip(min=1e-8))
    rows = np.column_stack([(inputs - mean) @ whitening, np.ones(len(inputs))])
    # Shortening a row keeps it on its side of any boundary, and bounds its margin.
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True) / _LONGEST_ROW, 1)
    rows *= 2 * table.label[:, None] - 1
    sealed = _Rows(key=key.name, rows=len(rows), columns=rows.shape[1]).pack(key.encrypt(rows))
    name = hashlib.sha256(sealed).hexdigest()
    notes = Notes(rows=name, card=card, mean=mean.tolist(), whitening=whitening.tolist())
    return notes, sealed, _fresh(key, name, 0, np.zeros(2 * rows.shape[1]))


class Trainer:
    """The provider's side. It holds public keys and ciphertexts."""

    def __init__(self, keys: PublicKeys, rows: bytes) -> None:
        self._keys, self._name = keys, hashlib.sha256(rows).hexdigest()
        self._header, parts = _Rows.unpack(rows)
        keys.require(self._header.key)
        _require_training_keys(keys.scheme, keys.rotations is not None)
        columns = self._header.columns
        require_count(parts, keys.scheme.blocks(self._header.rows) * columns)
        loaded = self._load(parts)
        self._blocks = [loaded[at : at + columns] for at in range(0, len(loaded), columns)]

    def step(self, fresh: bytes) -> bytes:
        """One epoch: the weights after a step along the gradient of all rows."""
        header, parts = _Weights.unpack(fresh)
        self._keys.require(header.key)
        _require_same_rows(header.rows, self._name)
        columns = self._header.columns
        require_count(parts, 2 * columns)
        weights, velocities = self._load(parts[:columns]), self._load(parts[columns:])
        rate = _LEARNING_RATE / _LARGEST_MARGIN / self._header.rows
        with computing(self._keys) as arithmetic:
            errors = []
            for block in self._blocks:
                margin = arithmetic.sum(map(arithmetic.product, block, weights))
                margin = arithmetic.settle(margin, DEPTH - 1)
                errors.append(arithmetic.odd_polynomial(margin, _sigmoid()))
            for column in range(columns):
                pulls = (arithmetic.mix([block[column]], [rate], 0, 1) for block in self._blocks)
                pull = arithmetic.sum(map(arithmetic.product, pulls, errors))
                pull = arithmetic.settle(pull, 0, across_slots=True)
                kept = arithmetic.mix([velocities[column]], [_MOMENTUM], 0, 0)
                velocities[column] = velocity = arithmetic.sum([kept, pull])
                weights[column] = arithmetic.sum([arithmetic.lower(weights[column], 0), velocity])
        stepped = _Stepped(key=header.key, rows=header.rows, steps=header.steps + 1)
        return stepped.pack([dump(part) for part in (*weights, *velocities)])

    def _load(self, parts: list[bytes]) -> list[Ciphertext]:
        return [self._keys.scheme.ciphertext(part, DEPTH) for part in parts]


def refresh(key: SecretKey, notes: Notes, stepped: bytes) -> tuple[bytes, Classifier, int]:
    """Fresh weights for the next step, the classifier so far, and the steps that it has had."""
    header, parts = _Stepped.unpack(stepped)
    key.require(header.key)
    _require_same_rows(header.rows, notes.rows)
    columns = len(notes.mean) + 1
    # Rounding drops the decryption's noise, which would tell of the key if the model is shared.
    state = key.decrypt(parts, key.scheme.slots, 2 * columns).mean(axis=0).round(4)
    # No margin can now leave the polynomial's range, whatever the rows are.
    state[:columns] /= max(1.0, float(np.linalg.norm(state[:columns])) * _LONGEST_ROW)
    weights = _LARGEST_MARGIN * state[:columns]
    slopes = np.array(notes.whitening) @ weights[:-1]
    layer = Layer(slopes[None], weights[-1:] - slopes @ np.array(notes.mean))
    fresh = _fresh(key, header.rows, header.steps, state)
    return fresh, Classifier(notes.card, (layer,)), header.steps


def _fresh(key: SecretKey, rows: str, steps: int, state: Doubles) -> bytes:
    parts = key.encrypt(np.tile(state, (key.scheme.slots, 1)))
    return _Weights(key=key.name, rows=rows, steps=steps).pack(parts)


@cache
def _sigmoid() -> Doubles:
    """The Chebyshev series of σ(−margin), closest where most margins lie."""
    x = np.linspace(-1, 1, 2001)
    margin = _LARGEST_MARGIN * x
    care = 1 / (1 + (margin / 8) ** 4) + 0.02
    return np.asarray(chebyshev.chebfit(x, 1 / (1 + np.exp(margin)), _DEGREE, w=care))


def _require_training_keys(scheme: Scheme, rotations: bool) -> None:
    if scheme.depth != DEPTH or not rotations:
        raise CellwardError("These keys are not for training: make keys with --training.")


def _require_same_rows(one: str, other: str) -> None:
    if one != other:
        raise CellwardError("The weights belong to another training: use those made for its rows.")
