"""Is anything wrong, and where?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import streamlit as st

from cellward.alerts.drift import FEWEST_SUBSCRIBERS
from cellward.alerts.records import Campaign, Filter, Status
from cellward.dashboards import charts, parts, session
from cellward.dashboards.listing import list_cases, no_detector
from cellward.dashboards.markup import badge, counted, render, when
from cellward.dashboards.parts import Tile
from cellward.studies.workspace.desks import FETCHED, WAITING, Desks, Queue, incidents_over_time
from cellward.studies.workspace.health import Account, Health, health
from cellward.studies.workspace.opening import Workspace
from cellward.telemetry.exploring.series import cells_over_time, whole_span
from cellward.telemetry.units import amount, duration

REFRESH_SECONDS = 5
_LISTED = 6
_INCIDENTS = "Incidents going on"


def show(workspace: Workspace) -> None:
    live = workspace.live or workspace.feed is not None
    st.fragment(_page, run_every=REFRESH_SECONDS if live else None)(workspace, live)


def _page(workspace: Workspace, live: bool) -> None:
    table, desks = workspace.table, workspace.desks()
    subtitle = "A study of recorded telemetry"
    if live:
        subtitle = f"Live, as of {when(datetime.now(UTC))}"
    elif table and table.telemetry.mapping.time is None:
        subtitle = "The rows have no time, so each counts as one second from 1970"
    elif table:
        subtitle = "Recorded from {} to {}".format(*map(when, table.once(whole_span)))
    parts.header("Overview", subtitle)
    with parts.errors_shown():
        statuses = desks.gather(lambda desk: desk.status())
        waiting = desks.queue(WAITING)
        campaigns = desks.campaigns(waiting.cases)
        edges = [health(*entry) for entry in statuses.items()] if workspace.live else []
        drifts = {f"{e.edge}: {e.drift.message}": e.drift.severity for e in edges if e.drift}
        drifts |= {str(drift): drift.severity for drift in workspace.drifts()}
        with st.container(key="troubles"):
            parts.troubles(desks)
            if workspace.feed or (not (table or workspace.live) and workspace.run):
                parts.telemetry(workspace)
            for drift, severity in list(drifts.items())[-3:]:
                parts.notice(drift, "bad" if severity == "critical" else "warning")
        if not workspace.edges:
            no_detector(workspace)
        else:
            parts.tiles(*_tiles(workspace, statuses, campaigns, edges, drifts))
            _attention(workspace, waiting, answered=bool(statuses))
        left, right = st.columns([3, 2]) if workspace.edges else (st.container(), None)
        with left:
            _cells(workspace, desks)
        if right:
            with right:
                _campaigns(campaigns, waiting, several=len(workspace.edges) > 1)
        if workspace.live:
            _edges(edges, desks)


def _tiles(
    workspace: Workspace,
    statuses: dict[str, Status],
    campaigns: Sequence[tuple[str, Campaign]],
    edges: Sequence[Health],
    drifts: Mapping[str, str],
) -> list[Tile]:
    states = sum((Counter(status.incidents) for status in statuses.values()), Counter[str]())
    table = workspace.table
    watched = any(edge.replicas for edge in edges) if workspace.live else table is not None
    tiles = [
        Tile(
            "Open incidents",
            f"{states['open']:,}" if statuses else "–",
            f"{states['acknowledged']:,} more acknowledged",
            "bad" if states["open"] else "good" * watched,
        ),
        Tile(
            "Campaigns",
            f"{len(campaigns):,}" if statuses else "–",
            counted(sum(one.subscribers for _, one in campaigns), "subscriber"),
            "bad" * bool(campaigns),
        ),
    ]
    if workspace.live:
        well, all_ = sum(not edge.troubles for edge in edges), len(workspace.edges)
        lags = [edge.lag_seconds for edge in edges if edge.lag_seconds is not None]
        seen = counted(sum(edge.subscribers for edge in edges), "subscriber")
        tiles.append(
            Tile("Healthy edges", f"{well} of {all_}", seen, "good" if well == all_ else "bad")
        )
        tiles.append(Tile("Lag", duration(max(lags)) if lags else "–", "at the slowest edge"))
    elif table:
        rows, subscribers = len(table.telemetry.time), len(table.telemetry.subscribers)
        tiles.append(Tile("Subscribers", f"{subscribers:,}", counted(rows, "row")))
    if "critical" in drifts.values():
        tiles.append(Tile("Drift", "Or attack", "nearly everybody alerts", "bad"))
    elif drifts:
        tiles.append(Tile("Drift", "Yes", "nearly all scores have risen", "warning"))
    elif not workspace.live and table and len(table.telemetry.subscribers) < FEWEST_SUBSCRIBERS:
        tiles.append(Tile("Drift", "–", f"needs {FEWEST_SUBSCRIBERS} subscribers"))
    else:
        tiles.append(Tile("Drift", "None" if watched else "–", "in the scores of all subscribers"))
    accounts = workspace.accounts or [edge.account for edge in edges if edge.account]
    return [*tiles, _privacy_left(workspace, accounts)]


def _privacy_left(workspace: Workspace, accounts: Sequence[Account]) -> Tile:
    if accounts:
        least = min(accounts, key=lambda account: account.left)
        spent = f"ε = {least.spent:.2f} of {least.budget:g} per {least.unit} {least.span}"
        return Tile("Privacy budget left", f"{least.left:.0%}", spent)
    if workspace.run and not workspace.live and workspace.run.record.budget is None:
        return Tile("Privacy", "None", "trained without noise", "warning")
    return Tile("Privacy budget left", "–", "no ledger is in sight")


def _attention(workspace: Workspace, waiting: Queue, *, answered: bool) -> None:
    cases = [case for case in waiting.cases if not case.incident.silenced][:_LISTED]
    with parts.card("Needs attention", "The most severe incidents without a verdict. Click one."):
        if cases:
            list_cases(workspace, cases, "attention", full=False)
            if st.button(
                f"All {waiting.total:,}", type="tertiary", icon=":material/arrow_forward:"
            ):
                session.go("incidents")
        elif answered:
            parts.empty("Nothing is waiting", "Closed and silenced incidents are under Incidents.")
        else:
            parts.empty("No edge answers", "Their incidents appear here as soon as one does.")


def _cells(workspace: Workspace, desks: Desks) -> None:
    table = workspace.table
    features = table.telemetry.mapping.features if table else ()
    choices = [-1] * bool(workspace.edges) + list(range(len(features)))
    if not choices:
        return
    with st.container(border=True, height="stretch"):
        with st.container(horizontal=True, vertical_alignment="center"):
            parts.draw("heading", "Cells over time", "")
            feature = st.selectbox(
                "Measure",
                choices,
                format_func=lambda n: _INCIDENTS if n < 0 else f"Mean {features[n]}",
                key="cells-measure",
                label_visibility="collapsed",
                width=220,
                persist_state="session",
            )
        if table and feature >= 0:
            parts.heat(table.once(cells_over_time, feature), charts.BLUE, features[feature])
        elif (queue := desks.queue(Filter())).cases:
            span = table.once(whole_span) if table else None
            parts.heat(incidents_over_time(queue.cases, span), charts.RED)
            if queue.total > len(queue.cases):
                parts.note(f"Of each edge's newest {FETCHED:,} incidents.")
        else:
            parts.empty("No incident so far", "Each cell gets a row once it has one.")


def _campaigns(campaigns: Sequence[tuple[str, Campaign]], waiting: Queue, *, several: bool) -> None:
    with parts.card("Campaigns", "Many subscribers in one cell at one time."):
        if waiting.cases and not any(case.incident.cell for case in waiting.cases):
            advice = "So they cannot be grouped. Under Incidents, one click acts on all of them."
            parts.empty("These incidents name no cell", advice)
            return
        if not campaigns:
            parts.empty("No open campaign", "The waiting incidents, if any, stand alone.")
            return
        rows = [
            {
                "Severity": badge(one.severity),
                "Cell": render("name", f"{one.cell} at {edge}" if several else f"cell {one.cell}"),
                "Since": when(one.start),
                "Subscribers ": f"{one.subscribers:,}",
            }
            for edge, one in campaigns[:_LISTED]
        ]
        ids = [one.id for _, one in campaigns]
        if opened := parts.clickable(ids, rows, "campaigns").opened:
            session.go("incidents", campaign=opened)
        if len(campaigns) > _LISTED:
            parts.note(f"The {_LISTED} largest of {len(campaigns)}.")


def _edges(edges: Sequence[Health], desks: Desks) -> None:
    rows: list[parts.Row] = [
        {
            "Edge": render("name", edge.edge),
            "Health": badge("trouble", "bad") if edge.troubles else badge("healthy", "good"),
            "Replicas ": edge.replicas,
            "Subscribers ": f"{edge.subscribers:,}",
            "Rows a second ": None if (rate := edge.records_per_second) is None else amount(rate),
            "Lag ": None if edge.lag_seconds is None else duration(edge.lag_seconds),
            "Backlog ": None if edge.lag_records is None else f"{edge.lag_records:,}",
            "Model": edge.newest and edge.newest.model,
            "Trouble": " ".join(edge.troubles) or None,
        }
        for edge in edges
    ]
    rows += [
        {"Edge": render("name", edge), "Health": badge("unreachable", "bad")}
        for edge in sorted(desks.troubles)
        if edge not in (one.edge for one in edges)
    ]
    with parts.card("Edges"):
        parts.table(rows)
