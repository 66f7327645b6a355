"""`compare`: what privacy and federation cost and gain, beside the simple detectors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellward.alerts.drift import discount_drift
from cellward.alerts.incidents import find_incidents
from cellward.arrays import Flags, Indices
from cellward.detector import presets
from cellward.detector.threshold import Aim, Threshold
from cellward.edge.holdout import benign
from cellward.errors import CellwardError
from cellward.privacy.plan import Budget, Unit
from cellward.studies import dealing, metrics
from cellward.studies.baselines import baselines
from cellward.studies.data import Data, read
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import fingerprints, unfitted
from cellward.studies.standings import Comparison, Contender, Standing
from cellward.studies.study import Scorer, Study
from cellward.telemetry.mapping import Columns
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

EPSILONS = (0.5, 1.0, 4.0, None)
FALSE_POSITIVE_RATES = (0.038, 0.0057)
"""The points of the ROC curve that the authors of the slice-attack data report."""


def compare(
    data: Data,
    test: Data,
    columns: Columns,
    *,
    window: int | None = None,
    edges: int | None = None,
    epsilons: Sequence[float | None] = EPSILONS,
    privacy_unit: Unit = "subscriber",
    false_alarm_rate: float | None = None,
    runs: int = 5,
    progress: Progress = SILENT,
) -> Comparison:
    """Train every contender `runs` times on `data`, and judge each on the same windows of `test`.

    An ε of None means no privacy. No model is kept, and the figures are not private.
    """
    if runs < 1 or not epsilons:
        raise CellwardError("A comparison needs at least one run and one ε.")
    budgets = {
        e: Budget.checked(unit=privacy_unit, epsilon=1 if e is None else e) for e in epsilons
    }
    aim = Aim.checked(false_alarm_rate=false_alarm_rate)
    telemetry = read(data, columns, progress)
    default = presets.preset("default", len(telemetry.mapping.features), window)
    study = Study.divide(telemetry, default.architecture.window)
    study.check(aim)
    budgets = {e: study.unit_for(budget, private=e is not None) for e, budget in budgets.items()}
    unit = budgets[epsilons[0]].unit
    if columns.cell is None:
        deal = dealing.by_subscriber(telemetry, edges, unit)
    else:
        deal = dealing.by_cell(telemetry, unit, partition=True)
    judged = read(test, telemetry.mapping, progress)
    if judged.attack is None:
        progress.note("the test data has no labels, so every alert counts as a false one")
    judge = Judge.of(study, judged, ~benign(judged))

    results: dict[Contender, list[dict[str, float | None]]] = defaultdict(list)
    for run in range(runs):
        for contender, scorer in _contenders(study, default, deal, budgets, run):
            progress.stage("Comparing", run, runs)
            results[contender].append(judge.measure(scorer, study.threshold(scorer, aim)))
    standings = tuple(Standing.over(contender, found) for contender, found in results.items())
    return Comparison(unit=privacy_unit, runs=runs, standings=standings)


def _contenders(
    study: Study,
    default: presets.Preset,
    deal: dealing.Deal,
    budgets: dict[float | None, Budget],
    seed: int,
) -> Iterator[tuple[Contender, Scorer]]:
    deals = {"central": dealing.Deal(("all",), np.zeros_like(deal.edge), overlap=1)}
    if len(deal.names) > 1:
        deals["federated"] = deal
        for edge, name in enumerate(deal.names):
            own = len(np.unique(study.telemetry.subscriber[deal.edge == edge]))
            deals[f"{name} alone ({own} subscribers)"] = replace(
                deal, names=(name,), edge=deal.edge - edge
            )
    for name, part in deals.items():
        for epsilon, budget in budgets.items():
            model, _ = study.trial(default, budget, part, private=epsilon is not None, seed=seed)
            yield Contender(name, epsilon), model.score
    untrained = replace(model, weights=model.architecture.initial_weights(seed))
    yield Contender("untrained", None, baseline=True), untrained.score
    for name, scorer in baselines(study, seed).items():
        yield Contender(name, None, baseline=True), scorer
    epsilon = 1.0 if 1.0 in budgets else next(iter(budgets))
    privateer = presets.preset("privateer", len(model.features))
    model, _ = study.trial(privateer, budgets[epsilon], deal, private=bool(epsilon), seed=seed)
    yield Contender("privateer preset", epsilon, baseline=True), model.score


@dataclass(frozen=True)
class Judge:
    telemetry: Telemetry
    labels: Flags
    """(rows,)"""
    ends: Indices
    window: int

    @classmethod
    def of(cls, study: Study, telemetry: Telemetry, labels: Flags) -> "Judge":
        """Leaves out the windows that set the study's threshold."""
        ends = window_ends(telemetry, study.window)
        fitted = fingerprints(study.reference, study.quiet)
        ends = ends[unfitted(telemetry, ends, fitted)]
        if not len(ends):
            raise CellwardError(f"The test data has no window of {study.window} rows to judge.")
        return cls(telemetry, labels, ends, study.window)

    def measure(self, scorer: Scorer, threshold: Threshold) -> dict[str, float | None]:
        attack, scores = self.labels[self.ends], scorer(self.telemetry.values, self.ends)
        windows = metrics.window_metrics(attack, scores, scores > np.float64(threshold.value))
        counted, _ = discount_drift(self.telemetry, self.ends, scores, threshold, self.window)
        incidents = find_incidents(self.telemetry, self.ends, counted, threshold.value, self.window)
        named = metrics.incident_metrics(self.telemetry, self.labels, self.ends, incidents)
        return {
            "AUC": windows.roc_auc,
            **{
                f"found at {100 * rate:g}%": windows.roc_auc
                and metrics.found_at(attack, scores, rate)
                for rate in FALSE_POSITIVE_RATES
            },
            "F1": windows.f1,
            "false positives": windows.false_positive_rate,
            "attackers found": named.attackers_found if named.attackers else None,
            "innocents accused": named.innocents_accused if named.innocents else None,
        }
