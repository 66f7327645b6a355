"""Telemetry divided into the rows that train a detector and the windows that set its threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from cellward.aggregator.job import Job
from cellward.arrays import Flags, Floats, Indices
from cellward.detector.levelling import fit_by_cell
from cellward.detector.model import Model
from cellward.detector.presets import Preset
from cellward.detector.threshold import Aim, Threshold, fit_threshold, lasting, threshold_at
from cellward.edge.holdout import benign, held_out
from cellward.errors import CellwardError
from cellward.privacy.plan import FEWEST_SUBSCRIBERS, Budget, Plan
from cellward.studies.dealing import Deal
from cellward.studies.federation import federate, open_sites
from cellward.telemetry.identifiers import require_permanent_identifier
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

Scorer = Callable[[Floats, Indices], Floats]
"""From (rows, features) real values and (windows,) ends to (windows,) scores."""


@dataclass(frozen=True)
class Study:
    telemetry: Telemetry
    window: int
    usable: Flags
    """(rows,) of `telemetry`: benign, and not held out."""
    subscribers: int
    """Those with a window to train on."""
    reference: Telemetry
    """The calibration data, or else `telemetry` itself."""
    quiet: Indices
    """Ends of the benign windows of `reference` that set the threshold."""
    loud: Indices
    """Ends of its attack windows, if it is calibration data."""

    @classmethod
    def divide(
        cls, telemetry: Telemetry, window: int, calibration: Telemetry | None = None
    ) -> Self:
        usable = benign(telemetry)
        if calibration is None:
            reference, kept = telemetry, usable & held_out(telemetry, window)
            usable &= ~kept
            loud = np.empty(0, np.int64)
        else:
            reference, kept = calibration, benign(calibration)
            loud = window_ends(calibration, window)
            loud = loud[~kept[loud]]
        owners = telemetry.subscriber[window_ends(telemetry, window, usable=usable)]
        if not len(owners):
            raise CellwardError(
                f"No subscriber has {window} benign rows in a row to train on: "
                "give more data, or a smaller --window."
            )
        subscribers = int(np.count_nonzero(np.bincount(owners)))
        quiet = window_ends(reference, window, usable=kept)
        return cls(telemetry, window, usable, subscribers, reference, quiet, loud)

    def unit_for(self, budget: Budget, *, private: bool) -> Budget:
        """`budget`, if the data has the subscribers for it. Privacy is never weakened to fit."""
        if private and budget.unit == "subscriber":
            require_permanent_identifier(self.telemetry.mapping)
        if budget.unit == "window" or self.subscribers >= FEWEST_SUBSCRIBERS:
            return budget
        if private:
            raise CellwardError(
                f"Privacy per subscriber needs at least {FEWEST_SUBSCRIBERS} subscribers to train "
                f"on, and the data has {self.subscribers}: for a testbed, choose "
                "--privacy-unit window."
            )
        return budget.changed(unit="window")  # A handful of gradients would learn little.

    def job(self, preset: Preset, budget: Budget, deal: Deal, *, private: bool = True) -> Job:
        features = self.telemetry.mapping.features
        return Job(
            features=features,
            architecture=preset.architecture.changed(features=len(features), window=self.window),
            recipe=preset.recipe,
            budget=budget,
            private=private,
            edges=len(deal.names),
            overlap=deal.overlap,
        )

    def trial(
        self, preset: Preset, budget: Budget, deal: Deal, *, private: bool = True, seed: int = 0
    ) -> tuple[Model, list[Plan]]:
        """A model that is trained to be judged and not kept, and what an edge spent on it."""
        job = self.job(preset, budget, deal, private=private).changed(seed=seed)
        with TemporaryDirectory() as folder:
            sites = open_sites(self.telemetry, self.usable, deal, job, Path(folder))
            model = federate(job, sites)
            return model, [] if sites[0].ledger is None else sites[0].ledger.plans()

    def check(self, aim: Aim) -> None:
        """Raise whatever would stop `threshold`, before any privacy is spent."""
        if aim.by_cell and self.reference.cell is None:
            raise CellwardError("The data for the threshold lacks the column of --threshold-by.")
        fit_threshold(np.zeros(len(self.quiet[:1]), "f4"), np.ones(len(self.loud[:1]), "f4"), aim)

    def threshold(self, scorer: Scorer, aim: Aim, shared: float | None = None) -> Threshold:
        def fit(scores: Floats) -> Threshold:
            quiet, loud = np.split(scores, [len(self.quiet)])
            if shared is not None:
                return threshold_at(shared, "shared", quiet, loud)
            return fit_threshold(quiet, loud, aim, lasting(quiet, self.quiet, self.window))

        rows, ends = self.reference, np.concatenate([self.quiet, self.loud])
        scores = scorer(rows.values, ends)
        if aim.by_cell and rows.cell is not None:
            return fit_by_cell(fit, scores, rows.cells, rows.cell[ends], len(self.quiet))
        return fit(scores)
