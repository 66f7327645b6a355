"""`evaluate`: judge a run on labelled telemetry, at the threshold that it stored."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from cellward.arrays import Flags
from cellward.errors import CellwardError
from cellward.studies import metrics
from cellward.studies.data import Data, Place, read_labelled, refuse_to_overwrite
from cellward.studies.progress import SILENT, Progress
from cellward.studies.report import write_report
from cellward.studies.run import Run, unfitted
from cellward.studies.scoring import Scores, score_telemetry


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    """Of the windows that were judged."""
    attack: Flags
    """(windows,)"""
    windows: metrics.WindowMetrics
    incidents: metrics.IncidentMetrics
    untrained_roc_auc: float | None
    report: Path

    def as_dict(self) -> dict[str, object]:
        run = self.scores.run
        return {
            **asdict(self.windows),
            **asdict(self.incidents),
            "untrained_roc_auc": self.untrained_roc_auc,
            "drifts": [drift.model_dump(mode="json") for drift in self.scores.drifts],
            "threshold": run.threshold.value,
            "privacy": run.record.privacy,
            "report": str(self.report),
        }

    def summary(self) -> dict[str, str]:
        """The figures in words, for the terminal and the report."""
        windows, incidents = self.windows, self.incidents
        return {
            "Windows judged": f"{windows.windows:,}, of which {windows.attack_windows:,} attack",
            "ROC-AUC": _shown(windows.roc_auc, "{:.4f}"),
            "ROC-AUC of the same network untrained": _shown(self.untrained_roc_auc, "{:.4f}"),
            "Average precision": _shown(windows.average_precision, "{:.4f}"),
            "Precision": _shown(windows.precision, "{:.1%}"),
            "Recall": _shown(windows.recall, "{:.1%}"),
            "F1": _shown(windows.f1, "{:.3f}"),
            "False-positive rate": _shown(windows.false_positive_rate, "{:.2%}"),
            "Attackers found": f"{incidents.attackers_found:,} of {incidents.attackers:,}",
            "Innocents accused": f"{incidents.innocents_accused:,} of {incidents.innocents:,}",
            "Median time to detection": _shown(incidents.time_to_detection, "{:,.0f} s"),
            "Drift": self.scores.summary()["Drift"],
            "Privacy spent": self.scores.run.record.privacy,
        }


def evaluate(
    run: Run | Place,
    data: Data,
    *,
    label: str | None = None,
    report: Place | None = None,
    title: str = "Evaluation",
    device: str = "cpu",
    progress: Progress = SILENT,
) -> Evaluation:
    """Judge `run` on `data`, and write an HTML report, by default `report.html` in the run."""
    run = run if isinstance(run, Run) else Run.open(run)
    refuse_to_overwrite(data, report)
    mapping = run.record.mapping if label is None else run.record.mapping.changed(label=label)
    telemetry, labels = read_labelled(data, mapping, progress)
    scores = _unseen(score_telemetry(run, telemetry, device, progress), progress)
    attack = labels[scores.ends]

    progress.stage("Judging")
    untrained = replace(run.model, weights=run.model.architecture.initial_weights(run.record.seed))
    evaluation = Evaluation(
        scores,
        attack,
        metrics.window_metrics(attack, scores.values, scores.alerts),
        metrics.incident_metrics(telemetry, labels, scores.ends, scores.incidents),
        metrics.auc(attack, untrained.score(telemetry.values, scores.ends, device)),
        run.folder / "report.html" if report is None else Path(report),
    )
    write_report(evaluation.report, title, evaluation.summary(), scores, attack)
    return evaluation


def _unseen(scores: Scores, progress: Progress) -> Scores:
    """Without the windows on which the threshold was fitted."""
    fresh = unfitted(scores.telemetry, scores.ends, scores.run.fitted())
    if not fresh.any():
        raise CellwardError("The threshold was fitted on this very data: evaluate on other rows.")
    if seen := np.count_nonzero(~fresh):
        progress.note(f"{seen:,} windows set the threshold and are not judged")
    return replace(scores, ends=scores.ends[fresh], values=scores.values[fresh])


def _shown(value: float | None, form: str) -> str:
    return "undefined" if value is None else form.format(value)
