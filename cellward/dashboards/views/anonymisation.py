"""What a location budget means in kilometres, and the settings of `cellward anonymize`."""

import numpy as np
import streamlit as st
from plotly.graph_objects import Figure

from cellward.dashboards import charts, parts, session
from cellward.dashboards.parts import Tile
from cellward.privacy.anonymisation import DEFAULT_K, FILE, Anonymisation, LocationBudget
from cellward.privacy.locations import mean_distance, radius
from cellward.studies.workspace.opening import Workspace


def show(workspace: Workspace) -> None:
    parts.header("Anonymisation", "How far a place is moved, and what else a shared table hides.")
    path = workspace.run.folder / FILE if workspace.run else None
    saved = Anonymisation.load(path) if path and path.is_file() else Anonymisation()
    left, right = st.columns([1, 2])
    with left, parts.card("Settings"):
        settings = _chosen(saved)
        if path:
            done = f"Saved. Use it with: cellward anonymize DATA --out FILE --settings {path}"
            save = lambda _: settings.save(path)  # noqa: E731
            st.button("Save", type="primary", on_click=session.act, args=(save, done))
        st.download_button("Download", settings.model_dump_json(indent=2), FILE)
    budget = settings.locations
    with right:
        parts.tiles(
            Tile("Mean move", f"{mean_distance(budget.epsilon):.3g} km", "of one report"),
            Tile("95% within", f"{radius(budget.epsilon, 0.95):.3g} km", "of one report"),
            Tile("Trace", f"ε = {budget.trace_epsilon:g}", "per km, for each subscriber"),
        )
        with parts.card(
            "ε against the radius",
            f"Places {1 / budget.epsilon:.3g} km apart give the same report within a factor of e. "
            f"Over a whole trace that holds for {1 / budget.trace_epsilon:.3g} km.",
        ):
            parts.chart(_radii(budget.epsilon), "radii", 360)


def _chosen(saved: Anonymisation) -> Anonymisation:
    was = saved.locations
    epsilon = st.number_input("ε per km of one report", 0.01, 100.0, float(was.epsilon), 0.5)
    reports = st.number_input("Reports in a subscriber's trace", 1, value=was.reports)
    k = st.number_input("Subscribers in the least crowd (k)", 1, value=saved.k or DEFAULT_K)
    hours = st.number_input(
        "Hours between new pseudonyms (0 for never)", 0, value=saved.rotation_hours or 0
    )
    budget = LocationBudget.checked(epsilon=epsilon, trace_epsilon=epsilon * reports)
    return saved.changed(locations=budget, k=k, rotation_hours=hours or None)


def _radii(chosen: float) -> Figure:
    epsilons = np.geomspace(0.01, 100, 81)
    across, up = ({"type": "log", "dtick": 1, "title": t} for t in ("ε per km", "Radius (km)"))
    figure = Figure(layout={"xaxis": across, "yaxis": up})
    for share, colour in ((0.95, charts.BLUE), (0.5, charts.GREEN)):
        name = f"{share:.0%} of reports"
        figure.add_scatter(x=epsilons, y=radius(epsilons, share), name=name, line_color=colour)
    here = [float(radius(chosen, share)) for share in (0.95, 0.5)]
    marker = {"color": charts.RED, "size": 10}
    return figure.add_scatter(x=[chosen] * 2, y=here, name="chosen", mode="markers", marker=marker)
