"""What every audit works on: the run, rows to train like it, and labelled windows to judge by."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cellward.aggregator.job import Job
from cellward.arrays import Flags, Floats, Indices
from cellward.detector.engine.interface import open_engine
from cellward.detector.model import Model
from cellward.detector.presets import Preset
from cellward.detector.scaling import scale
from cellward.edge.holdout import benign, lots
from cellward.errors import CellwardError
from cellward.privacy.plan import FEWEST_SUBSCRIBERS, Budget
from cellward.studies import metrics
from cellward.studies.comparison import Judge
from cellward.studies.dealing import Deal
from cellward.studies.run import Run, unfitted
from cellward.studies.study import Study
from cellward.telemetry.identifiers import is_permanent
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

MOST_SUBSCRIBERS = 1000
"""An audit trains about a hundred models, so a larger population is sampled."""
_WINDOWS_A_ROUND = 2000
_JUDGED_OF_A_CLASS = 6000
_DEFAULT_COST = 65_000
"""About the weights times the rows of a window, for the default model."""
_SURGE = 10


@dataclass(frozen=True)
class Bench:
    run: Run
    study: Study
    judge: Judge
    synthetic: bool
    """The data had no labelled attack, so floods were added to it."""
    sample: Indices
    """Some of `judge.ends` from each class, which judge the many models."""
    effort: float
    """Multiplies the number of trials, steps and windows."""
    chance: np.random.Generator
    """The attackers' coins. The product's noise never comes from here."""

    @classmethod
    def of(cls, run: Run, judged: Telemetry, training: Telemetry | None, effort: float) -> Self:
        window, chance = run.model.architecture.window, np.random.default_rng(0)
        study = Study.divide(_sampled(judged if training is None else training), window)
        if len(window_ends(study.telemetry, window, usable=study.usable, disjoint=True)) < 100:
            raise CellwardError("An audit needs 100 benign windows that do not overlap: give more.")
        synthetic = bool(benign(judged)[window_ends(judged, window)].all())
        if synthetic:
            judged = _flooded(judged, window, chance)
        judge = Judge.of(study, judged, ~benign(judged))
        ends = judge.ends[unfitted(judged, judge.ends, run.fitted())]
        classes = [ends[judge.labels[ends] == attack] for attack in (False, True)]
        if not all(map(len, classes)):
            raise CellwardError("The data needs benign windows beside its attacks: give more.")
        sample = np.concatenate([chance.permutation(c)[:_JUDGED_OF_A_CLASS] for c in classes])
        return cls(
            run, study, replace(judge, ends=ends), synthetic, np.sort(sample), effort, chance
        )

    @property
    def budget(self) -> Budget:
        """The run's; for a run without privacy, the default that it could have had."""
        record = self.run.record
        permanent = is_permanent(record.mapping.entity, record.mapping.profile)
        people = self.study.subscribers >= FEWEST_SUBSCRIBERS and permanent
        return record.budget or Budget(unit="subscriber" if people else "window")

    def afford(self, count: int, least: int = 2) -> int:
        """`count` at this effort. A model much larger than the default gets fewer."""
        architecture = self.run.model.architecture
        weight = max(architecture.size * architecture.window / _DEFAULT_COST, 1)
        return max(round(count * self.effort / weight**0.4), least)

    def people(self) -> Indices:
        """(rows,) who owns each row of the study. Of a few devices, each stretch counts as one."""
        rows = self.study.telemetry
        if self.budget.unit == "subscriber":
            return rows.subscriber
        return np.arange(len(rows.time)) // (3 * self.study.window)

    def deal(self, edges: int) -> Deal:
        """Each of `people` at one edge."""
        turn = np.unique(self.people(), return_inverse=True)[1]
        return Deal(tuple(f"edge-{n + 1}" for n in range(edges)), turn % edges, overlap=1)

    def job(self, deal: Deal, *, private: bool = True) -> Job:
        """The run's training, with fewer windows of each subscriber in a round if they are many."""
        recipe = self.run.record.recipe
        most = max(round(_WINDOWS_A_ROUND * self.effort / self.study.subscribers), 1)
        recipe = recipe.changed(windows_per_unit=min(recipe.windows_per_unit, most))
        preset = Preset(architecture=self.run.model.architecture, recipe=recipe)
        job = self.study.job(preset, self.budget, deal, private=private)
        return job.changed(seed=self.run.record.seed)

    @cached_property
    def _scaled(self) -> Floats:
        return scale(self.judge.telemetry.values)

    def scores(self, model: Model) -> Floats:
        """Of `sample`. A score that is not a number raises no alert."""
        engine = open_engine(model.architecture)
        return np.nan_to_num(engine.score(model.weights, self._scaled, self.sample))

    def auc(self, model: Model) -> float:
        area = metrics.auc(self.judge.labels[self.sample], self.scores(model))
        assert area is not None
        return area


def _sampled(telemetry: Telemetry) -> Telemetry:
    chosen = np.argsort(lots(telemetry, b"audit"))[:MOST_SUBSCRIBERS]
    return telemetry.take(np.isin(telemetry.subscriber, chosen))


def _flooded(telemetry: Telemetry, window: int, chance: np.random.Generator) -> Telemetry:
    """In every tenth stretch of four windows, half of the counts run far above their usual peak."""
    values = telemetry.values.copy()
    attack: Flags = np.arange(len(values)) // (4 * window) % 10 == 5
    counts = np.flatnonzero(values.min(0) >= 0)
    for feature in counts[::2]:
        peak = np.quantile(values[:, feature], 0.99) + 1
        values[attack, feature] = np.ceil(_SURGE * peak * chance.uniform(0.8, 1.2, attack.sum()))
    return replace(telemetry, values=values, attack=attack, kind=None)
