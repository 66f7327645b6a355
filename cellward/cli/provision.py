"""`cellward provision`: the authority's commands, and the one by which a party makes its keys."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

provision = typer.Typer(help="Make kits, sign keys, add and revoke edges.", no_args_is_help=True)

Kits = Annotated[Path, Argument(metavar="KITS", help="The folder of the authority and the kits.")]
Edge = Annotated[str, Argument(metavar="EDGE", help="The edge's name.")]
_HAND_OUT = "Copy the new authority/roster.json into the kits of the aggregator and the trustees."


@provision.command()
def new(
    kits: Kits,
    edges: Annotated[str, Option(metavar="A,B,C", help="Their names.")] = "edge-1,edge-2,edge-3",
    name: Annotated[str | None, Option(help="The federation's name.")] = None,
    aggregator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where the edges reach it.")
    ] = None,
    trustees: Annotated[
        str | None, Option(metavar="HOST:PORT,...", help="Where the aggregator reaches the three.")
    ] = None,
) -> None:
    """Make an authority and a kit for each party. The default addresses are on loopback."""
    from cellward.cli.studies import names
    from cellward.federation import provision as kits_of

    given = {"federation": name, "aggregator": aggregator, "trustees": names(trustees)}
    fields = {key: value for key, value in given.items() if value is not None}
    roster = kits_of.provision(kits, kits_of.Layout.checked(edges=names(edges), **fields))
    typer.echo(
        "Give each party its own folder alone, and keep authority/ offline. They start with:"
    )
    for member in roster.members:
        typer.echo(f"  cellward {member.role} {kits_of.settings_file(kits, member)}")


@provision.command()
def keys(
    folder: Annotated[Path, Argument(metavar="KIT", help="The party's own folder.")],
    name: Annotated[str, Option(help="The party's name on the roster.")],
    role: Annotated[Literal["aggregator", "trustee", "edge"], Option()] = "edge",
) -> None:
    """Make a party's keys on its own machine, so that the authority never sees them."""
    from cellward.federation.keys import REQUEST, make_keys

    make_keys(folder, name, role)
    typer.echo(f"Send {folder / REQUEST} to the authority. The keys stay here.")


@provision.command()
def sign(
    kits: Kits,
    request: Annotated[Path, Argument(metavar="REQUEST", help="A party's request.json.")],
) -> None:
    """Sign a party's own keys: those of a new edge, or a member's new or renewed ones."""
    from cellward.federation import provision as kits_of
    from cellward.federation.keys import Request

    asked = Request.load(request)
    kits_of.sign(kits, asked)
    typer.echo(f"Move the files of {kits / asked.name} to the party, to put beside its keys.")
    everyone = "Copy the new authority/roster.json into every kit, and restart the services."
    typer.echo(_HAND_OUT if asked.role == "edge" else everyone)


@provision.command()
def add(kits: Kits, edge: Edge) -> None:
    """Make a kit for one more edge."""
    from cellward.federation.provision import add_edge

    add_edge(kits, edge)
    typer.echo(f"Give {kits / edge} to the edge. {_HAND_OUT}")


@provision.command()
def revoke(kits: Kits, edge: Edge) -> None:
    """Strike an edge off the roster."""
    from cellward.federation import provision as kits_of

    kits_of.revoke(kits, edge)
    typer.echo(f"{_HAND_OUT} Each refuses {edge} from then on, without a restart.")
