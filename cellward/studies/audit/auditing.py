"""`audit`: from a run and data to `audit.html` and `audit.json`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from cellward.errors import CellwardError
from cellward.studies.audit import fairness
from cellward.studies.audit.bench import MOST_SUBSCRIBERS, Bench
from cellward.studies.audit.evasion import audit_evasion
from cellward.studies.audit.findings import FILE, LEGEND, PAGE, Audit, Part
from cellward.studies.audit.poisoning import audit_poisoning
from cellward.studies.audit.privacy import audit_privacy
from cellward.studies.data import Data, Place, read, refuse_to_overwrite
from cellward.studies.page import Section, write_page
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import Run
from cellward.telemetry.table import Telemetry


def audit(
    run: Run | Place,
    data: Data,
    out: Place,
    *,
    train: Data | None = None,
    by: Sequence[str] = (),
    effort: float = 1,
    progress: Progress = SILENT,
) -> Audit:
    """Attack `run`, judged on `data`. Shadow models learn from `train`, or else from `data`.

    The run and its ledgers stay as they are.
    """
    if not 0.01 <= effort <= 100:
        raise CellwardError("--effort must be from 0.01 to 100.")
    run, folder = run if isinstance(run, Run) else Run.open(run), Path(out)
    refuse_to_overwrite(data, folder / FILE, folder / PAGE)
    judged = read(data, run.record.mapping, progress)
    groupings = [_grouping(data, judged, column) for column in by]
    if not by and 1 < len(judged.cells) <= fairness.MOST_GROUPS and judged.cell is not None:
        groupings = [fairness.Grouping("cell", judged.cells, judged.cell)]
    training = None if train is None else read(train, run.record.mapping.for_training(), progress)
    bench = Bench.of(run, judged, training, effort)
    folder.mkdir(parents=True, exist_ok=True)

    parts = {}
    groupings = groupings or [fairness.by_traffic(bench)]
    audits: dict[str, Callable[[Bench], Part]] = {
        "privacy": audit_privacy,
        "evasion": audit_evasion,
        "poisoning": audit_poisoning,
        "fairness": partial(fairness.audit_fairness, groupings=groupings),
    }
    for done, (name, part) in enumerate(audits.items()):
        progress.stage(f"Auditing {name}", done, len(audits))
        parts[name] = part(bench)
    found = Audit.checked(
        model=run.model.digest,
        notes=_notes(bench, separate=training is not None),
        risks=[risk for part in parts.values() for risk in part.risks],
        **{name: part.tables for name, part in parts.items()},
    )
    found.save(folder / FILE, private=True)
    sections = [
        Section("Risks", LEGEND, found.risk_rows()),
        Section("Scope", " ".join(found.notes)),
    ]
    for name, tables in found.parts().items():
        sections += [Section(f"{name}: {t.title}", t.method, t.shown()) for t in tables]
    write_page(folder / PAGE, f"Audit of model {found.model}", sections)
    return found


def _grouping(data: Data, judged: Telemetry, column: str) -> fairness.Grouping:
    """Read as if it were the cell, which gives the same rows in the same order."""
    again = read(data, judged.mapping.changed(cell=column), SILENT)
    if again.cell is None:
        raise CellwardError(f"The data has no column {column!r} to group by.")
    if column == judged.mapping.entity or len(again.cells) > fairness.MOST_GROUPS:
        raise CellwardError(
            f"--by takes a column of at most {fairness.MOST_GROUPS} groups, "
            f"which {column!r} is not."
        )
    if len(again.cell) != len(judged.time):
        raise CellwardError(f"The rows cannot be told apart when they are grouped by {column!r}.")
    return fairness.Grouping(column, again.cells, again.cell)


def _notes(bench: Bench, *, separate: bool) -> list[str]:
    source = "the training data" if separate else "the benign rows of the judged data"
    notes = [
        f"The run's privacy is {bench.run.record.privacy}.",
        f"Privacy and poisoning are measured on models that are trained like the run on {source}: "
        f"{bench.study.subscribers:,} subscriber(s), of at most {MOST_SUBSCRIBERS:,}.",
        "An attack that fails shows only that this attack fails.",
        "This report follows from the data without noise, and no ε covers it.",
    ]
    if bench.synthetic:
        notes.append("The data has no labelled attack, so detection is of synthetic floods.")
    return notes
