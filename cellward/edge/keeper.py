"""An edge's own check of an offered model, and the models that passed it.

The verdict follows from private data, so it never leaves the edge.
"""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from cellward.arrays import Flags, Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.levelling import fit_by_cell
from cellward.detector.model import Model
from cellward.detector.offer import Offer
from cellward.detector.threshold import Aim, Threshold, fit_threshold, lasting, threshold_at
from cellward.edge.acceptance import Acceptance, Probes
from cellward.edge.holdout import benign, held_out
from cellward.edge.policy import Policy
from cellward.edge.source import Source
from cellward.edge.yardstick import yardstick
from cellward.errors import CellwardError
from cellward.federation import binding, messages
from cellward.federation.journal import Journal
from cellward.files import whole_folder
from cellward.settings import Settings
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

CURRENT = "current.json"
OWN = 0
"""The version of a model that the edge trained alone. It must never be shared."""
_MODELS_KEPT = 10
_MOST_SHARED_FALSE_ALARMS = 0.1

Judged = Callable[[Model], tuple[Floats, Floats]]
"""A model's (n,) scores of the windows that analysts called benign, and (m,) of the attacks."""


class Check(Acceptance):
    false_alarm_rate: float | None = Field(default=None, gt=0, lt=1)
    by_cell: bool = False
    """The same rate of false alarms in each of the edge's cells."""
    shared_threshold: bool = False
    """Without labelled attacks of its own, the edge takes the federation's ROC threshold."""


@dataclass(frozen=True)
class Kept:
    """A model that passed, with the threshold that this edge fitted for it."""

    version: int
    """The aggregator's, or `OWN`."""
    digest: str
    model: Model
    threshold: Threshold


class _Current(Settings):
    format: Literal[1] = 1
    version: int
    digest: str


def current_model(state: Path) -> Kept | None:
    """The model that the edge with this state folder uses."""
    if not (state / CURRENT).exists():
        return None
    current = _Current.load(state / CURRENT)
    folder = state / "models" / current.digest
    threshold = Threshold.load(folder / "threshold.json")
    return Kept(current.version, current.digest, Model.load(folder / "model"), threshold)


@dataclass
class Keeper:
    state: Path
    policy: Policy
    check: Check
    source: Source
    journal: Journal
    judged: Judged | None = None

    def __post_init__(self) -> None:
        self._version = self.journal.gauge("model_version", "Of the model in use; 0 for none.")
        self._current: Kept | None = None
        if kept := current_model(self.state):
            self._use(kept)

    def consider(self, offer: Offer, weights: bytes) -> None:
        """Check an offer. The work is the same for a model that is kept, refused or in use."""
        digest = binding.digest(offer.model_dump_json().encode(), weights)
        try:
            chosen, objection = self._verdict(offer, weights, digest)
        except CellwardError as error:
            chosen, objection = None, str(error)
        if self._current and self._current.digest == digest:
            return
        if chosen:
            self._keep(chosen)
        if objection:
            self.journal.record("model refused", model=offer.version, reason=objection)
        else:
            self.journal.record("model kept", model=offer.version, digest=digest)

    def _verdict(self, offer: Offer, weights: bytes, digest: str) -> tuple[Kept | None, str | None]:
        """The model to use from now on, if it is another, and what speaks against the offer."""
        self.policy.check_size(offer.architecture)
        values = messages.weights_from_bytes(weights, offer.architecture.size)
        model, telemetry = Model(offer.features, offer.architecture, values), self.source.read()
        usable, ends = _divided(telemetry, model)
        in_use, rules = self._current, self.check
        current = in_use.model if in_use and in_use.version != OWN else None
        probes, current = _probes(telemetry, model, ends, current)
        if (own := yardstick(model, telemetry, usable)) is None:
            window = min(model.architecture.window, Architecture.default(1).window)
            default = Architecture.default(len(model.features), window)
            own = yardstick(replace(model, architecture=default), telemetry, usable)
            # Another family need not match the default one, unless it is to replace that.
            if not in_use or in_use.model.architecture.loss != default.loss:
                rules = rules.changed(blind_spot=sys.float_info.max)
        objection = probes.objection(model, current, own, rules)
        if self._folder(digest).exists():
            # A rollback is to a model that passed before, and need not match its successor.
            objection = probes.objection(model, None, None, rules)
        alike = current and current.architecture == model.architecture
        unsound = not current or (alike and probes.objection(current, None, own, rules))
        fallback = own and Kept(
            OWN, f"own-{own.digest}", own, self._threshold(own, telemetry, ends)
        )
        try:
            threshold = self._threshold(model, telemetry, ends, offer.threshold)
        except CellwardError as error:
            objection = objection or str(error)
        if objection is None:
            return Kept(offer.version, digest, model, threshold), None
        if fallback and unsound:
            return fallback, f"{objection} The edge detects with its own model meanwhile."
        return None, objection

    def _threshold(
        self, model: Model, telemetry: Telemetry, ends: Indices, offered: float | None = None
    ) -> Threshold:
        scores = model.score(telemetry.values, ends)
        if not np.isfinite(scores).all():
            raise CellwardError("The model's scores are not finite.")
        cleared, attacks = self.judged(model) if self.judged else (scores[:0], scores[:0])
        aim, window = Aim(false_alarm_rate=self.check.false_alarm_rate), model.architecture.window

        def fit(scores: Floats) -> Threshold:
            quiet = np.concatenate([scores, cleared])
            if self.check.shared_threshold and offered is not None and not len(attacks):
                shared = threshold_at(offered, "shared", quiet, attacks)
                if shared.false_alarm_rate <= _MOST_SHARED_FALSE_ALARMS:
                    return shared
            return fit_threshold(quiet, attacks, aim, lasting(scores, ends, window))

        if self.check.by_cell and telemetry.cell is not None:
            return fit_by_cell(fit, scores, telemetry.cells, telemetry.cell[ends])
        return fit(scores)

    def _folder(self, digest: str) -> Path:
        return self.state / "models" / digest

    def _keep(self, kept: Kept) -> None:
        folder = self._folder(kept.digest)
        if not folder.exists():
            with whole_folder(folder) as draft:
                kept.model.save(draft / "model")
                kept.threshold.save(draft / "threshold.json")
        else:
            kept.threshold.save(folder / "threshold.json")
        _Current(version=kept.version, digest=kept.digest).save(self.state / CURRENT)
        others = (path for path in folder.parent.iterdir() if path != folder)
        for old in sorted(others, key=lambda path: -path.stat().st_mtime)[_MODELS_KEPT - 1 :]:
            shutil.rmtree(old)
        self._use(kept)

    def _use(self, kept: Kept) -> None:
        self._current = kept
        self._version.set(kept.version)


def _divided(telemetry: Telemetry, model: Model) -> tuple[Flags, Indices]:
    """The (rows,) benign rows that train, and the ends of the held-out benign windows."""
    features, window = telemetry.mapping.features, model.architecture.window
    if model.features != features or model.architecture.features != len(features):
        raise CellwardError("It reads other features than this edge collects.")
    if not len(ends := _held_out_ends(telemetry, window)):
        raise CellwardError("The edge has no held-out window to check it on.")
    return benign(telemetry) & ~held_out(telemetry, window), ends


def _held_out_ends(telemetry: Telemetry, window: int) -> Indices:
    return window_ends(telemetry, window, usable=benign(telemetry) & held_out(telemetry, window))


def _probes(
    telemetry: Telemetry, model: Model, ends: Indices, current: Model | None
) -> tuple[Probes, Model | None]:
    """Probes that are long enough for both models, and `current` unless no window is that long."""
    window = model.architecture.window
    if current and current.architecture.window > window:
        if len(longer := _held_out_ends(telemetry, current.architecture.window)):
            ends, window = longer, current.architecture.window
        else:
            current = None
    return Probes(telemetry.values, ends, window), current
