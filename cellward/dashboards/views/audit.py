"""The risks that an audit measured, and its tables."""

import streamlit as st

from cellward.dashboards import parts
from cellward.dashboards.markup import badge
from cellward.studies.audit.findings import LEGEND
from cellward.studies.workspace.opening import Workspace

_TONES = {"holds": "good", "fails": "bad", "unused": "warning"}


def show(workspace: Workspace) -> None:
    parts.header("Audit", "Attacks on the model and its data, before and after each defence.")
    if (audit := workspace.audit()) is None:
        advice = "Write one into the run, or name its folder with --audit."
        parts.empty("No audit is open", advice, "cellward audit RUN DATA --out RUN")
        return
    if (model := workspace.model()) and model.digest != audit.model:
        parts.notice(f"This is an audit of model {audit.model}, not of {model.digest}.", "warning")
    with parts.card("Risks", LEGEND):
        parts.table(
            [
                row | {"Verdict": badge(row["Verdict"], _TONES.get(row["Verdict"], "info"))}
                for row in audit.risk_rows()
            ]
        )
        parts.note(" ".join(audit.notes))
    found = audit.parts()
    for tab, tables in zip(st.tabs(list(found)), found.values(), strict=True):
        for table in tables:
            with tab, parts.card(table.title, table.method):
                if table.rows:
                    parts.table(table.shown())
