"""`cellward replay`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cellward.cli.studies import Entity, Label, Time, TimeFormat

_GENERATOR = "Without a file: the synthetic network"


def replay(
    to: Annotated[
        str,
        Option(
            metavar="URL",
            help="kafka://HOST:PORT/TOPIC or influxdb://HOST:PORT/DATABASE/MEASUREMENT.",
        ),
    ],
    file: Annotated[Path | None, Argument(help="CSV, Parquet or JSON lines.")] = None,
    speed: Annotated[float, Option(help="Times real time; 0 for as fast as possible.")] = 1,
    now: Annotated[bool, Option("--now", help="Shift the times to begin at present.")] = False,
    by_column: Annotated[
        bool, Option("--by-column", help="One Kafka message for each time, as PRIVATEER sends.")
    ] = False,
    partitions: Annotated[int, Option(help="Of a topic that does not exist yet.")] = 4,
    time: Time = None,
    time_format: TimeFormat = None,
    entity: Entity = None,
    label: Label = None,
    subscribers: Annotated[int, Option(help="Devices.", rich_help_panel=_GENERATOR)] = 1000,
    minutes: Annotated[float, Option(help="Length.", rich_help_panel=_GENERATOR)] = 30,
    seed: Annotated[int, Option(help="Picks the subscribers.", rich_help_panel=_GENERATOR)] = 0,
    start: Annotated[
        str, Option(help="ISO time.", rich_help_panel=_GENERATOR)
    ] = "2025-01-06T12:00",
    attacks: Annotated[str, Option(help="As for `generate`.", rich_help_panel=_GENERATOR)] = "none",
) -> None:
    """Play a file or the synthetic network into Kafka or InfluxDB."""
    from cellward.cli.datasets import attack_kinds
    from cellward.datasets.generator import Scenario, network_chunks
    from cellward.telemetry.mapping import Columns
    from cellward.telemetry.streams import replay as streams
    from cellward.telemetry.streams.places import stream_at

    place = stream_at(to)
    playback = streams.Playback.checked(
        speed=speed, now=now, by_column=by_column, partitions=partitions
    )
    columns = Columns.checked(time=time, time_format=time_format, entity=entity, label=label)
    if file:
        tables = streams.recorded(file, columns)
    else:
        scenario = Scenario.checked(
            subscribers=subscribers,
            minutes=minutes,
            seed=seed,
            start=start,
            attacks=attack_kinds(attacks),
        )
        tables = network_chunks(scenario)
    rows = streams.replay(tables, columns, place, playback)
    typer.echo(f"Played {rows:,} {'' if file else 'synthetic '}rows into {place}.")
