"""A classifier's outputs as labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from cellward.arrays import Doubles
from cellward.files import whole_file


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    confidence: Doubles
    """(rows,) the probability that the classifier gives to each label."""

    @classmethod
    def of(cls, labels: tuple[str, ...], logits: Doubles) -> Self:
        """The likeliest of `labels` for each row of the (rows, outputs) `logits`."""
        if logits.shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        distinct = list(dict.fromkeys(labels))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds = odds @ np.equal.outer(labels, distinct)
        # The last digits of a decryption are its noise, which tells of the secret key.
        confidence = (odds.max(axis=1) / odds.sum(axis=1)).round(3)
        return cls([distinct[best] for best in odds.argmax(axis=1).tolist()], confidence)

    def write(self, path: Path) -> None:
        """A CSV with one line for each row that was classified, in the same order."""
        with whole_file(path, private=True) as draft:
            pl.DataFrame({"label": self.labels, "confidence": self.confidence}).write_csv(draft)
