"""The commands that work on files: demo, train, score, evaluate and export."""

import json
import shutil
import sys
from pathlib import Path
from shlex import quote
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import cellward

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")]
Files = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="CSV (also gzipped), Parquet, JSON lines, or a kafka:// or influxdb:// URL.",
    ),
]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Where the model runs.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]

_COLUMNS, _PRIVACY, _MODEL, _THRESHOLD = "Columns", "Edges and privacy", "Model", "Threshold"


def _column(text: str, metavar: str = "COL") -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(help=text, metavar=metavar, rich_help_panel=_COLUMNS)
    return option


Time = Annotated[str | None, _column("Epoch or ISO 8601 times, or `none`.")]
TimeFormat = Annotated[
    str | None, _column("For other times, such as '%d/%m/%Y %H:%M:%S'.", "FORMAT")
]
Entity = Annotated[str | None, _column("The subscriber's identifier, or `none` for one device.")]
Features = Annotated[str | None, _column("The KPIs to learn; by default the numeric ones.", "A,B")]
Label = Annotated[str | None, _column("Marks attack rows, which are not trained on.")]
Counters = Annotated[str | None, _column("Cumulative KPIs, to turn into rates.", "A,B")]
MaxGap = Annotated[float | None, _column("A longer pause ends a window.", "SECONDS")]
Window = Annotated[int | None, Option(help="Rows in a window.", rich_help_panel=_MODEL)]
Edges = Annotated[
    int | None, Option(help="Deal subscribers to N edges; 3 by default.", rich_help_panel=_PRIVACY)
]
Epsilon = Annotated[float, Option(help="The privacy budget ε.", rich_help_panel=_PRIVACY)]
PrivacyUnit = Annotated[
    Literal["subscriber", "window"], Option(help="What ε protects.", rich_help_panel=_PRIVACY)
]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def demo(
    out: Annotated[
        Path | None, Option(metavar="RUN", help="By default a new folder in runs/.")
    ] = None,
) -> None:
    """Train on a synthetic 5G network, replay attacks, and report what was found."""
    from cellward.cli import terminal

    with terminal.progress() as progress:
        evaluation = cellward.demo(out, progress=progress)
    typer.echo("Results on a synthetic network:")
    folder = str(evaluation.scores.run.folder)
    terminal.show_facts(evaluation.summary() | {"Run": folder, "Report": str(evaluation.report)})
    typer.echo(f"\nOpen the dashboard on this run:\n{_command()} dashboard {quote(folder)}")


def _command() -> str:
    """How to call this program again. `make demo` activates no environment."""
    found, called = shutil.which("cellward"), Path(sys.argv[0])
    if called.name != "cellward":
        return f"{quote(sys.executable)} -m cellward"
    return "cellward" if found and called.samefile(found) else quote(str(called))


def train(
    data: Files,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write.")],
    time: Time = None,
    time_format: TimeFormat = None,
    entity: Entity = None,
    features: Features = None,
    label: Label = None,
    counters: Counters = None,
    max_gap: MaxGap = None,
    edges: Edges = None,
    cell: Annotated[
        str | None,
        Option(metavar="COL", help="Make an edge of each cell.", rich_help_panel=_PRIVACY),
    ] = None,
    partition: Annotated[
        bool,
        Option(
            "--partition",
            help="With --cell, keep each subscriber at its first cell, which needs less noise.",
            rich_help_panel=_PRIVACY,
        ),
    ] = False,
    epsilon: Epsilon = 1.0,
    privacy_unit: PrivacyUnit = "subscriber",
    no_privacy: Annotated[
        bool, Option("--no-privacy", help="Add no noise.", rich_help_panel=_PRIVACY)
    ] = False,
    preset: Annotated[
        str, Option(help="default, privateer, or from `tune`.", rich_help_panel=_MODEL)
    ] = "default",
    window: Window = None,
    rounds: Annotated[int | None, Option(help="Rounds to train.", rich_help_panel=_MODEL)] = None,
    local_steps: Annotated[
        int | None, Option(help="An edge's steps in each round.", rich_help_panel=_MODEL)
    ] = None,
    calibrate: Annotated[
        str | None,
        Option(metavar="FILE", help="Fit the threshold on this data.", rich_help_panel=_THRESHOLD),
    ] = None,
    false_alarm_rate: Annotated[
        float | None,
        Option(help="The share of benign windows that may alert.", rich_help_panel=_THRESHOLD),
    ] = None,
    threshold_rule: Annotated[
        Literal["corner", "youden", "cap"] | None,
        Option(help="The point to pick on the ROC curve.", rich_help_panel=_THRESHOLD),
    ] = None,
    threshold_by: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Give each cell, device type or other group the same rate of false alarms.",
            rich_help_panel=_THRESHOLD,
        ),
    ] = None,
    importance: Annotated[
        bool,
        Option(
            "--importance",
            help="Spend a tenth of the budget on the KPIs' importance across edges.",
            rich_help_panel=_PRIVACY,
        ),
    ] = False,
    shared_threshold: Annotated[
        bool,
        Option(
            "--shared-threshold",
            help="Find it from the edges' own labels, through noisy histograms that ε pays for.",
            rich_help_panel=_THRESHOLD,
        ),
    ] = False,
    device: Device = "cpu",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing run.")] = False,
) -> None:
    """Train a detector privately over simulated edges, and fit its threshold."""
    from cellward.cli import terminal

    with terminal.progress() as progress:
        run = cellward.train(
            data,
            out,
            time=time,
            time_format=time_format,
            entity=entity,
            features=names(features),
            label=label,
            counters=names(counters),
            max_gap=max_gap,
            window=window,
            edges=edges,
            cell=cell,
            partition=partition,
            epsilon=epsilon,
            privacy_unit=privacy_unit,
            private=not no_privacy,
            preset=preset,
            rounds=rounds,
            local_steps=local_steps,
            calibrate=calibrate,
            false_alarm_rate=false_alarm_rate,
            threshold_rule=threshold_rule,
            threshold_by=threshold_by,
            shared_threshold=shared_threshold,
            importance=importance,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show_facts(run.summary())
    if run.record.budget is not None:
        typer.echo("Every further model that you share from this data spends privacy again.")


def score(
    run: RunFolder,
    data: Files,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV of scores to write.")],
    incidents: Annotated[
        Path | None, Option(metavar="FILE", help="Also write incidents, as JSON lines.")
    ] = None,
    device: Device = "cpu",
) -> None:
    """Score every full window, and find the incidents."""
    from cellward.cli import terminal

    with terminal.progress() as progress:
        scores = cellward.score(
            run, data, out, incidents=incidents, device=device, progress=progress
        )
    terminal.show_facts(scores.summary())


def export(
    run: RunFolder,
    onnx: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.")],
) -> None:
    """Write the run's model for other runtimes: windows in real units in, scores out."""
    from cellward.detector.export import export_onnx
    from cellward.studies.run import Run

    model = Run.open(run).model
    export_onnx(model.architecture, model.weights, onnx)
    typer.echo(f"Wrote {onnx}. Its features, in order: {', '.join(model.features)}")


def evaluate(
    run: RunFolder,
    data: Files,
    label: Annotated[str | None, _column("Marks attack rows; by default the run's.")] = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="By default report.html in the run.")
    ] = None,
    device: Device = "cpu",
) -> None:
    """Judge a run on labelled data, and write an HTML report."""
    from cellward.cli import terminal

    with terminal.progress() as progress:
        evaluation = cellward.evaluate(
            run, data, label=label, report=report, device=device, progress=progress
        )
    if as_json:
        typer.echo(json.dumps(evaluation.as_dict(), indent=2))
    else:
        terminal.show_facts(evaluation.summary() | {"Report": str(evaluation.report)})
