"""The report of an evaluation."""

from pathlib import Path

from cellward.arrays import Flags
from cellward.studies import figures
from cellward.studies.page import Section, write_page
from cellward.studies.scoring import Scores

_MOST_INCIDENTS = 200


def write_report(
    path: Path, title: str, summary: dict[str, str], scores: Scores, attack: Flags
) -> None:
    """`attack` labels the (windows,) of `scores`."""
    judged = attack, scores.values, scores.run.threshold.value
    time = scores.telemetry.time[scores.ends]
    shown = [
        figures.scores_by_class(*judged),
        figures.alerts_over_time(time, attack, scores.alerts),
    ]
    if attack.any() and not attack.all():
        shown = [figures.roc(*judged), figures.precision_recall(*judged), *shown]
    longest = sorted(scores.incidents, key=lambda incident: -incident.alerts)[:_MOST_INCIDENTS]
    sections = [
        Section(
            "Results",
            "At the run's stored threshold, on windows that did not set it, and without point "
            "adjustment. A window has the label of its last row.",
            [{"Measure": name, "Value": value} for name, value in summary.items()],
        ),
        Section("Scores", figures=shown),
        Section(
            "Incidents",
            f"The {len(longest)} longest of {len(scores.incidents):,}. "
            "This report names subscribers: it is as sensitive as the telemetry.",
            [
                {
                    "Subscriber": incident.entity,
                    "Start (UTC)": f"{incident.start:%Y-%m-%d %H:%M:%S}",
                    "Raised": f"{incident.raised:%Y-%m-%d %H:%M:%S}",
                    "End": f"{incident.end:%Y-%m-%d %H:%M:%S}",
                    "Alerts": incident.alerts,
                    "Peak score": f"{incident.peak_score:.3g}",
                }
                for incident in longest
            ],
        ),
    ]
    write_page(path, title, sections)
