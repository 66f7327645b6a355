"""One incident: who, since when, why, and what now."""

from collections.abc import Callable
from datetime import timedelta

import numpy as np
import streamlit as st
from plotly.graph_objects import Scatter

from cellward.alerts.context import Context
from cellward.alerts.incidents import micros
from cellward.alerts.records import State, StoredIncident
from cellward.dashboards import charts, parts, session
from cellward.dashboards.listing import lasted, state_badges
from cellward.dashboards.markup import badge, counted, spoken, when
from cellward.dashboards.views import explanation
from cellward.errors import CellwardError
from cellward.studies.workspace.desks import Case, Desks
from cellward.studies.workspace.opening import Workspace
from cellward.telemetry.exploring.series import Line
from cellward.telemetry.units import duration

VERDICTS: dict[State, tuple[str, str]] = {
    "acknowledged": ("Acknowledge", ":material/visibility:"),
    "resolved": ("Resolve", ":material/check_circle:"),
    "false_positive": ("Mark false", ":material/block:"),
}
_LENGTHS = (timedelta(hours=2), timedelta(hours=8), timedelta(days=2), timedelta(days=7))
_NEXT: dict[State, tuple[str, str]] = {
    "open": ("Acknowledge it", "Then resolve it if it is an attack, or mark it false."),
    "acknowledged": ("Give a verdict", "Resolve it if it is an attack, or mark it false."),
    "resolved": ("Nothing", "It is a confirmed attack. A live edge keeps it out of training."),
    "false_positive": ("Nothing", "If many are false, raise the threshold under Detector."),
}
_MOST_KPIS = 12


def show(workspace: Workspace) -> None:
    edge = st.query_params.get("edge", next(iter(workspace.edges), ""))
    id = st.query_params.get("id")
    _ways_on(workspace, id)
    if edge not in workspace.edges or not id:
        raise CellwardError(
            "This link names no incident of an open edge: choose one from the list."
        )
    desk = workspace.edges[edge]
    incident = desk.incident(id)
    badges = [badge(incident.severity), *state_badges(incident)]
    parts.draw("incident", incident, badges, _answers(workspace, edge, incident))
    _actions(workspace.desks(), Case(edge, incident))
    parts.show_outcome()

    context = workspace.context(edge, incident)
    left, right = st.columns([3, 2])
    with left, parts.card("Score and threshold"):
        if context is None:
            parts.empty(
                "The telemetry of this incident is gone",
                "An edge keeps only recent rows, and a run needs its file given with --data.",
            )
        else:
            _scores(incident, context)
    with right:
        explanation.shares(incident)
    if context is not None:
        with st.container(border=True):
            _evidence(workspace, incident, context)
    with parts.card("Comments and record"):
        _comments(workspace.desks(), Case(edge, incident))


def _ways_on(workspace: Workspace, id: str | None) -> None:
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        if st.button("All incidents", type="tertiary", icon=":material/arrow_back:"):
            session.go("incidents")
        if st.button("Next waiting", type="tertiary", icon=":material/arrow_forward:"):
            if case := workspace.desks().next_waiting(id):
                session.go("incident", id=case.incident.id, edge=case.edge)
            session.go("incidents")


def _answers(
    workspace: Workspace, edge: str, incident: StoredIncident
) -> dict[str, tuple[str, str]]:
    where = f"Cell {incident.cell}. " * bool(incident.cell) + f"Edge {edge}. " * workspace.live
    company = (
        "Part of a campaign." if incident.campaign else "In no campaign." * bool(incident.cell)
    )
    ended = f"Going on for {lasted(incident)}" if incident.ongoing else f"Lasted {lasted(incident)}"
    threat = incident.threat
    return {
        "Who": (incident.entity, where + company),
        "Since when": (when(incident.start), f"{ended}, with {counted(incident.alerts, 'alert')}."),
        "Why": (
            f"Resembles {threat.label} ({threat.confidence:.0%})" if threat else "",
            incident.explanation.sentence if incident.explanation else "No explanation was stored.",
        ),
        "What now": _NEXT[incident.state],
    }


def _actions(desks: Desks, case: Case) -> None:
    incident = case.incident

    def marking(state: State) -> Callable[[str], None]:
        return lambda actor: desks.set_state([case], state, actor)

    states = dict(VERDICTS)
    if incident.state != "open":
        states["open"] = "Reopen", ":material/undo:"
    first = {"open": "acknowledged", "acknowledged": "resolved"}.get(incident.state)
    with st.container(horizontal=True):
        for state, (label, icon) in states.items():
            # Each button keeps its place, so that a double click gives no verdict.
            st.button(
                label,
                icon=icon,
                type="primary" if state == first else "secondary",
                disabled=state == incident.state,
                on_click=session.act,
                args=(marking(state), f"Marked {spoken(state)}."),
            )
        with st.popover(
            "Silence", icon=":material/notifications_off:", key=f"hush-{incident.silenced}"
        ):
            _silence(desks, case)
        st.space("stretch")
        if incident.campaign and st.button("Campaign", icon=":material/groups:"):
            session.go("incidents", campaign=incident.campaign)
        if st.button("Explore subscriber", icon=":material/query_stats:"):
            session.go("explore", subscriber=incident.entity)


def _silence(desks: Desks, case: Case) -> None:
    def silence(actor: str) -> None:
        given = st.session_state
        whole_cell = given["silence-whom"] == "Its whole cell"
        desks.silence(
            case, given["silence-for"], actor, given["silence-why"], whole_cell=whole_cell
        )

    with st.form("silence", border=False, width=300):
        whom = ["This subscriber"] + ["Its whole cell"] * bool(case.incident.cell)
        st.radio("Keep from the sinks", whom, key="silence-whom", horizontal=True)
        st.selectbox(
            "For", _LENGTHS, format_func=lambda t: duration(t.total_seconds()), key="silence-for"
        )
        st.text_input("Reason", key="silence-why", max_chars=4000)
        done = "Silenced. New incidents are still stored, and reach no sink."
        st.form_submit_button(
            "Start silence", type="primary", on_click=session.act, args=(silence, done)
        )


def _line(context: Context, values: list[float] | list[float | None]) -> Line:
    return Line(np.array(list(map(micros, context.times))), np.array(values, np.float64))


def _scores(incident: StoredIncident, context: Context) -> None:
    scores = _line(context, context.scores)
    limit = Line(scores.time[[0, -1]], np.full(2, context.threshold))
    dashed = {"color": charts.RED, "dash": "dash", "width": 1.5}
    traces = [
        charts.trace(scores, "score", charts.BLUE),
        charts.trace(limit, "threshold", "", line=dashed),
    ]
    span = [(micros(incident.start), micros(incident.end))]
    parts.chart(charts.over_time({"": traces}, span, "incident"), f"scores-{incident.id}", 270)


def _evidence(workspace: Workspace, incident: StoredIncident, context: Context) -> None:
    labels = ["Actual and expected", "Beside its peers", "Time steps", "Deeper explanations"]
    expected, peers, steps, deeper = st.tabs(labels, key="evidence", on_change="rerun")
    if expected.open:
        with expected:
            _caption("Expected is what the model makes of the subscriber's other KPIs.")
            _panels(incident, context, "expected", _expected)
    elif peers.open:
        with peers:
            if context.peer_count:
                others = counted(context.peer_count, "other subscriber")
                _caption(f"The middle 80% of {others}{' in its cell' * bool(incident.cell)}.")
                _panels(incident, context, "peers", _peers)
            else:
                parts.empty("No peers", "Nobody else reported from this cell at the time.")
    elif steps.open:
        with steps:
            explanation.steps(incident)
    else:
        with deeper:
            explanation.deeper(workspace, context)


def _caption(text: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.note(text)
        st.toggle("Log scale", key="panels-log", persist_state="session")


def _expected(context: Context, kpi: str) -> list[Scatter]:
    values = context.expected.get(kpi)
    return [charts.trace(_line(context, values), "expected", charts.AMBER)] if values else []


def _peers(context: Context, kpi: str) -> list[Scatter]:
    time, band = np.array(list(map(micros, context.peer_times))), context.peers[kpi]
    low, median, high = (Line(time, np.array(own)) for own in (band.low, band.median, band.high))
    edge = {"line": {"width": 0}, "hoverinfo": "skip"}
    return [
        charts.trace(low, "peers", "", showlegend=False, **edge),
        charts.trace(high, "peers", "", fill="tonexty", fillcolor="rgba(138,148,166,0.3)", **edge),
        charts.trace(median, "their median", charts.GREY),
    ]


def _panels(
    incident: StoredIncident,
    context: Context,
    key: str,
    beside: Callable[[Context, str], list[Scatter]],
) -> None:
    shares = incident.explanation.shares if incident.explanation else {}
    kpis = sorted(context.actual, key=lambda kpi: -shares.get(kpi, 0))
    if len(kpis) > _MOST_KPIS:
        kpis = (
            st.multiselect("KPIs", kpis, kpis[:_MOST_KPIS], max_selections=_MOST_KPIS) or kpis[:1]
        )
    panels = {
        charts.titled(kpi): [
            *beside(context, kpi),
            charts.trace(_line(context, context.actual[kpi]), "this subscriber", charts.BLUE),
        ]
        for kpi in kpis
    }
    span = [(micros(incident.start), micros(incident.end))]
    log = st.session_state.get("panels-log", False)
    figure = charts.over_time(panels, span, "incident", columns=min(len(kpis), 2), log=log)
    parts.chart(figure, f"{key}-{incident.id}-{log}", 70 + 135 * -(-len(kpis) // 2))


def _comments(desks: Desks, case: Case) -> None:
    desk, id = desks.edges[case.edge], case.incident.id
    box = f"comment-{id}"

    def send(state: State | None) -> None:
        text = st.session_state[box]

        def write(actor: str) -> None:
            if not text.strip():
                raise CellwardError("Write the comment first.")
            if state:
                desk.set_state([id], state, actor, text)
            else:
                desk.comment(id, text, actor)
            st.session_state[box] = ""  # Only now: one that could not be stored stays in its box.

        session.act(write, f"Marked {spoken(state)}." if state else "Comment added.")

    with st.form(f"form-{id}", border=False):
        hint = "A line `threat: NAME` in a resolving comment teaches the threat classifier."
        st.text_area("Comment", key=box, max_chars=4000, height=80, help=hint)
        with st.container(horizontal=True):
            st.form_submit_button("Add comment", on_click=send, args=(None,))
            st.form_submit_button("Resolve with comment", on_click=send, args=("resolved",))
            st.form_submit_button(
                "Mark false with comment", on_click=send, args=("false_positive",)
            )
    if history := desk.history(id):
        parts.draw("history", [(when(action.at), action) for action in reversed(history)])
