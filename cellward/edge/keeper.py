"""An edge's own check of an offered model, and the models that passed it.

The verdict follows from private data, so it never leaves the edge.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from cellward.arrays import Floats, Indices
from cellward.detector.model import Model
from cellward.detector.offer import Offer
from cellward.detector.threshold import Aim, Threshold, fit_threshold, lasting, threshold_at
from cellward.edge.acceptance import Acceptance, Probes
from cellward.edge.holdout import benign, held_out
from cellward.edge.policy import Policy
from cellward.edge.source import Source
from cellward.errors import CellwardError
from cellward.federation import binding, messages
from cellward.federation.journal import Journal
from cellward.files import whole_folder
from cellward.settings import Settings
from cellward.telemetry.windows import window_ends

CURRENT = "current.json"
_MODELS_KEPT = 10
_MOST_SHARED_FALSE_ALARMS = 0.1

Judged = Callable[[Model], tuple[Floats, Floats]]
"""A model's (n,) scores of the windows that analysts called benign, and (m,) of the attacks."""


class Check(Acceptance):
    false_alarm_rate: float | None = Field(default=None, gt=0, lt=1)
    shared_threshold: bool = False
    """Without labelled attacks of its own, the edge takes the federation's ROC threshold."""


@dataclass(frozen=True)
class Kept:
    """A model that passed, with the threshold that this edge fitted for it."""

    version: int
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
    accepted: Callable[[Kept], None]
    """Hears of the stored model at the start, and of each one that replaces it."""
    judged: Judged | None = None

    def __post_init__(self) -> None:
        self._version = self.journal.gauge("model_version", "Of the model in use; 0 for none.")
        self._current: Kept | None = None
        if kept := current_model(self.state):
            self._use(kept)

    def consider(self, offer: Offer, weights: bytes) -> None:
        digest = binding.digest(offer.model_dump_json().encode(), weights)
        if self._current and self._current.digest == digest:
            return
        folder = self.state / "models" / digest
        try:
            self.policy.check_size(offer.architecture)
            values = messages.weights_from_bytes(weights, offer.architecture.size)
            model = Model(offer.features, offer.architecture, values)
            # A rollback is to a model that passed before, and need not match its successor.
            scores, ends = self._checked_scores(model, None if folder.exists() else self._current)
        except CellwardError as error:
            self.journal.record("model refused", model=offer.version, reason=str(error))
            return
        kept = Kept(offer.version, digest, model, self._threshold(offer, model, scores, ends))
        self._store(kept, folder)
        self._use(kept)
        self.journal.record("model kept", model=offer.version, digest=digest)

    def _threshold(self, offer: Offer, model: Model, scores: Floats, ends: Indices) -> Threshold:
        cleared, attacks = self.judged(model) if self.judged else (scores[:0], scores[:0])
        quiet = np.concatenate([scores, cleared])
        if self.check.shared_threshold and offer.threshold is not None and not len(attacks):
            shared = threshold_at(offer.threshold, "shared", quiet, attacks)
            if shared.false_alarm_rate <= _MOST_SHARED_FALSE_ALARMS:
                return shared
        aim = Aim(false_alarm_rate=self.check.false_alarm_rate)
        return fit_threshold(quiet, attacks, aim, lasting(scores, ends, model.architecture.window))

    def _checked_scores(self, model: Model, rival: Kept | None) -> tuple[Floats, Indices]:
        """(windows,) the scores and ends of held-out benign windows, if they speak for `model`."""
        telemetry, architecture = self.source.read(), model.architecture
        if model.features != telemetry.mapping.features or architecture.features != len(
            model.features
        ):
            raise CellwardError("It reads other features than this edge collects.")
        kept_back = benign(telemetry) & held_out(telemetry, architecture.window)
        ends = window_ends(telemetry, architecture.window, usable=kept_back)
        if not len(ends):
            raise CellwardError("The edge has no held-out window to check it on.")
        scores = model.score(telemetry.values, ends)
        if not np.isfinite(scores).all():
            raise CellwardError("Its scores are not finite.")
        probes = Probes(telemetry.values, ends, architecture.window)
        current = rival.model if rival else None
        if objection := probes.objection(model, current, self.check):
            raise CellwardError(objection)
        return scores, ends

    def _store(self, kept: Kept, folder: Path) -> None:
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

    def _use(self, kept: Kept) -> None:
        self._current = kept
        self._version.set(kept.version)
        self.accepted(kept)
