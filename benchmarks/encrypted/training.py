"""Logistic regression on encrypted rows, against scikit-learn's in the clear."""

import time

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cellward.datasets.generator import ATTACKS, Scenario, network_chunks
from cellward.telemetry.profiles import NCSRD_FEATURES
from cellward.threats.encrypted import learning
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from cellward.threats.table import Table

ROWS, EPOCHS = 20_000, 10
FEATURES = NCSRD_FEATURES[:7]


def measure() -> dict[str, float]:
    seen, unseen = _rows(seed=11), _rows(seed=12)
    plain = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    plain.fit(np.log1p(seen.values), seen.label)

    began = time.perf_counter()
    key, public = SecretKey.generate(learning.DEPTH, rotations=True)
    notes, rows, weights = learning.start(key, seen)
    trainer = learning.Trainer(PublicKeys.unpack(public), rows)
    ready = time.perf_counter()
    for _ in range(EPOCHS):
        weights, classifier, _ = learning.refresh(key, notes, trainer.step(weights))
    seconds = time.perf_counter() - ready

    labels = np.array(classifier.classify(unseen.values, clip=True).labels, int)
    accuracy = float(np.mean(labels == unseen.label))
    in_the_clear = plain.score(np.log1p(unseen.values), unseen.label)
    return {
        "training_rows": ROWS,
        "training_epochs": EPOCHS,
        "training_setup_s": ready - began,
        "training_epoch_s": seconds / EPOCHS,
        "training_accuracy": accuracy,
        "training_plaintext_accuracy": in_the_clear,
        "training_majority_accuracy": float(np.bincount(unseen.label).max() / ROWS),
        "training_gap_points": 100 * (in_the_clear - accuracy),
    }


def _rows(seed: int) -> Table:
    """Single rows of a synthetic network, and whether each is part of an attack."""
    scenario = Scenario(subscribers=400, minutes=10, seed=seed, attacks=ATTACKS, attacker_share=0.7)
    rows = pl.concat(network_chunks(scenario)).drop_nulls(FEATURES).sample(ROWS, seed=seed)
    values = rows.select(FEATURES).to_numpy().astype(np.float64)
    return Table(FEATURES, values, ("0", "1"), rows["attack"].to_numpy().astype(np.int64))
