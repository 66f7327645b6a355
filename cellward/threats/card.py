"""What a classifier tells its clients: its inputs, their ranges, and its labels."""

import hashlib
import re
from itertools import chain
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from cellward.arrays import Doubles, Flags, signed_exp, signed_log
from cellward.errors import CellwardError
from cellward.settings import Settings

MOST_FEATURES = 512
MOST_LABELS = 128
MOST_HIDDEN_LAYERS = 4
"""More would not fit the modulus that 128-bit security allows."""
_ROWS_AT_ONCE = 2048


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a name may hold no control characters")
    return text


def _no_formula(label: str) -> str:
    if re.match(r"\s*[=@+-]", label) and not re.fullmatch(r"[+-][\d.]+", label):
        raise ValueError("a label may not start like a spreadsheet's formula: rename it")
    return label


_Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
Label = Annotated[_Name, AfterValidator(_no_formula)]
Labels = Annotated[tuple[Label, ...], Field(min_length=2, max_length=MOST_LABELS)]


class Card(Settings):
    format: Literal[1] = 1
    features: tuple[_Name, ...] = Field(min_length=1, max_length=MOST_FEATURES)
    low: tuple[float, ...]
    high: tuple[float, ...]
    """The signed logarithms of each feature between which the polynomials may be used."""
    labels: Labels
    """One for each output. Outputs that share a label add their probabilities."""
    hidden_layers: int = Field(ge=0, le=MOST_HIDDEN_LAYERS)

    @model_validator(mode="after")
    def _has_ranges(self) -> Self:
        if not len(self.features) == len(self.low) == len(self.high):
            raise ValueError("each feature needs one range")
        if (
            not np.less(self.low, self.high).all()
            or max(map(abs, chain(self.low, self.high))) > 1e4
        ):
            raise ValueError("a range is empty or too wide")
        return self

    @classmethod
    def covering(
        cls, features: tuple[str, ...], values: Doubles, labels: tuple[str, ...], hidden_layers: int
    ) -> Self:
        """Ranges with room around the finite (rows, features) `values`.

        They lie on a coarse grid, so that a card does not publish the value of any one row.
        """
        finite = np.where(np.isfinite(values), values, 0)
        least, most = signed_log(finite.min(axis=0)), signed_log(finite.max(axis=0))
        step = 2 ** np.floor(np.log2(np.where(most > least, most - least, 4) / 2))
        return cls.checked(
            features=features,
            low=((np.floor(least / step) - 1) * step).tolist(),
            high=((np.ceil(most / step) + 1) * step).tolist(),
            labels=labels,
            hidden_layers=hidden_layers,
        )

    @property
    def outputs(self) -> int:
        return outputs_for(self.labels)

    @property
    def depth(self) -> int:
        """Multiplications in a row: one for each layer and one for each activation."""
        return 2 * self.hidden_layers + 1

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def outside(self, values: Doubles) -> Flags:
        """Which of the (rows, features) `values`, in real units, are finite and out of range."""
        logs = signed_log(values)
        return np.isfinite(values) & ((logs < self.low) | (logs > self.high))

    def inputs(self, values: Doubles, *, clip: bool = False) -> Doubles:
        """(rows, features) in real units to the range from -1 to 1.

        A missing value counts as 0 and an infinite one as the end of the range. Any other value
        outside the range is refused, unless `clip` moves it to the end too.
        """
        values = np.asarray(values, dtype=np.float64)
        if values.ndim != 2 or values.shape[1] != len(self.features) or not len(values):
            raise CellwardError(f"The classifier takes rows of {len(self.features)} values.")
        low, high, inputs = np.array(self.low), np.array(self.high), np.empty_like(values)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            block = values[start : start + _ROWS_AT_ONCE]
            if not clip and (outside := self.outside(block)).any():
                row, column = np.argwhere(outside)[0]
                least, most = signed_exp(np.array([low[column], high[column]]))
                raise CellwardError(
                    f"Row {start + row + 1}: {self.features[column]} lies outside {least:.4g} to "
                    f"{most:.4g}, the range of the classifier's polynomials: "
                    "mend it, or give --clip."
                )
            logs = signed_log(np.where(np.isnan(block), 0, block)).clip(low, high)
            inputs[start : start + _ROWS_AT_ONCE] = 2 * (logs - low) / (high - low) - 1
        return inputs


def outputs_for(labels: tuple[str, ...]) -> int:
    """Two labels share one output: the log-odds of the second."""
    return 1 if len(labels) == 2 else len(labels)
