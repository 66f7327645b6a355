"""What pages are made of. Use these for any text that a user or telemetry supplied.

Streamlit's own titles, captions, labels and messages read Markdown, and its data frames offer a
CSV download that guards against no formula.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import streamlit as st
from plotly.graph_objects import Figure
from streamlit.delta_generator import DeltaGenerator

from cellward.dashboards import markup, session
from cellward.errors import CellwardError
from cellward.studies.workspace.desks import Desks
from cellward.studies.workspace.opening import Workspace
from cellward.studies.workspace.table import Table
from cellward.telemetry.exploring.series import Grid
from cellward.telemetry.units import amount

Row = Mapping[str, object]
"""By heading. A heading that ends in a space holds numbers, and is set to the right."""


class Tile(NamedTuple):
    label: str
    value: str
    note: str = ""
    tone: str = ""


class Clicks(NamedTuple):
    opened: str | None
    picked: list[str]


def draw(macro: str, *arguments: object, **named: object) -> None:
    st.html(str(markup.render(macro, *arguments, **named)))


def header(title: str, subtitle: str = "") -> None:
    draw("header", title, subtitle)
    show_outcome()


def show_outcome() -> None:
    """In a container that is always there, so that nothing after it is drawn anew."""
    with st.container(key="outcome"):
        if outcome := session.outcome():
            draw("notice", outcome[1], "good" if outcome[0] else "bad")


def tiles(*shown: Tile) -> None:
    draw("tiles", shown)


def notice(text: str, tone: str = "info") -> None:
    draw("notice", text, tone)


def note(text: str) -> None:
    draw("note", text)


def empty(title: str, advice: str, command: str = "") -> None:
    """There is nothing to show: say why, and what to do."""
    draw("empty", title, advice, command)


def card(title: str, text: str = "") -> DeltaGenerator:
    box = st.container(border=True, height="stretch")
    with box:
        draw("heading", title, text)
    return box


def table(rows: Sequence[Row]) -> None:
    draw("table", rows)


def clickable(ids: Sequence[str], rows: Sequence[Row], key: str, *, pick: bool = False) -> Clicks:
    """A row with an empty id takes no click. Ticks belong to ids, and outlast a change of rows."""
    component = st.components.v2.component(
        "rows", js=markup.source("rows.js"), isolate_styles=False
    )
    html = markup.render("table", rows, ids, pick)
    found = component(
        key=key, data=str(html), on_opened_change=lambda: None, on_picked_change=lambda: None
    )
    picked = [id for id in found.get("picked") or () if id in ids]
    return Clicks(found.get("opened"), picked)


def chart(figure: Figure, key: str, height: int = 300) -> None:
    figure.update_layout(
        title_text="",
        height=height,
        template="streamlit",
        uirevision=key,
        margin={"l": 0, "r": 8, "t": 28, "b": 6},
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    )
    st.plotly_chart(figure, key=key, config={"displayModeBar": False})


def heat(grid: Grid, colour: str, kpi: str = "") -> None:
    """Plain HTML, so that the first page does not wait for the 5 MB of Plotly."""
    low, high = np.nanmin(grid.values, initial=0), np.nanmax(grid.values, initial=0)
    times = list(map(markup.when, grid.time.tolist()))
    rows = {
        f"cell {cell}" if cell else "no cell" if len(grid.cells) > 1 else "all": [
            None if np.isnan(value) else ((value - low) / (high - low or 1), amount(value, kpi))
            for value in values
        ]
        for cell, values in zip(grid.cells, grid.values.tolist(), strict=True)
    }
    draw("heat", rows, times, colour, amount(low, kpi), amount(high, kpi))


def fetch_plotly() -> None:
    """Have the browser load Plotly while the analyst reads, and not at the first chart."""
    with st.container(key="fetch"):
        st.html(_plotly_import(), unsafe_allow_javascript=True)


@cache
def _plotly_import() -> str:
    scripts = [file.name for file in (files("streamlit") / "static/static/js").iterdir()]
    name = next(name for name in scripts if name.startswith("PlotlyChart."))
    return f"<script>setTimeout(() => import('/static/js/{name}'), 300)</script>"


@contextmanager
def errors_shown(tone: str = "bad") -> Iterator[None]:
    try:
        yield
    except (CellwardError, OSError) as error:
        notice(str(error), tone)
    except Exception:  # Streamlit's own words would send the analyst to its cloud.
        logging.getLogger("cellward").exception("A page failed")
        notice("This page failed. The dashboard's terminal shows why.", "bad")


def troubles(desks: Desks) -> None:
    for edge, why in sorted(desks.troubles.items()):
        notice(f"{edge} is left out. {why}", "bad")


def telemetry(workspace: Workspace) -> Table | None:
    """The telemetry, or else None after saying why there is none."""
    feed, table = workspace.feed, workspace.table
    if feed and feed.trouble:
        stale = "This is an earlier reading. " * (table is not None)
        notice(f"{stale}{feed.trouble} The dashboard keeps trying.", "bad")
    if table is None and feed:
        if not feed.trouble:
            empty(
                "Reading the telemetry…",
                "This page fills in by itself. Add since= to the URL to read less.",
            )
        _until_read(workspace, feed.trouble)
    elif table is None:
        why = "Edges keep their telemetry" if workspace.live else "A run holds no telemetry"
        empty(
            "No telemetry is open",
            f"{why if workspace.edges else 'None was named'}. Start the dashboard again with a "
            "file, or with the URL of InfluxDB.",
            f"cellward dashboard {'RUN ' * bool(workspace.run)}--data FILE",
        )
    return table


@st.fragment(run_every=1)
def _until_read(workspace: Workspace, trouble: str | None) -> None:
    if workspace.table or (workspace.feed and workspace.feed.trouble != trouble):
        st.rerun()
