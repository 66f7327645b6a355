"""The anonymising stage between a stream and all that the edge computes, stores or sends.

Decoding has already dropped every column but the subscriber, time, cell, label and features.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from cellward.errors import CellwardError
from cellward.privacy import masking
from cellward.privacy.anonymisation import Masking
from cellward.privacy.pseudonyms import Pseudonyms
from cellward.privacy.secret import own_secret
from cellward.telemetry import personal
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.rows import feature_columns
from cellward.telemetry.streams.feed import Batch
from cellward.telemetry.table import Telemetry

KEY = "anonymise.key"


class Mask:
    def __init__(self, settings: Masking, mapping: Mapping, state: Path) -> None:
        for name in filter(None, (mapping.cell, *mapping.features)):
            if name == mapping.entity or personal.is_personal(name) or personal.is_place(name):
                raise CellwardError(f"{name!r} tells who or where someone is: do not read it.")
        columns = dict(zip(mapping.features, feature_columns(mapping), strict=True))
        if settings.bins.keys() - columns.keys() or settings.prefixes.keys() - {mapping.cell}:
            raise CellwardError("live.anonymise takes bins for features and a prefix for the cell.")
        self._bins = {columns[name]: width for name, width in settings.bins.items()}
        self._prefix = settings.prefixes.get(mapping.cell or "")
        pseudonyms = Pseudonyms(own_secret(settings.key or state / KEY), settings.rotation)
        self._renamer = masking.Renamer(pseudonyms)
        self.mark = pseudonyms.of(f"{settings.rotation}", datetime(1970, 1, 1, tzinfo=UTC))
        """Differs with the key and the rotation. Rows under two marks must never be mixed."""

    def __call__(self, batch: Batch) -> Batch:
        rows = batch.rows
        changed = {"entity": self._renamer.renamed(rows["entity"], rows["time"])}
        for name, width in self._bins.items():
            changed[name] = masking.binned(rows[name], width).cast(rows[name].dtype)
        if self._prefix:
            changed["cell"] = masking.shortened(rows["cell"], self._prefix)
        return Batch(rows.with_columns(**changed), [letter.redacted() for letter in batch.dead])


def of_one_period(telemetry: Telemetry, rotation: timedelta | None, at: int) -> Telemetry:
    """The rows whose pseudonyms are those of the time `at`, in microseconds since 1970.

    Under two pseudonyms a subscriber would be two units, and move an update by two clips.
    """
    periods = masking.periods(pl.Series([at]).append(pl.Series(telemetry.time)), rotation)
    own = (periods[1:] == periods[0]).to_numpy()
    return telemetry if own.all() else telemetry.take(own)
