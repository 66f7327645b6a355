"""The queue of incidents, the silences and the record of actions."""

from functools import partial
from typing import get_args

import streamlit as st

from cellward.alerts.records import SEVERITIES, Filter, State
from cellward.dashboards import parts, session
from cellward.dashboards.listing import list_cases, no_detector
from cellward.dashboards.markup import badge, counted, render, when
from cellward.dashboards.views import incident
from cellward.studies.workspace.desks import WAITING, Case, Desks
from cellward.studies.workspace.opening import Workspace
from cellward.studies.workspace.spreadsheet import history_csv, incidents_csv

PAGE = 15
_ACTIONS = 100


def show(workspace: Workspace) -> None:
    parts.header("Incidents", "The most severe first. Click one to see why it was raised.")
    if not workspace.edges:
        no_detector(workspace)
        return
    desks, above = workspace.desks(), st.container(key="troubles")
    queue, silences, record = st.tabs(
        ["Queue", "Silences", "Record"], key="desk", on_change="rerun"
    )
    for tab, draw in ((queue, _queue), (silences, _silences), (record, _record)):
        if tab.open:
            with tab:
                draw(workspace, desks)
    with above:
        parts.troubles(desks)


def _filter() -> Filter:
    search, cell, state, severity = st.columns([2, 1, 3, 2])
    text = partial(st.text_input, max_chars=256, persist_state="session")
    with search:
        part = text("Subscriber", key="search", placeholder="Any part of the identifier")
    with cell:
        where = text("Cell", key="cell", placeholder="Any")
    states = state.multiselect(
        "State",
        get_args(State),
        WAITING,
        format_func=lambda name: name.replace("_", " "),
        key="states",
        placeholder="Any",
        persist_state="session",
    )
    severities = severity.multiselect(
        "Severity", SEVERITIES[::-1], key="severities", placeholder="Any", persist_state="session"
    )
    if campaign := st.query_params.get("campaign"):
        st.button("One campaign only", icon=":material/close:", on_click=st.query_params.clear)
    return Filter.checked(
        search=(part or "").strip() or None,
        cell=(where or "").strip() or None,
        states=states,
        severities=severities,
        campaign=campaign or None,
    )


def _queue(workspace: Workspace, desks: Desks) -> None:
    wanted = _filter()
    queue = desks.queue(wanted)
    if not queue.cases:
        if workspace.live or workspace.table or parts.telemetry(workspace):
            parts.empty("No incident matches", "Widen the filters, or clear the states to see all.")
        return
    # A new filter begins at its first page, and an action leaves no tick behind.
    view = f"{hash(wanted)}-{st.session_state.setdefault('actions', 0)}"
    bar, rows, foot = (
        st.container(horizontal=n != 1, vertical_alignment="center") for n in range(3)
    )
    with foot:
        count = st.empty()
        pages = -(-len(queue.cases) // PAGE)
        turned = st.pagination(pages, key=f"page-{hash(wanted)}", width=90 + 45 * min(pages, 7))
        page = min(turned, pages) - 1
        shown = queue.cases[page * PAGE : (page + 1) * PAGE]
        beyond = f", the newest of {queue.total:,}" * (queue.total > len(queue.cases))
        with count:
            parts.note(
                f"{page * PAGE + 1} to {page * PAGE + len(shown)} of {len(queue.cases):,}{beyond}"
            )
    with rows:
        picked = list_cases(workspace, shown, f"queue-{view}", full=True)
    with bar:
        whole = wanted.campaign is not None and not picked
        for state, (label, icon) in incident.VERDICTS.items():
            st.button(
                label,
                icon=icon,
                disabled=not (picked or whole),
                on_click=_set_state,
                args=(desks, picked, wanted if whole else None, state),
            )
        parts.note(
            f"Acts on all {queue.total:,} listed of this campaign."
            if whole
            else f"{len(picked)} selected"
            if picked
            else "Tick incidents to act on several."
        )
        st.download_button(
            "Export CSV",
            lambda: incidents_csv(desks.everything(wanted)),
            "incidents.csv",
            "text/csv",
            icon=":material/download:",
            on_click="ignore",
        )


def _set_state(desks: Desks, picked: list[Case], whole: Filter | None, state: State) -> None:
    def change(actor: str) -> None:
        desks.set_state(desks.everything(whole) if whole else picked, state, actor)
        st.session_state["actions"] += 1

    what = "The campaign" if whole else counted(len(picked), "incident")
    session.act(change, f"{what} marked {state.replace('_', ' ')}.")


def _silences(workspace: Workspace, desks: Desks) -> None:
    found = desks.gather(lambda desk: desk.silences())
    silences = {f"{one.id} {edge}": (edge, one) for edge, own in found.items() for one in own}
    if not silences:
        parts.empty(
            "Nothing is silenced", "Open an incident to silence its subscriber or its cell."
        )
        return
    rows = {
        id: {
            "Subscriber": one.entity or "any",
            "Cell": one.cell or "any",
            "Edge": edge,
            "Until": when(one.end),
            "By": one.actor,
            "Comment": render("clipped", one.comment),
        }
        for id, (edge, one) in silences.items()
    }
    picked = [silences[id] for id in parts.clickable(rows, "silences", pick=True).picked]

    def end(actor: str) -> None:
        for edge, one in picked:
            desks.edges[edge].end_silence(one.id, actor)

    done = f"{counted(len(picked), 'silence')} ended."
    st.button("End silence", disabled=not picked, on_click=session.act, args=(end, done))


def _record(workspace: Workspace, desks: Desks) -> None:
    found = desks.gather(lambda desk: desk.history())
    actions = sorted((one for own in found.values() for one in own), key=lambda one: one.at)
    if not actions:
        parts.empty("Nobody has acted yet", "Each action appears here with its analyst's name.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.note(
            f"The last {min(len(actions), _ACTIONS)}. The export has each edge's last 1,000."
        )
        st.download_button(
            "Export CSV",
            history_csv(actions),
            "actions.csv",
            "text/csv",
            icon=":material/download:",
        )
    parts.table(
        [
            {
                "Time": when(one.at),
                "Analyst": render("name", one.actor),
                "Action": badge(one.action.replace("_", " "), one.action),
                "On": one.subject,
                "Comment": one.comment or None,
            }
            for one in actions[: -_ACTIONS - 1 : -1]
        ]
    )
