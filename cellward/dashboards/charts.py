"""Plotly figures. Plotly reads tags in names and labels, so every name passes `plain`."""

import html
from collections.abc import Mapping, Sequence

import numpy as np
from plotly.graph_objects import Bar, Figure, Heatmap, Scatter

from cellward.arrays import Doubles, Indices
from cellward.studies.figures import ATTACK, BENIGN
from cellward.telemetry.exploring.series import Line, Span
from cellward.telemetry.units import unit_of

BLUE, RED, AMBER, GREEN, GREY = BENIGN, ATTACK, "#e0930f", "#1f9d6b", "#8a94a6"
PALETTE = (BLUE, AMBER, GREEN, "#9467d6", "#17a8c4", "#d6609f", "#8c9c2b", GREY)
FAINT = "rgba(138,148,166,0.14)"
_ATTACK_SHADE = "rgba(216,72,59,0.12)"


def plain(text: str) -> str:
    return html.escape(text, quote=False)


def clock(time: Indices | Span) -> Doubles:
    """Milliseconds in UTC, which travel as binary. A date axis would take 1500.0 for a year."""
    return np.asarray(np.add(time, 0.5) / 1000)


def titled(kpi: str) -> str:
    return plain(f"{kpi} ({unit_of(kpi)})" if unit_of(kpi) else kpi)


def trace(line: Line, name: str, colour: str, /, **more: object) -> Scatter:
    style = {"mode": "lines", "line": {"color": colour, "width": 1.5}, "legendgroup": name}
    return Scatter(x=clock(line.time), y=line.values, name=plain(name), **style | more)


def over_time(
    panels: Mapping[str, Sequence[Scatter]],
    shaded: Sequence[Span] = (),
    shade: str = "",
    *,
    columns: int = 1,
    log: bool = False,
    span: Span | None = None,
) -> Figure:
    """Panels by title on one clock. Each marks the spans `shaded`, under the name `shade`."""
    rows = -(-len(panels) // columns)
    traces, named, titles, shapes = [], set[str](), [], []
    layout: dict[str, object] = {}
    for index, (title, own) in enumerate(panels.items()):
        row, column = divmod(index, columns)
        number, top, left = str(index + 1) if index else "", 1 - row / rows, column / columns
        right = left + (0.89 if column < columns - 1 else 1) / columns
        roof = top - 0.16 / rows * (rows > 1)
        layout[f"xaxis{number}"] = {
            "type": "date",
            "domain": [left, right],
            "anchor": f"y{number}",
            "matches": "x" if index else None,
            "range": span and clock(span).tolist(),
            "showticklabels": index >= len(panels) - columns,
        }
        layout[f"yaxis{number}"] = {
            "type": "log" if log else "linear",
            "domain": [max(top - 0.97 / rows, 0), roof],
            "anchor": f"x{number}",
            "exponentformat": "SI",
            "minorloglabels": "none",
            "nticks": 5,
            "rangemode": "tozero" if all(np.nansum(np.abs(one.y)) == 0 for one in own) else None,
        }
        place = {"x": left, "y": roof, "xanchor": "left", "yanchor": "bottom"}
        titles.append(place | {"text": f"<b>{title}</b>", "xref": "paper", "yref": "paper"})
        for one in own:
            listed = one.showlegend is not False and one.name not in named
            traces.append(one.update(xaxis=f"x{number}", yaxis=f"y{number}", showlegend=listed))
            named |= {one.name} if listed else set()
        for first, last in map(clock, shaded):
            edges = {"x0": first, "x1": last, "y0": 0, "y1": 1}
            shapes.append(edges | {"xref": f"x{number}", "yref": f"y{number} domain"})
    fill = {"fillcolor": _ATTACK_SHADE, "line": {"width": 1, "color": _ATTACK_SHADE}}
    layout["shapes"] = [
        shape | fill | {"layer": "below", "name": shade, "showlegend": number == 0}
        for number, shape in enumerate(shapes)
    ]
    layout["annotations"] = [title | {"showarrow": False} for title in titles]
    return Figure(
        traces, layout | {"hovermode": "x unified", "showlegend": bool(shapes) or len(named) > 1}
    )


def ranking(
    values: Mapping[str, float], form: str = ".0%", noise: float = 0, most: int = 10
) -> Figure:
    """Horizontal bars, the largest on top. `form` suits both Python and Plotly."""
    ranked = sorted(values.items(), key=lambda item: -item[1])[:most]
    bars = Bar(
        y=[f"{plain(name)} " for name, _ in ranked],
        x=[value for _, value in ranked],
        text=[f"{value:z{form}}" for _, value in ranked],
        textposition="none" if noise else "outside",
        cliponaxis=False,
        orientation="h",
        marker_color=[BLUE if value >= 0 else GREY for _, value in ranked],
        error_x={"type": "constant", "value": 2 * noise, "visible": noise > 0, "color": GREY},
        hovertemplate="%{y}: %{text}<extra></extra>",
    )
    low, high = min(ranked[-1][1] - 2 * noise, 0), max(ranked[0][1] + 2 * noise, 1e-9)
    margin = 0.24 * (high - low)
    across = {
        "tickformat": form,
        "visible": noise > 0,
        "range": [low - margin * (low < 0), high + margin],
    }
    return Figure(bars, {"xaxis": across, "yaxis": {"type": "category", "autorange": "reversed"}})


def warm_up() -> None:
    """Plotly builds its classes on first use, which would cost the first page a second."""
    line = Line(np.arange(2), np.zeros(2))
    for figure in (
        over_time({"": [trace(line, "", RED)]}, [(0, 1)]),
        Figure(Heatmap(z=[[0]])),
        ranking({"": 1}),
    ):
        figure.update_layout(template="plotly_white").add_vline(0, annotation_text="").to_json()
