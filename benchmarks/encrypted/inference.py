"""A full batch through a trained network, encrypted and in the clear."""

import statistics
import time
from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles
from cellward.threats.classifier import Classifier
from cellward.threats.encrypted.inference import answer, decrypt, encrypt
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from cellward.threats.fitting import fit_table
from cellward.threats.table import Table

_TRAINING_ROWS = 20_000


class Measured(NamedTuple):
    batch: int
    seconds: float
    """The median of the repeats."""
    agreement: float
    accuracy: float
    keys_s: float
    public_keys_mb: float
    request_mb: float


def measure(features: int, hidden: list[int], repeats: int, batch: int | None = None) -> Measured:
    chance = np.random.default_rng(features)
    logs = chance.normal(size=(_TRAINING_ROWS + 8192 * repeats, features))
    # Heavy tails as in flow records, and a curved, noisy border that many rows lie close to.
    odds = logs @ chance.normal(size=features) + logs[:, 0] * logs[:, 1]
    label = (odds > chance.logistic(size=len(logs))).astype(np.int64)
    values = np.exp(6 + 2 * logs)
    names = tuple(f"feature {number}" for number in range(features))
    table = Table(names, values[:_TRAINING_ROWS], ("0", "1"), label[:_TRAINING_ROWS])
    classifier = fit_table(table, hidden, steps=1000)

    began = time.perf_counter()
    key, public = SecretKey.generate(classifier.card.depth)
    keys_seconds = time.perf_counter() - began
    batch = batch or key.scheme.slots
    unseen = values[_TRAINING_ROWS:][: batch * repeats]
    trips = [_round_trip(classifier, key, public, part) for part in np.split(unseen, repeats)]
    labels = np.concatenate([labels for labels, _, _ in trips])
    return Measured(
        batch=batch,
        seconds=statistics.median(seconds for _, seconds, _ in trips),
        agreement=float(np.mean(labels == classifier.classify(unseen).labels)),
        accuracy=float(np.mean(labels.astype(int) == label[_TRAINING_ROWS:][: len(unseen)])),
        keys_s=keys_seconds,
        public_keys_mb=len(public) / 1e6,
        request_mb=trips[0][2] / 1e6,
    )


def single_record_seconds() -> float:
    return measure(7, [7], repeats=5, batch=1).seconds


def _round_trip(
    classifier: Classifier, key: SecretKey, public: bytes, values: Doubles
) -> tuple[list[str], float, int]:
    """The labels, the seconds, and the bytes of the request."""
    began = time.perf_counter()
    request = encrypt(key, classifier.card, values)
    labels = decrypt(key, answer(classifier, PublicKeys.unpack(public), request)).labels
    return labels, time.perf_counter() - began, len(request)
