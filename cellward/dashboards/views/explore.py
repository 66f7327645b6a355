"""The telemetry itself: over time, by class, KPI against KPI, and what is missing."""

from datetime import timedelta

import numpy as np
import streamlit as st
from plotly.graph_objects import Bar, Figure, Heatmap

from cellward.alerts.incidents import micros, moment
from cellward.arrays import signed_exp, signed_log
from cellward.dashboards import charts, parts
from cellward.dashboards.markup import counted, when
from cellward.dashboards.views import quality
from cellward.studies.workspace.opening import Workspace
from cellward.studies.workspace.table import Table
from cellward.telemetry.exploring import series, statistics
from cellward.telemetry.units import amount

ROLLING = (1, 12, 30, 60, 120, 180, 240, 300, 360)
_MOST = len(charts.PALETTE)
_OFFERED = 2000
_COLOURS = {"all": charts.BLUE, "benign": charts.BLUE, "attack": charts.RED}


def show(workspace: Workspace) -> None:
    subtitle = ""
    if table := workspace.table:
        telemetry, (first, last) = table.telemetry, table.once(series.whole_span)
        sizes = (
            counted(len(telemetry.time), "row"),
            counted(len(telemetry.subscribers), "subscriber"),
        )
        subtitle = f"{sizes[0]} of {sizes[1]}, from {when(first)} to {when(last)}"
    parts.header("Explore", subtitle)
    if (table := parts.telemetry(workspace)) is None:
        return
    views = {
        "Over time": _over_time,
        "Distributions": _distributions,
        "Correlations": _correlations,
        "Data quality": quality.show,
    }
    for tab, draw in zip(
        st.tabs(list(views), key="view", on_change="rerun"), views.values(), strict=True
    ):
        if tab.open:
            with tab:
                draw(table)


def _kpis(table: Table, key: str, count: int) -> list[tuple[int, str]]:
    features = table.telemetry.mapping.features
    chosen = st.multiselect(
        "KPIs", features, features[:count], key=key, max_selections=_MOST, persist_state="session"
    )
    return [(features.index(kpi), kpi) for kpi in chosen]


def _subscribers(table: Table) -> tuple[int, ...]:
    position, offered = table.once(series.positions), table.once(series.notable, _OFFERED)
    if asked := st.query_params.pop("subscriber", None):
        st.session_state["subscribers"] = [asked]
    st.session_state.setdefault("subscribers", offered[:2])
    chosen = st.multiselect(
        "Subscribers",
        offered,
        key="subscribers",
        max_selections=_MOST,
        accept_new_options=True,
        placeholder="Choose, or type an identifier",
        persist_state="session",
    )
    for unknown in (name for name in chosen if name not in position):
        parts.notice(f"This telemetry has no subscriber {unknown}.", "warning")
    return tuple(position[name] for name in chosen if name in position)


def _span(table: Table) -> series.Span:
    whole = table.once(series.whole_span)
    first, last = (moment(at).replace(tzinfo=None, microsecond=0) for at in whole)
    step = timedelta(seconds=max((last - first).total_seconds() // 1000, 1))
    ends = first, last + step
    # A stream's ends move with each reading, which makes a new slider. The zoom outlives it.
    zoom, key = st.session_state.get("zoom"), f"span-{ends}"
    within = zoom and ends[0] <= zoom[0] and zoom[1] <= ends[1]

    def zoomed() -> None:
        now = st.session_state[key]
        st.session_state["zoom"] = None if now[0] == first and now[1] >= last else now

    st.session_state.setdefault(key, zoom if within else ends)
    with st.container(key="span"):
        chosen = st.slider("Time", *ends, ends, step, "MMM D, HH:mm:ss", key, on_change=zoomed)
    start, end = (micros(moment(0) + (at - moment(0).replace(tzinfo=None))) for at in chosen)
    return start, end


def _over_time(table: Table) -> None:
    telemetry = table.telemetry
    left, right = st.columns(2)
    with left:
        subscribers = _subscribers(table)
    with right:
        kpis = _kpis(table, "lines", 3)
    left, middle, right = st.columns([6, 4, 2], vertical_alignment="center", gap="medium")
    with left:
        span = _span(table)
    steps = middle.selectbox(
        "Rolling mean",
        ROLLING,
        format_func=lambda steps: f"{steps} steps" if steps > 1 else "None",
        key="rolling",
        persist_state="session",
    )
    log = right.toggle("Log scale", key="log", persist_state="session")
    if not (subscribers and kpis):
        parts.empty("Nothing is chosen", "Choose at least one subscriber and one KPI.")
        return
    panels = {
        charts.titled(kpi): [
            charts.trace(
                table.once(series.subscriber_line, own, feature, span, steps),
                telemetry.subscribers[own],
                colour,
            )
            for own, colour in zip(subscribers, charts.PALETTE, strict=False)
        ]
        for feature, kpi in kpis
    }
    attacks = table.once(series.attack_periods, subscribers, span)
    figure = charts.over_time(panels, attacks, "labelled attack", log=log, span=span)
    parts.chart(figure, f"lines-{hash((span, log, steps))}", 70 + max(165 * len(kpis), 330))
    parts.note(
        "Long lines are thinned, and keep every peak and trough. Narrow the time to see each row."
    )


def _distributions(table: Table) -> None:
    kpis = _kpis(table, "spreads", 4)
    if not kpis:
        parts.empty("Nothing is chosen", "Choose at least one KPI.")
    elif table.telemetry.attack is None:
        parts.note("This telemetry has no label. Name one with --label to tell attacks apart.")
    for row in range(0, len(kpis), 2):
        for column, (feature, kpi) in zip(st.columns(2), kpis[row : row + 2], strict=False):
            found = table.once(statistics.distribution, feature)
            zeros = " and ".join(f"{found.zero_share(name):.0%} of {name}" for name in found.rows)
            some = max(map(found.zero_share, found.rows)) >= 0.005
            text = f"Zero, and not drawn, in {zeros} rows." if some else "Hardly ever zero."
            with column, parts.card(kpi, text):
                parts.chart(_histogram(found, kpi), f"spread-{feature}", 240)


def _histogram(found: statistics.Distribution, kpi: str) -> Figure:
    middles = (found.edges[1:] + found.edges[:-1]) / 2
    texts = [amount(value, kpi) for value in signed_exp(middles).tolist()]
    bars = [
        Bar(
            x=middles,
            y=counts / found.rows[name],
            name=name,
            marker={"color": _COLOURS[name], "opacity": 0.65, "line_width": 0},
            customdata=texts,
            hovertemplate="about %{customdata}: %{y:.2%}",
        )
        for name, counts in found.counts.items()
    ]
    ticks = found.ticks()
    across = {"tickvals": signed_log(ticks), "ticktext": [amount(t, kpi) for t in ticks]}
    up = {"title": "Share of the class", "tickformat": ".2~%"}
    return Figure(bars, {"barmode": "overlay", "bargap": 0.05, "xaxis": across, "yaxis": up})


def _correlations(table: Table) -> None:
    classes = {"All rows": None, "Benign": False, "Attack": True}
    with st.container(horizontal=True, gap="medium"):
        method = st.segmented_control(
            "Method", ["Pearson", "Spearman"], default="Pearson", required=True
        )
        rows = "All rows"
        if table.telemetry.attack is not None:
            rows = st.segmented_control("Rows", list(classes), default=rows, required=True)
    found = table.once(statistics.correlations, classes[rows], method == "Spearman")
    if np.isnan(found).all():
        parts.empty("Nothing varies in these rows", "Choose other rows.")
        return
    names = [f"{charts.plain(kpi)} " for kpi in table.telemetry.mapping.features]
    cells = Heatmap(
        x=names,
        y=names,
        z=found,
        zmin=-1,
        zmax=1,
        text=[["" if np.isnan(r) else f"{r:z.2f}" for r in row] for row in found.tolist()],
        texttemplate="%{text}" if len(names) <= 16 else "",
        textfont={"color": "#1b2330" if st.context.theme.type == "light" else "#e4e9f1"},
        colorscale=[
            (0, "rgba(224,147,15,0.75)"),
            (0.5, charts.FAINT),
            (1, "rgba(59,125,216,0.75)"),
        ],
        colorbar={"thickness": 10, "outlinewidth": 0},
        xgap=3,
        ygap=3,
        hovertemplate="%{y}and %{x}: %{text}<extra></extra>",
    )
    axis = {"type": "category", "showgrid": False}
    parts.chart(
        Figure(cells, {"xaxis": axis, "yaxis": axis | {"autorange": "reversed"}}), "pairs", 520
    )
    parts.note(
        f"Pearson's takes every row, and Spearman's a draw of {statistics.RANKED_ROWS:,}. "
        "A KPI that never changes is blank."
    )
