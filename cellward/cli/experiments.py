"""The commands that train many models and keep none: compare and tune."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cellward.cli.studies import (
    Counters,
    Edges,
    Entity,
    Epsilon,
    Features,
    Files,
    Label,
    MaxGap,
    PrivacyUnit,
    Time,
    TimeFormat,
    Window,
    names,
)
from cellward.errors import CellwardError


def compare(
    data: Files,
    test: Annotated[str, Option(metavar="FILE", help="Data to judge on: labelled, or benign.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="Where compare.html and compare.json go, such as a run.")
    ] = Path(),
    time: Time = None,
    time_format: TimeFormat = None,
    entity: Entity = None,
    features: Features = None,
    label: Label = None,
    counters: Counters = None,
    max_gap: MaxGap = None,
    window: Window = None,
    edges: Edges = None,
    cell: Annotated[
        str | None, Option(metavar="COL", help="Make an edge of each subscriber's first cell.")
    ] = None,
    epsilons: Annotated[str, Option(metavar="A,B", help="Budgets to try.")] = "0.5,1,4,none",
    privacy_unit: PrivacyUnit = "subscriber",
    false_alarm_rate: Annotated[float | None, Option(help="Sets each threshold.")] = None,
    runs: Annotated[int, Option(help="Trainings of each detector.")] = 5,
) -> None:
    """Compare central, federated and lone training at several ε with simple baselines."""
    from cellward.cli import terminal
    from cellward.studies import comparison
    from cellward.telemetry.mapping import Columns

    try:
        budgets = [None if e.lower() == "none" else float(e) for e in names(epsilons) or ()]
    except ValueError:
        raise CellwardError("--epsilons takes numbers and `none`, such as 0.5,1,none.") from None
    with terminal.progress() as progress:
        found = comparison.compare(
            data,
            test,
            Columns.checked(
                time=time,
                time_format=time_format,
                entity=entity,
                features=names(features),
                label=label,
                counters=names(counters),
                max_gap=max_gap,
                cell=cell,
            ),
            window=window,
            edges=edges,
            epsilons=budgets,
            privacy_unit=privacy_unit,
            false_alarm_rate=false_alarm_rate,
            runs=runs,
            progress=progress,
        )
    terminal.show_table(found.rows())
    found.write(out)
    typer.echo(f"{found.caption}\nPlots: {out / 'compare.html'}")


def tune(
    data: Files,
    validate: Annotated[str, Option(metavar="FILE", help="Labelled data that judges each trial.")],
    out: Annotated[Path, Option(metavar="FILE", help="The preset to write, for `train --preset`.")],
    trials: Annotated[int, Option(help="Models to try.")] = 20,
    time: Time = None,
    time_format: TimeFormat = None,
    entity: Entity = None,
    features: Features = None,
    label: Label = None,
    counters: Counters = None,
    max_gap: MaxGap = None,
    edges: Edges = None,
    epsilon: Epsilon = 1.0,
    privacy_unit: PrivacyUnit = "subscriber",
) -> None:
    """Search windows, widths, layer norm, dropout, loss and learning rate. This spends privacy."""
    from cellward.cli import terminal
    from cellward.studies import tuning
    from cellward.telemetry.mapping import Columns

    if out.exists():
        raise CellwardError(f"{out} already exists: choose another --out.")
    with terminal.progress() as progress:
        found = tuning.tune(
            data,
            validate,
            Columns.checked(
                time=time,
                time_format=time_format,
                entity=entity,
                features=names(features),
                label=label,
                counters=names(counters),
                max_gap=max_gap,
            ),
            trials=trials,
            edges=edges,
            epsilon=epsilon,
            privacy_unit=privacy_unit,
            progress=progress,
        )
    found.best.save(out, private=True)
    terminal.show_facts(
        {
            "Best validation AUC": f"{found.best_auc:.4f}, which flatters: judge it on other data",
            "The default's": f"{found.default_auc:.4f}",
            "Preset": str(out),
            "Spent on the training data": found.privacy,
            "Spent on the validation data": "no guarantee: it chose the preset without noise",
        }
    )
    typer.echo("A model trained with this preset reveals the choice, beyond its own ε.")
