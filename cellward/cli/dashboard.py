"""The commands of an analyst: dashboard, analyst and explain."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cellward.cli.studies import (
    AsJson,
    Entity,
    Features,
    Files,
    Label,
    RunFolder,
    Time,
    TimeFormat,
    names,
)
from cellward.errors import CellwardError

_SOURCES, _ACCESS = "What to open", "Who may look"


def dashboard(
    run: Annotated[
        str | None,
        Argument(metavar="[RUN]", help="A run, or a telemetry file or influxdb:// URL alone."),
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="FILE|URL", help="Telemetry. Repeat for more.", rich_help_panel=_SOURCES),
    ] = None,
    edge: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="A live edge: https://HOST:PORT?token_file=FILE&name=NAME. Repeat for more.",
            rich_help_panel=_SOURCES,
        ),
    ] = None,
    aggregator: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="The aggregator's state.", rich_help_panel=_SOURCES),
    ] = None,
    compare: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="What `compare` wrote.", rich_help_panel=_SOURCES),
    ] = None,
    audit: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="What `audit` wrote.", rich_help_panel=_SOURCES),
    ] = None,
    time: Time = None,
    time_format: TimeFormat = None,
    entity: Entity = None,
    features: Features = None,
    label: Label = None,
    port: Annotated[int, Option(help="0 takes a free one.", rich_help_panel=_ACCESS)] = 8501,
    host: Annotated[
        str, Option(help="Beyond loopback it needs the next three.", rich_help_panel=_ACCESS)
    ] = "127.0.0.1",
    analysts: Annotated[
        Path | None,
        Option(metavar="FILE", help="Log in by name, not by token.", rich_help_panel=_ACCESS),
    ] = None,
    certificate: Annotated[
        Path | None, Option(metavar="FILE", help="For TLS, in PEM.", rich_help_panel=_ACCESS)
    ] = None,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate's.", rich_help_panel=_ACCESS)
    ] = None,
) -> None:
    """Serve the analyst's dashboard for a run, telemetry or live edges."""
    from cellward.cli import terminal
    from cellward.dashboards.server import Access, serve
    from cellward.studies.workspace.sources import Sources
    from cellward.telemetry.streams.places import is_stream

    access = Access.checked(
        host=host, port=port, analysts=analysts, certificate=certificate, key=key
    )
    if run is not None and (is_stream(run) or Path(run).is_file()):
        data, run = [run, *(data or ())], None
    sources = Sources.checked(
        run=run,
        data=data or (),
        columns={
            "time": time,
            "time_format": time_format,
            "entity": entity,
            "features": names(features),
            "label": label,
        },
        edges=edge or (),
        aggregator=aggregator,
        comparison=compare,
        audit=audit,
    )
    with ExitStack() as loading:

        def ready(url: str) -> None:
            loading.close()
            typer.echo(f"The dashboard is at {url} (Ctrl-C stops it)")

        serve(sources, access, ready, loading.enter_context(terminal.progress()))


def analyst(
    name: Annotated[str, Argument(help="Actions are recorded under this name.")],
    analysts: Annotated[Path, Option(metavar="FILE", help="Made if it does not exist.")],
    password_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read the password here, and do not ask.")
    ] = None,
    remove: Annotated[bool, Option("--remove", help="End this login at once.")] = False,
) -> None:
    """Add a login to the dashboard, change its password, or remove it."""
    from cellward.dashboards.analysts import SHORTEST_PASSWORD, set_password
    from cellward.privacy.secret import read_secret

    if remove:
        password = None
    elif password_file:
        password = read_secret(password_file, SHORTEST_PASSWORD)
    else:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    set_password(analysts, name, password)
    typer.echo(f"{name} can {'no longer ' * remove}log in with --analysts {analysts}")


def explain(
    run: RunFolder,
    data: Files,
    incident: Annotated[
        str | None, Option(metavar="ID", help="Explain this incident in depth.")
    ] = None,
    subscriber: Annotated[
        str | None, Option(metavar="ID", help="Explain this subscriber's highest score in depth.")
    ] = None,
    overall: Annotated[
        bool, Option("--global", help="A tree that imitates the detector, and KPI importance.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say why each incident was raised; or explain one, or the whole detector, in depth."""
    from cellward.cli import terminal
    from cellward.studies import explaining
    from cellward.studies.scoring import score

    if (incident is not None) + (subscriber is not None) + overall > 1:
        raise CellwardError("Give only one of --incident, --subscriber and --global.")
    with terminal.progress() as progress:
        scores = score(run, data, progress=progress)
        progress.stage("Explaining")
        if overall:
            account = explaining.overall(scores)
        elif incident is None and subscriber is None:
            account = explaining.each_incident(scores)
        else:
            account = explaining.in_depth(scores, incident=incident, subscriber=subscriber)
    if as_json:
        typer.echo(json.dumps(account.data, indent=2))
        return
    for block in account.blocks:
        if isinstance(block, dict):
            terminal.show_facts(block)
            typer.echo()
        else:
            terminal.show_table(block)
