"""Incidents as rows that lead to their own page."""

from collections.abc import Sequence

from markupsafe import Markup

from cellward.alerts.records import StoredIncident
from cellward.dashboards import parts, session
from cellward.dashboards.markup import badge, render, spoken, when
from cellward.studies.workspace.desks import Case
from cellward.studies.workspace.opening import Workspace
from cellward.telemetry.units import duration


def state_badges(incident: StoredIncident) -> list[Markup]:
    badges = [badge(spoken(incident.state), incident.state)]
    badges += [badge("ongoing", "bad")] * incident.ongoing
    return badges + [badge("silenced")] * incident.silenced


def lasted(incident: StoredIncident) -> str:
    return duration((incident.end - incident.start).total_seconds())


def list_cases(workspace: Workspace, cases: Sequence[Case], key: str, *, full: bool) -> list[Case]:
    """A click opens an incident. The `full` list has ticks, and returns the ticked cases."""
    by_id = {f"{case.incident.id} {case.edge}": case for case in cases}
    rows = []
    for edge, incident in by_id.values():
        row: dict[str, object] = {
            "Severity": badge(incident.severity),
            "Subscriber": render("name", incident.entity),
        }
        row |= {"Edge": edge} if len(workspace.edges) > 1 else {}
        row |= {"Cell": incident.cell} if any(case.incident.cell for case in cases) else {}
        row["Since"] = when(incident.start)
        if full:
            row |= {"Lasted ": lasted(incident), "State": Markup(" ").join(state_badges(incident))}
        if any(case.incident.threat for case in cases):
            row["Resembles"] = incident.threat and incident.threat.label
        row["Why"] = incident.explanation and render("clipped", incident.explanation.sentence)
        rows.append(row)
    clicks = parts.clickable(list(by_id), rows, key, pick=full)
    open_incident(clicks)
    return [by_id[id] for id in clicks.picked]


def open_incident(clicks: parts.Clicks) -> None:
    """Of the row that was clicked, whose id is "INCIDENT EDGE"."""
    if clicks.opened:  # It may have left the list since it was drawn.
        incident_id, _, edge = clicks.opened.partition(" ")
        session.go("incident", id=incident_id, edge=edge)


def no_detector(workspace: Workspace) -> None:
    parts.empty(
        "No detector is watching this telemetry" if workspace.data else "Nothing is open yet",
        "Incidents come from a run or from live edges. "
        + (
            "Train a run on benign data, and open it."
            if workspace.data
            else "The demo makes a run."
        ),
        "cellward train FILE --out RUN && cellward dashboard RUN --data FILE"
        if workspace.data
        else "cellward demo --out RUN && cellward dashboard RUN",
    )
