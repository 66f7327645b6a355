"""The list of pages, and the frame around each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import streamlit as st

from cellward.dashboards import charts, markup, parts, session
from cellward.dashboards.views import (
    anonymisation,
    audit,
    detector,
    explore,
    federation,
    incident,
    incidents,
    overview,
)
from cellward.studies.workspace.opening import Workspace

PAGES: list[tuple[str, str, str | None, Callable[[Workspace], None]]] = [
    ("Overview", "overview", "space_dashboard", overview.show),
    ("Incidents", "incidents", "crisis_alert", incidents.show),
    ("Incident", "incident", None, incident.show),
    ("Explore", "explore", "query_stats", explore.show),
    ("Detector", "detector", "tune", detector.show),
    ("Federation and privacy", "federation", "hub", federation.show),
    ("Audit", "audit", "verified_user", audit.show),
    ("Anonymisation", "anonymisation", "location_off", anonymisation.show),
]
"""Title, path in the URL, Material icon, and what draws it. A page without an icon is unlisted."""


@dataclass(frozen=True)
class _Served:
    workspace: Workspace
    login: bool


_served: list[_Served] = []


def prepare(workspace: Workspace, *, login: bool) -> None:
    """Name the one workspace of this process, and pay now for what is slow the first time."""
    _served[:] = [_Served(workspace, login)]
    _ = workspace.accounts, workspace.table
    if workspace.model():
        import_module("cellward.detector.explain.deep")
    charts.warm_up()


def main() -> None:
    (served,) = _served
    workspace = served.workspace
    st.set_page_config(page_icon=markup.ICON, layout="wide", initial_sidebar_state=236)
    st.html(markup.STYLE)
    st.logo(markup.LOGO, size="large", icon_image=markup.ICON)
    pages = {
        path: st.Page(
            partial(_framed, show, workspace),
            title=title,
            icon=icon and f":material/{icon}:",
            visibility="visible" if icon else "hidden",
            url_path=path,
            default=path == PAGES[0][1],
        )
        for title, path, icon, show in PAGES
    }
    session.remember_pages(pages)
    page = st.navigation(list(pages.values()))
    st.set_page_config(page_title=f"{page.title} · Cellward")
    run, aggregator = workspace.run, workspace.sources.aggregator
    opened = {
        "Run": run and run.folder.resolve().name,
        "Telemetry": workspace.origin,
        "Live edges": workspace.live and ", ".join(workspace.edges),
        "Aggregator": aggregator and str(aggregator),
        "Analyst": session.analyst(),
    }
    with st.sidebar:
        parts.draw("sidebar", {k: v for k, v in opened.items() if v}, served.login)
    page.run()
    parts.fetch_plotly()


def _framed(show: Callable[[Workspace], None], workspace: Workspace) -> None:
    with parts.errors_shown():
        show(workspace)
