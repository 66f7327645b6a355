"""The queue of incidents, the silences and the record of actions."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import streamlit as st

from cellward.alerts.records import SEVERITIES, Filter, State
from cellward.dashboards import parts, session
from cellward.dashboards.listing import list_cases, no_detector, open_incident
from cellward.dashboards.markup import badge, counted, render, spoken, when
from cellward.dashboards.views import incident
from cellward.errors import CellwardError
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
        WAITING.states,
        format_func=spoken,
        key="states",
        placeholder="Any",
        persist_state="session",
    )
    severities = severity.multiselect(
        "Severity", SEVERITIES[::-1], key="severities", placeholder="Any", persist_state="session"
    )
    if campaign := st.query_params.get("campaign"):
        st.button("One campaign only", icon=":material/close:", on_click=st.query_params.clear)
    return WAITING.changed(
        search=(part or "").strip() or None,
        cell=(where or "").strip() or None,
        states=states,
        severities=severities,
        campaign=campaign or None,
    )


def _queue(workspace: Workspace, desks: Desks) -> None:
    wanted = _filter()
    queue = desks.queue(wanted)
    if wanted.search and (hidden := desks.count(wanted.changed(states=())) - queue.total) > 0:
        st.button(
            f"Show {hidden:,} more in other states",
            icon=":material/visibility:",
            on_click=lambda: st.session_state.update(states=[]),
        )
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
        beyond = f", the most severe of {queue.total:,}" * (queue.total > len(queue.cases))
        with count:
            parts.note(
                f"{page * PAGE + 1} to {page * PAGE + len(shown)} of {len(queue.cases):,}{beyond}"
            )
    with rows:
        picked = list_cases(workspace, shown, f"queue-{view}", full=True)
    with bar:
        buttons = st.container(horizontal=True, width="content")
        every = st.toggle(f"All {queue.total:,}", wanted.campaign is not None, key=f"all-{view}")
        whole = wanted if every and not picked else None
        for state, (label, icon) in incident.VERDICTS.items():
            buttons.button(
                label,
                icon=icon,
                disabled=not (picked or whole),
                on_click=_set_state,
                args=(desks, picked, whole, queue.total, state),
            )
        chosen = queue.total if whole else len(picked)
        parts.note(f"{chosen:,} selected" if chosen else "Tick incidents to act on several.")
        _export("incidents.csv", lambda: incidents_csv(desks.everything(wanted), desks.record()))


def _set_state(
    desks: Desks, picked: list[Case], whole: Filter | None, total: int, state: State
) -> None:
    def change(actor: str) -> None:
        cases = desks.everything(whole) if whole else picked
        if whole and len(cases) != total:  # Nobody may close what they have not been shown.
            raise CellwardError(
                "The list has changed meanwhile, and nothing was marked: look again."
            )
        desks.set_state(cases, state, actor)
        st.session_state["actions"] += 1

    what = counted(total if whole else len(picked), "incident")
    session.act(change, f"{what} marked {spoken(state)}.")


def _silences(workspace: Workspace, desks: Desks) -> None:
    found = desks.gather(lambda desk: desk.silences())
    silences = {f"{one.id} {edge}": (edge, one) for edge, own in found.items() for one in own}
    if not silences:
        parts.empty(
            "Nothing is silenced", "Open an incident to silence its subscriber or its cell."
        )
        return
    rows = [
        {
            "Subscriber": one.entity or "any",
            "Cell": one.cell or "any",
            "Edge": edge,
            "Until": when(one.end),
            "By": one.actor,
            "Comment": render("clipped", one.comment),
        }
        for edge, one in silences.values()
    ]
    clicks = parts.clickable(list(silences), rows, "silences", pick=True)
    picked = [silences[id] for id in clicks.picked]

    def end(actor: str) -> None:
        for edge, one in picked:
            desks.edges[edge].end_silence(one.id, actor)

    done = f"{counted(len(picked), 'silence')} ended."
    st.button("End silence", disabled=not picked, on_click=session.act, args=(end, done))


def _record(workspace: Workspace, desks: Desks) -> None:
    found = desks.gather(lambda desk: desk.history())
    actions = [(edge, one) for edge, own in found.items() for one in own]
    actions = sorted(actions, key=lambda entry: entry[1].at)[: -_ACTIONS - 1 : -1]
    if not actions:
        parts.empty("Nobody has acted yet", "Each action appears here with its analyst's name.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.note(f"The last {len(actions)}. Click one to open its incident. The export has all.")
        _export("actions.csv", lambda: history_csv([one for _, one in desks.record()]))
    rows = [
        {
            "Time": when(one.at),
            "Analyst": one.actor,
            "Action": badge(spoken(one.action), one.action),
            "On": render("name", one.subject) if one.on_incident else one.subject,
            "Comment": render("prose", one.comment) if one.comment else None,
        }
        for _, one in actions
    ]
    ids = [f"{one.subject} {edge}" if one.on_incident else "" for edge, one in actions]
    open_incident(parts.clickable(ids, rows, "record"))


def _export(name: str, content: Callable[[], bytes]) -> None:
    icon = ":material/download:"
    st.download_button("Export CSV", content, name, "text/csv", icon=icon, on_click="ignore")
