"""Any table of numbers, with or without a column of labels. Rows keep their order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cellward.arrays import Doubles, Indices
from cellward.errors import CellwardError
from cellward.telemetry import names
from cellward.telemetry.formats import file_source, read_errors
from cellward.telemetry.parsing import Parser
from cellward.telemetry.settling import holds_numbers, sample_of
from cellward.telemetry.source import POSITION, Source
from cellward.threats.card import MOST_LABELS


@dataclass(frozen=True)
class Table:
    features: tuple[str, ...]
    values: Doubles
    """(rows, features) in real units; NaN where a value is missing, and possibly infinite."""
    labels: tuple[str, ...]
    label: Indices
    """(rows,) position in `labels`; empty without a column of labels."""

    def notes(self) -> list[str]:
        counts = {
            "missing values count as 0": np.isnan(self.values).sum(),
            "infinite values count as the end of their column's range": np.isinf(self.values).sum(),
        }
        return [f"{count:,} {what}" for what, count in counts.items() if count]


def read_table(
    path: Path, features: Sequence[str] | None = None, label: str | None = None
) -> Table:
    """Without `features`, take the numeric columns that are no identifier, time or label."""
    with read_errors(path):
        source = file_source(path)
        # CICFlowMeter writes one of its columns twice.
        header = list(dict.fromkeys(source.names))
        marks = [] if label is None else [_column(label, header, path)]
        if features is None:
            features = [name for name in _numeric(source) if name not in marks]
        columns = [_column(name, header, path) for name in features]
        if not columns or len({*columns, *marks}) < len(columns) + len(marks):
            raise CellwardError(
                f"{path}: name numeric --features, each of them once and without the label."
            )
        parser, blocks, texts = Parser(source, Counter()), [], []
        for batch in source.batches([*columns, *marks]):
            if marks:  # A spreadsheet's empty row is no example.
                batch = batch.filter(pl.any_horizontal(pl.exclude(POSITION).is_not_null()))
            blocks.append(np.column_stack([parser.readings(batch, name) for name in columns]))
            texts += [_labels(source, batch, name) for name in marks]
        parser.finish()
    if not sum(map(len, blocks)):
        raise CellwardError(f"{path} has no rows: export it again.")
    labels, position = _numbered(pl.concat(texts)) if texts else ((), np.empty(0, np.int64))
    return Table(tuple(columns), np.concatenate(blocks), labels, position)


def _column(name: str, header: Sequence[str], path: Path) -> str:
    if (found := names.find(name, header)) is None:
        raise CellwardError(f"{path} has no column {name!r}: add it, or name another.")
    return found


def _numeric(source: Source) -> list[str]:
    sample = sample_of(source)
    return [
        name
        for name in dict.fromkeys(source.names)
        if name in sample
        and not (
            names.is_identifier(name) or names.first_found((*names.TIME, *names.LABEL), [name])
        )
        and (
            holds_numbers(sample[name])
            or sample[name].str.to_lowercase().is_in(("true", "false")).all()
        )
    ]


def _labels(source: Source, batch: pl.DataFrame, name: str) -> pl.Series:
    text = batch[name].cast(pl.String).str.strip_chars().fill_null("")
    if (empty := text == "").any():
        position = batch[POSITION][empty.arg_true()[0]]
        raise source.refusal(position, name, "", "is no label: add one, or remove the row")
    return text


def _numbered(text: pl.Series) -> tuple[tuple[str, ...], Indices]:
    labels = tuple(text.unique().sort())
    if not 2 <= len(labels) <= MOST_LABELS:
        raise CellwardError(
            f"Column {text.name!r} holds {len(labels):,} different label(s): "
            f"name one with 2 to {MOST_LABELS}."
        )
    plain = pl.Series(labels).str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    if len(alike := pl.Series(labels).filter(plain.is_duplicated())):
        raise CellwardError(
            f"Column {text.name!r} spells one label in several ways, as {alike[0]!r}: choose one."
        )
    return labels, text.cast(pl.Enum(labels)).to_physical().to_numpy().astype(np.int64)
