"""The commands that train and use threat classifiers in the clear."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cellward.cli.studies import Files, PrivacyUnit, RunFolder, names
from cellward.errors import CellwardError

if TYPE_CHECKING:
    from cellward.threats.table import Table

threats = typer.Typer(help="Name what an incident is.", no_args_is_help=True)

TableFile = Annotated[Path, Argument(metavar="TABLE", help="CSV, Parquet or JSON lines.")]
ClassifierFolder = Annotated[
    Path, Argument(metavar="CLASSIFIER", help="A folder such as RUN/threats.")
]
LabelColumn = Annotated[str, Option(metavar="COL", help="The column to predict.")]
Features = Annotated[
    str | None, Option(metavar="A,B", help="By default the numeric columns that identify nothing.")
]
Clip = Annotated[
    bool, Option("--clip", help="Move values outside the classifier's range to its end.")
]
LabelsOut = Annotated[Path, Option(metavar="FILE", help="The CSV of labels to write.")]


@threats.command()
def train(
    run: RunFolder,
    data: Files,
    verdicts: Annotated[
        Path | None, Option(metavar="FILE", help="An incidents.sqlite; by default the run's.")
    ] = None,
    epsilon: Annotated[
        float | None, Option(help="Learn in private rounds with this ε, to share the result.")
    ] = None,
    privacy_unit: PrivacyUnit = "subscriber",
    edges: Annotated[int | None, Option(help="Deal subscribers to N edges; 3 by default.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace RUN/threats.")] = False,
) -> None:
    """Teach a run to label its incidents, from labelled telemetry and analysts' verdicts."""
    from cellward.cli import terminal
    from cellward.studies.threats import train_threats

    with terminal.progress() as progress:
        trained = train_threats(
            run,
            data,
            verdicts=verdicts,
            epsilon=epsilon,
            privacy_unit=privacy_unit,
            edges=edges,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show_facts(trained.summary())


@threats.command()
def fit(
    table: TableFile,
    out: Annotated[Path, Option(metavar="CLASSIFIER", help="The folder to write.")],
    label: LabelColumn = "label",
    features: Features = None,
    hidden: Annotated[
        str, Option(metavar="N,N", help="Widths of the hidden layers; empty for none.")
    ] = "16",
    steps: Annotated[int, Option(help="Steps of 256 rows.")] = 2000,
) -> None:
    """Train a classifier on any labelled table of numbers."""
    from cellward.cli import terminal
    from cellward.files import whole_folder
    from cellward.threats.fitting import fit_table

    if not all(width.isdecimal() for width in names(hidden) or ()):
        raise CellwardError("Write --hidden as whole numbers with commas, such as 50,50.")
    with whole_folder(out) as draft:
        rows = noted_table(table, names(features), label)
        fit_table(rows, [int(width) for width in names(hidden) or ()], steps).save(draft)
    facts = {"Features": ", ".join(rows.features), "Labels": ", ".join(rows.labels)}
    terminal.show_facts({"Classifier": str(out)} | facts)


@threats.command()
def classify(
    classifier: ClassifierFolder, table: TableFile, out: LabelsOut, clip: Clip = False
) -> None:
    """Label each row of a table, in the clear."""
    from cellward.studies.data import refuse_to_overwrite
    from cellward.threats.classifier import Classifier

    refuse_to_overwrite([table, *classifier.glob("*")], out)
    loaded = Classifier.load(classifier)
    loaded.classify(noted_table(table, loaded.card.features).values, clip=clip).write(out)


def noted_table(path: Path, features: Sequence[str] | None, label: str | None = None) -> "Table":
    """Read a table, and say what was missing or infinite in it."""
    from cellward.threats.table import read_table

    table = read_table(path, features, label)
    for note in table.notes():
        typer.echo(f"note: {note}", err=True)
    return table
