"""`cellward generate` and `cellward datasets`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cellward.errors import CellwardError

datasets = typer.Typer(help="Get public data sets.", no_args_is_help=True)
_fetch = typer.Typer(help="Download a public data set.", no_args_is_help=True)
datasets.add_typer(_fetch, name="fetch")

_ATTACKS = "Attacks"
_SHIFT = "A benign shift of the whole population"


def attack_kinds(text: str) -> tuple[str, ...]:
    from cellward.datasets.generator import ATTACKS

    kinds = tuple(kind.strip() for kind in text.lower().split(","))
    return ATTACKS if kinds == ("all",) else () if kinds == ("none",) else kinds


def generate(
    out: Annotated[Path, Option(help="The file to write: .csv, .csv.gz or .parquet.")],
    subscribers: Annotated[int, Option(help="Devices in the network.")] = 1000,
    minutes: Annotated[float, Option(help="Length of the period; a row every 5.14 s.")] = 30,
    cells: Annotated[int, Option(help="Cells, unlike in size, devices and radio.")] = 8,
    seed: Annotated[int, Option(help="The same seed gives the same subscribers.")] = 0,
    start: Annotated[
        str, Option(help="ISO time, UTC if it names no zone. Another start gives fresh traffic.")
    ] = "2025-01-06T12:00",
    flash_crowd: Annotated[bool, Option(help="A benign crowd gathers in one cell.")] = True,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
    attacks: Annotated[
        str,
        Option(help="all, none, or some of syn,icmp,udp,dns,gtpu,slow.", rich_help_panel=_ATTACKS),
    ] = "none",
    attacker_share: Annotated[
        float, Option(help="Share of subscribers that attack.", rich_help_panel=_ATTACKS)
    ] = 0.05,
    attack_at: Annotated[
        float | None, Option(help="The minute at which all start.", rich_help_panel=_ATTACKS)
    ] = None,
    attack_minutes: Annotated[
        float | None,
        Option(help="Their length; else 60, or half a short period.", rich_help_panel=_ATTACKS),
    ] = None,
    ramp: Annotated[
        bool, Option("--ramp", help="They grow slowly to full strength.", rich_help_panel=_ATTACKS)
    ] = False,
    shift_at: Annotated[
        float | None, Option(help="The minute at which it comes.", rich_help_panel=_SHIFT)
    ] = None,
    shift_traffic: Annotated[
        float, Option(help="Factor on all ordinary traffic.", rich_help_panel=_SHIFT)
    ] = 3,
    shift_loss: Annotated[
        float, Option(help="dB added to every path loss.", rich_help_panel=_SHIFT)
    ] = 8,
) -> None:
    """Write the telemetry of a synthetic 5G network, in NCSRD's layout."""
    from cellward.cli import terminal
    from cellward.datasets.generator import Scenario, write_network

    scenario = Scenario.checked(
        subscribers=subscribers,
        minutes=minutes,
        cells=cells,
        seed=seed,
        start=start,
        flash_crowd=flash_crowd,
        attacks=attack_kinds(attacks),
        attacker_share=attacker_share,
        attack_at=attack_at,
        attack_minutes=attack_minutes,
        ramp=ramp,
        shift_at=shift_at,
        shift_traffic=shift_traffic,
        shift_loss=shift_loss,
    )
    if out.is_file() and not overwrite:
        raise CellwardError(f"{out} already exists: name another file, or add --overwrite.")
    with terminal.progress() as progress:
        total = scenario.polls * subscribers
        rows = write_network(scenario, out, partial(progress.stage, "Generating", total=total))
    typer.echo(
        f"Wrote {rows:,} synthetic rows of {subscribers:,} subscribers to {out}. "
        f"Attacks: {', '.join(scenario.attacks) or 'none'}."
    )


@_fetch.command()
def ncsrd(
    out: Annotated[Path, Option(help="The folder to download into.")],
    base_url: Annotated[
        str | None, Option(help="A mirror's folder, instead of Zenodo's record 13900057.")
    ] = None,
    split: Annotated[
        bool, Option("--split", help="Also part it in time, with attacks on both sides.")
    ] = False,
) -> None:
    """Download NCSRD-DS-5GDDoS v3 (241.5 MB). Run it again to resume."""
    from cellward.cli import terminal
    from cellward.datasets import ncsrd as source

    with terminal.progress() as progress:
        url = source.BASE_URL if base_url is None else base_url
        path = source.fetch(out, base_url=url, progress=partial(progress.stage, "Downloading"))
    typer.echo(f"{path} is ready ({path.stat().st_size:,} bytes).\nCredit: {source.CREDIT}.")
    if split:
        train, test = source.split(path)
        typer.echo(f"Rows before {source.FIRST_TEST_DAY} are in {train}, and the others in {test}.")
