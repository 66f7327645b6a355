"""The command that makes a table fit to be passed on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cellward.cli.studies import TimeFormat, names
from cellward.errors import CellwardError

_COLUMNS, _PSEUDONYMS, _CROWDS, _PLACES = "Columns", "Pseudonyms", "Generalisation", "Locations"


def anonymize(
    data: Annotated[Path, Argument(metavar="DATA", help="CSV, Parquet or JSON lines.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .csv.gz, .parquet or .jsonl file.")],
    settings: Annotated[
        Path | None, Option(metavar="FILE", help="As the dashboard saves them. Flags win.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Times.", rich_help_panel=_COLUMNS)
    ] = None,
    time_format: TimeFormat = None,
    entity: Annotated[
        str | None,
        Option(metavar="COL", help="The subscriber, or `none`.", rich_help_panel=_COLUMNS),
    ] = None,
    identifiers: Annotated[
        str | None, Option(metavar="A,B", help="More identifiers.", rich_help_panel=_COLUMNS)
    ] = None,
    keep: Annotated[
        str | None,
        Option(metavar="A,B", help="Not identifiers, cells or places.", rich_help_panel=_COLUMNS),
    ] = None,
    drop: Annotated[
        str | None, Option(metavar="A,B", help="To leave out.", rich_help_panel=_COLUMNS)
    ] = None,
    key: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Made on first use. Without it, nobody can undo or repeat the pseudonyms.",
            rich_help_panel=_PSEUDONYMS,
        ),
    ] = None,
    rotation_hours: Annotated[
        int | None, Option(help="Change them this often.", rich_help_panel=_PSEUDONYMS)
    ] = None,
    bins: Annotated[
        str | None, Option(metavar="COL=WIDTH,...", help="Round down.", rich_help_panel=_CROWDS)
    ] = None,
    prefix: Annotated[
        str | None, Option(metavar="COL=N,...", help="Keep N characters.", rich_help_panel=_CROWDS)
    ] = None,
    quasi: Annotated[
        str | None,
        Option(metavar="A,B", help="To check beside cells and the like.", rich_help_panel=_CROWDS),
    ] = None,
    k: Annotated[
        int | None,
        Option(
            "--k", help="Subscribers in the least crowd; 5 by default.", rich_help_panel=_CROWDS
        ),
    ] = None,
    suppress: Annotated[
        bool, Option("--suppress", help="Leave out smaller crowds.", rich_help_panel=_CROWDS)
    ] = False,
    epsilon: Annotated[
        float | None, Option(help="Per km, of one report; 1 by default.", rich_help_panel=_PLACES)
    ] = None,
    trace_epsilon: Annotated[
        float | None, Option(help="Per km, of one trace; 5 by default.", rich_help_panel=_PLACES)
    ] = None,
) -> None:
    """Copy a table with pseudonyms for identifiers, coarser values and blurred locations."""
    from cellward.cli import terminal
    from cellward.privacy.anonymisation import Anonymisation
    from cellward.studies import anonymising

    saved = Anonymisation() if settings is None else Anonymisation.load(settings)
    flags = _given(
        time=time,
        entity=entity,
        identifiers=names(identifiers),
        keep=names(keep),
        drop=names(drop),
        key=key,
        rotation_hours=rotation_hours,
        bins=_rules(bins),
        prefixes=_rules(prefix),
        quasi=names(quasi),
        k=k,
        suppress=suppress or None,
        locations=saved.locations.changed(**_given(epsilon=epsilon, trace_epsilon=trace_epsilon)),
    )
    with terminal.progress() as progress:
        facts = anonymising.anonymize(
            data, out, saved.changed(**flags), time_format=time_format, progress=progress
        )
    terminal.show_facts(facts)


def _given(**flags: object) -> dict[str, object]:
    return {name: value for name, value in flags.items() if value is not None}


def _rules(text: str | None) -> dict[str, str] | None:
    rules = [rule.rpartition("=") for rule in names(text) or ()]
    if not all(column for column, _, _ in rules):
        raise CellwardError("--bins and --prefix take a column and a number, such as age=10.")
    return {column.strip(): number for column, _, number in rules} or None
