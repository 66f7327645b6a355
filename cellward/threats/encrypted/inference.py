"""One request, one answer: the operator encrypts, the provider answers, the operator decrypts."""

from typing import ClassVar

import numpy as np

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.threats.card import Card, Labels, outputs_for
from cellward.threats.classifier import Classifier, Layer
from cellward.threats.encrypted.arithmetic import computing
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from cellward.threats.encrypted.messages import (
    LARGEST_MESSAGE,
    Digest,
    Header,
    Oversized,
    Rows,
    require_count,
)
from cellward.threats.encrypted.scheme import Scheme, dump
from cellward.threats.predictions import Predictions

_HEADROOM = 256
"""Outputs travel this much smaller, so that they may reach two thousand million."""


class _Request(Header):
    KIND: ClassVar[str] = "request"
    key: Digest
    card: Digest
    rows: Rows


class _Answer(Header):
    KIND: ClassVar[str] = "answer"
    key: Digest
    labels: Labels
    rows: Rows


class Call(Header):
    """Over HTTP, public keys and a request travel together."""

    KIND: ClassVar[str] = "call"


def encrypt(key: SecretKey, card: Card, values: Doubles, *, clip: bool = False) -> bytes:
    """The request for (rows, features) `values`. Only here can their range be checked."""
    return request_for(key, card, card.inputs(values, clip=clip))


def request_for(key: SecretKey, card: Card, inputs: Doubles) -> bytes:
    """The request for what `Card.inputs` gave."""
    _require_depth(key.scheme, card)
    return _Request(key=key.name, card=card.digest, rows=len(inputs)).pack(key.encrypt(inputs))


def answer(classifier: Classifier, keys: PublicKeys, request: bytes) -> bytes:
    header, parts = _Request.unpack(request)
    card, scheme = classifier.card, keys.scheme
    keys.require(header.key)
    if header.card != card.digest:
        raise CellwardError("The request is for another classifier: encrypt with this one's card.")
    _require_depth(scheme, card)
    width, blocks = len(card.features), scheme.blocks(header.rows)
    require_count(parts, blocks * width)
    if blocks * (card.outputs + 1) * 16 * scheme.degree > 0.99 * LARGEST_MESSAGE:
        raise Oversized("The answer", LARGEST_MESSAGE)
    layers = *classifier.layers[:-1], _with_checksum(classifier.layers[-1])
    results: list[bytes] = []
    with computing(keys) as arithmetic:
        for start in range(0, len(parts), width):
            flow = [scheme.ciphertext(part, scheme.depth) for part in parts[start : start + width]]
            for level, layer in zip(range(card.depth - 1, -1, -2), layers, strict=True):
                sums = (arithmetic.mix(flow, *unit, level) for unit in zip(*layer, strict=True))
                flow = [arithmetic.product(unit, unit) if level else unit for unit in sums]
            results += map(dump, flow)
    return _Answer(key=keys.name, labels=card.labels, rows=header.rows).pack(results)


def decrypt(key: SecretKey, reply: bytes) -> Predictions:
    header, parts = _Answer.unpack(reply)
    key.require(header.key)
    outputs = outputs_for(header.labels)
    slots = key.scheme.blocks(header.rows) * key.scheme.slots
    results = _HEADROOM * key.decrypt(parts, slots, outputs + 1)
    logits, checksum = results[:, :-1], results[:, -1]
    misses = np.abs(logits @ _checksum(outputs) - checksum).reshape(-1, key.scheme.slots)
    if np.median(misses, axis=1).max() > 1:
        raise CellwardError(
            "A row drove the classifier's polynomials out of their range, which spoils its whole "
            "batch: send the unusual rows apart."
        )
    return Predictions.of(header.labels, logits[: header.rows])


def _with_checksum(last: Layer) -> Layer:
    """An output that overflows wraps round to a plausible number, but then misses the checksum."""
    mixing = np.vstack([np.eye(len(last.biases)), _checksum(len(last.biases))]) / _HEADROOM
    return Layer(mixing @ last.weights, mixing @ last.biases)


def _checksum(outputs: int) -> Doubles:
    """Irrational factors, so that no whole numbers of wraps cancel."""
    return np.asarray(0.1 / (np.pi + np.arange(outputs)))


def _require_depth(scheme: Scheme, card: Card) -> None:
    if scheme.depth < card.depth:
        raise CellwardError("The keys are for a shallower classifier: make keys from this card.")
