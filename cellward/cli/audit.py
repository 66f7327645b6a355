"""The command that attacks the operator's own model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cellward.cli.studies import Files, RunFolder, names


def audit(
    run: RunFolder,
    data: Files,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where audit.html and audit.json go, such as the run.")
    ],
    train: Annotated[
        str | None, Option(metavar="FILE", help="What the run was trained on; by default DATA.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="A,B", help="Columns to judge fairness by; by default the cell.")
    ] = None,
    effort: Annotated[float, Option(help="Multiplies the attackers' trials and steps.")] = 1.0,
) -> None:
    """Attack a run offline: its privacy, evasion, poisoning and fairness. This takes minutes."""
    from cellward.cli import terminal
    from cellward.studies.audit import auditing, findings

    with terminal.progress() as progress:
        found = auditing.audit(
            run, data, out, train=train, by=names(by) or (), effort=effort, progress=progress
        )
    for risk in found.risks:
        typer.echo(f"{risk.verdict.upper():<13}{risk.asset}. {risk.adversary}.")
        typer.echo(f"{'':<13}{risk.defence}. {risk.measured}.")
    typer.echo(f"Report: {out / findings.PAGE}")
