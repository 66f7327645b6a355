import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from cellward.arrays import signed_log
from cellward.errors import CellwardError
from cellward.threats.encrypted import learning
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from cellward.threats.table import Table


def test_encrypted_training_is_as_accurate_as_plain_training():
    chance = np.random.default_rng(0)
    logs = chance.normal(size=(12_000, 2))
    # Sorted, so that a block of rows that was left out would show.
    label = (logs @ [3, -2] + 1 > chance.logistic(size=len(logs))).astype(np.int64)
    values, label = np.exp(5 + logs)[label.argsort()], np.sort(label)
    key, public = SecretKey.generate(learning.DEPTH, rotations=True)
    notes, rows, weights = learning.start(key, Table(("a", "b"), values, ("0", "1"), label))
    trainer = learning.Trainer(PublicKeys.unpack(public), rows)
    for _ in range(3):
        stepped = trainer.step(weights)
        weights, classifier, steps = learning.refresh(key, notes, stepped)
    plain = LogisticRegression().fit(signed_log(values), label).score(signed_log(values), label)
    assert steps == 3
    assert np.mean(np.array(classifier.classify(values).labels, int) == label) > plain - 0.005

    with pytest.raises(CellwardError, match="given the stepped weights"):
        trainer.step(stepped)
    with pytest.raises(CellwardError, match="another training"):
        learning.refresh(key, notes.changed(rows="0" * 64), stepped)


def test_training_needs_its_own_keys(table):
    with pytest.raises(CellwardError, match="--training"):
        learning.start(SecretKey.generate(1)[0], table)
