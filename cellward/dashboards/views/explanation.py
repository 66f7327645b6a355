"""Why an incident was raised: what came with it, and what is worked out on request."""

import numpy as np
import streamlit as st
from plotly.graph_objects import Bar, Figure

from cellward.alerts.context import Context
from cellward.alerts.incidents import Incident
from cellward.dashboards import charts, parts
from cellward.detector.explain.counterfactual import counterfactuals
from cellward.studies.workspace.opening import Workspace


def shares(incident: Incident) -> None:
    with parts.card("Shares of the score", "In the window that raised the incident."):
        if (explanation := incident.explanation) is None:
            parts.empty("No explanation was stored", "The edge had no model to explain it with.")
        else:
            parts.chart(charts.ranking(explanation.of_whole()), f"shares-{incident.id}", 250)


def steps(incident: Incident) -> None:
    if incident.explanation is None or not (own := incident.explanation.steps):
        parts.empty("No shares of time steps were stored", "Newer incidents have them.")
        return
    parts.note("The share of each sample in the score of the window that raised the incident.")
    bars = Bar(x=np.arange(1 - len(own), 1), y=own, marker_color=charts.BLUE)
    layout = {"xaxis_title": "Samples before the incident was raised", "yaxis_tickformat": ".0%"}
    parts.chart(Figure(bars, layout), f"steps-{incident.id}", 280)


def deeper(workspace: Workspace, context: Context) -> None:
    model = context.model and workspace.model(context.model)
    if context.window is None:
        parts.empty("Its windows are gone", "An edge keeps only its recent rows.")
        return
    if not model:
        parts.empty(
            "The dashboard does not hold this edge's model",
            "Start it with the run that the edge uses, or with the aggregator's state folder. "
            "A model that the edge trained for itself never leaves it.",
            "cellward dashboard [RUN] --edge URL --aggregator FOLDER",
        )
        return
    window = np.array(context.window, np.float32)
    changes = counterfactuals(model, window, context.threshold)
    parts.draw(
        "heading",
        "What would have stayed under the threshold",
        "In the incident's worst window. The smallest change first.",
    )
    for change in changes:
        parts.notice(change.sentence)
    if not changes:
        parts.notice("No change was found, or the window is under today's threshold already.")
    with st.spinner("Working it out…"):
        from cellward.detector.explain.deep import METHODS

        found = {name: method(model, window) for name, method in METHODS.items()}
    for column, (name, points) in zip(st.columns(len(found)), found.items(), strict=True):
        with column:
            parts.draw("heading", name, "Points of the score, by KPI.")
            by_kpi = dict(zip(model.features, points.tolist(), strict=True))
            parts.chart(charts.ranking(by_kpi, ".2f"), name, 260)
