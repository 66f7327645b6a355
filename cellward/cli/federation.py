"""The three services, and the commands that look after them."""

import logging
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import cellward
from cellward.cli import studies
from cellward.files import make_private

SettingsFile = Annotated[Path, Argument(metavar="SETTINGS", help="The TOML file of a kit.")]
Tethered = Annotated[bool, Option("--tethered", hidden=True, help="Stop when stdin closes.")]


def aggregator(settings: SettingsFile, tethered: Tethered = False) -> None:
    """Run rounds, keep the models and offer them to the edges."""
    _become_service(tethered)
    from cellward.aggregator.service import run_aggregator
    from cellward.aggregator.settings import AggregatorSettings

    run_aggregator(AggregatorSettings.read(settings))


def trustee(settings: SettingsFile, tethered: Tethered = False) -> None:
    """Hold one share of each update, and release only sums."""
    _become_service(tethered)
    from cellward.mpc.service import TrusteeSettings, run_trustee

    run_trustee(TrusteeSettings.read(settings))


def edge(settings: SettingsFile, tethered: Tethered = False) -> None:
    """Detect attacks in a site's stream, and train within the site's own policy."""
    _become_service(tethered)
    from cellward.edge.service import EdgeSettings, run_edge

    site = EdgeSettings.read(settings)
    os.umask(0o077)  # An edge writes nothing that is for other users.
    make_private(site.state)
    if site.live is None:
        run_edge(site)
    from cellward.edge.live.detector import Detector
    from cellward.edge.live.service import run_live_edge
    from cellward.studies.run import THREATS, Run

    if site.live.run:
        run = Run.open(site.live.run)
        if not site.threats.enabled and (run.folder / THREATS).is_dir():
            site = site.changed(threats={"classifier": run.folder / THREATS})
        run_live_edge(
            site,
            run.record.mapping,
            Detector(run.model, run.threshold, run.record.budget is not None),
        )
    else:
        run_live_edge(site, None, None)


def doctor(settings: SettingsFile) -> None:
    """Check a party's kit, its peers and its sources."""
    from cellward.federation.doctor import examine, findings_of
    from cellward.federation.kit import read_toml

    match read_toml(settings).get("role"):
        case "aggregator":
            from cellward.aggregator.doctor import checks as aggregator_checks
            from cellward.aggregator.settings import AggregatorSettings

            hub = AggregatorSettings.read(settings)
            findings = examine(hub, partial(aggregator_checks, hub))
        case "trustee":
            from cellward.mpc.doctor import checks as trustee_checks
            from cellward.mpc.service import TrusteeSettings

            holder = TrusteeSettings.read(settings)
            findings = examine(holder, partial(trustee_checks, holder))
        case _:
            from cellward.edge.doctor import checks as edge_checks
            from cellward.edge.doctor import own_checks
            from cellward.edge.service import EdgeSettings
            from cellward.studies.run import Run

            site = EdgeSettings.read(settings)
            run = site.live.run if site.live else None
            trained = Run.open(run).record.mapping if run else None
            if site.detects_alone:
                findings = findings_of(own_checks(site, trained))
            else:
                findings = examine(site, partial(edge_checks, site, trained))
    failed = False
    for finding in findings:
        typer.echo(f"{'ok' if finding.passed else 'FAILED':<7} {finding.subject}: {finding.text}")
        failed |= not finding.passed
    raise typer.Exit(int(failed))


def models(
    settings: SettingsFile,
    roll_back: Annotated[
        int | None, Option(metavar="VERSION", help="Make this model the current one.")
    ] = None,
) -> None:
    """List the aggregator's models, or go back to an earlier one."""
    from cellward.aggregator.planning import OUTLOOK, Outlook
    from cellward.aggregator.settings import AggregatorSettings
    from cellward.aggregator.store import ModelStore
    from cellward.cli import terminal

    store = ModelStore(state := AggregatorSettings.read(settings).state)
    if roll_back is not None:
        store.roll_back(roll_back)
    current = store.current()
    rows = [
        {
            "Version": f"{version.number}{' (current)' * (version.number == current)}",
            "Finished (UTC)": f"{version.time:%Y-%m-%d %H:%M}",
            "Rounds": version.rounds,
            "Privacy spent": version.privacy,
        }
        for version in store.versions()
    ]
    if rows:
        terminal.show_table(rows)
    else:
        typer.echo("No model is trained yet.")
    if (state / OUTLOOK).exists():
        outlook = Outlook.load(state / OUTLOOK)
        typer.echo(f"On {outlook.time:%Y-%m-%d}: {outlook}")


def federate(
    data: studies.Files,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write.")],
    engine: Annotated[
        Literal["embedded", "mpspdz"], Option(help="What the trustees sum with.")
    ] = "embedded",
    time: studies.Time = None,
    time_format: studies.TimeFormat = None,
    entity: studies.Entity = None,
    features: studies.Features = None,
    label: studies.Label = None,
    edges: studies.Edges = None,
    epsilon: studies.Epsilon = 1.0,
    privacy_unit: studies.PrivacyUnit = "subscriber",
    preset: Annotated[str, Option(help="As for `train`.")] = "default",
    window: studies.Window = None,
    rounds: Annotated[int | None, Option(help="Rounds to train.")] = None,
) -> None:
    """Train with an aggregator, three trustees and the edges as processes on loopback."""
    from cellward.cli import terminal

    with terminal.progress() as progress:
        run = cellward.train(
            data,
            out,
            services=engine,
            time=time,
            time_format=time_format,
            entity=entity,
            features=studies.names(features),
            label=label,
            edges=edges,
            epsilon=epsilon,
            privacy_unit=privacy_unit,
            preset=preset,
            window=window,
            rounds=rounds,
            progress=progress,
        )
    terminal.show_facts(run.summary())
    typer.echo("Every further model that you share from this data spends privacy again.")


COMMANDS = (federate, aggregator, trustee, edge, doctor, models)


def _become_service(tethered: bool) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("cellward").setLevel(logging.INFO)

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if tethered:
        threading.Thread(target=stop_with_parent, daemon=True).start()
