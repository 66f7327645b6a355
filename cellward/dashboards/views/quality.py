"""Idle devices, outages and gaps."""

import streamlit as st

from cellward.dashboards import charts, parts
from cellward.dashboards.markup import render, when
from cellward.dashboards.parts import Tile
from cellward.studies.workspace.table import Table
from cellward.telemetry.exploring.quality import IDLE, quality
from cellward.telemetry.units import duration

_LISTED = 8


def show(table: Table) -> None:
    found, telemetry = table.once(quality), table.telemetry
    idle, gapped, names = found.idle_devices, found.gapped_devices, telemetry.subscribers
    pause = duration(telemetry.mapping.max_gap)
    parts.tiles(
        Tile("Recorded", duration(found.covered), "in which anybody reported"),
        Tile("Idle devices", f"{len(idle):,}", f"of {len(names):,}", "warning" * bool(len(idle))),
        Tile(
            "Outages", f"{found.outage_count:,}", "of a cell or of all", "bad" * bool(found.outages)
        ),
        Tile(
            "Gaps",
            f"{found.gaps.sum():,}",
            f"pauses of over {pause}",
            "warning" * bool(len(gapped)),
        ),
    )
    if constant := ", ".join(found.constant):
        parts.notice(f"No value ever changes in {constant}: check the source.", "warning")
    for reason, count in telemetry.notes.items():
        parts.notice(f"While reading: {count:,} {reason}.")
    with parts.card("Subscribers reporting"):
        spans = [(outage.start, outage.end) for outage in found.outages]
        figure = charts.over_time(
            {"": [charts.trace(found.reporting, "subscribers", charts.BLUE)]}, spans, "outage"
        )
        parts.chart(figure.update_yaxes(rangemode="tozero"), "rate", 210)
    lists: dict[tuple[str, str], list[parts.Row]] = {
        ("Idle devices", f"No KPI changes in {IDLE:.0%} of their rows."): [
            {
                "Subscriber": render("name", names[n]),
                "Rows ": f"{found.rows[n]:,}",
                "Idle ": f"{found.idle[n]:.0%}",
            }
            for n in idle[:_LISTED]
        ],
        ("Outages", "Everybody fell silent at once."): [
            {
                "Cell": one.cell or "all",
                "From": when(one.start),
                "For ": duration((one.end - one.start) / 1e6),
            }
            for one in found.outages[:_LISTED]
        ],
        ("Gaps", "One device paused, which breaks its windows."): [
            {
                "Subscriber": render("name", names[n]),
                "Gaps ": f"{found.gaps[n]:,}",
                "Longest ": duration(found.longest_gap[n]),
            }
            for n in gapped[:_LISTED]
        ],
    }
    for column, (heading, rows) in zip(st.columns(3), lists.items(), strict=True):
        with column, parts.card(*heading):
            if rows:
                parts.table(rows)
            else:
                parts.empty("None", "")
