"""How well the detector does, what another threshold would do, and what it goes by."""

from functools import partial

import streamlit as st
from plotly.graph_objects import Figure, Scatter

from cellward.dashboards import charts, parts, session
from cellward.dashboards.markup import badge, counted, render
from cellward.dashboards.parts import Tile
from cellward.detector.explain.surrogate import Surrogate
from cellward.studies import figures
from cellward.studies.workspace.opening import Workspace
from cellward.studies.workspace.sweep import Sweep
from cellward.studies.workspace.table import Scored
from cellward.studies.workspace.thresholds import Setting, apply_threshold, setting_of
from cellward.telemetry.units import duration

_CURVE_POINTS = 14


def show(workspace: Workspace) -> None:
    parts.header("Detector", "Try a threshold on the open telemetry before you apply it.")
    if (model := workspace.model()) is None:
        parts.empty(
            "No model is open",
            "Name a run, or the state folder of an aggregator that has finished a training.",
            "cellward dashboard RUN --data FILE",
        )
        return
    if (table := parts.telemetry(workspace)) is None:
        return
    desks = workspace.desks()
    with st.spinner("Scoring the telemetry. This is done once."):
        scored = workspace.scored(table, model)
        sweep = scored.sweep(desks.verdicts() if table.telemetry.attack is None else ())
    setting = setting_of(workspace, desks, model, sweep)
    parts.troubles(desks)
    tuning, inside = st.tabs(["Threshold", "What it goes by"], key="detector", on_change="rerun")
    if tuning.open:
        with tuning:
            _tuning(workspace, scored, sweep, setting)
    else:
        with inside:
            _inside(workspace, scored, setting.threshold.value)


def _tuning(workspace: Workspace, scored: Scored, sweep: Sweep, setting: Setting) -> None:
    now = setting.threshold.value
    # A new reading of a stream brings new choices, and the analyst's must stay among them.
    choices = sweep.choices(now, *setting.earlier, st.session_state.get(f"threshold-{now}", now))
    with st.container(border=True):
        slider, button = st.columns([5, 1], vertical_alignment="center", gap="medium")
        value = slider.select_slider(
            "Threshold", choices, now, lambda v: f"{v:.4g}", key=f"threshold-{now}"
        )
        button.button(
            "Apply threshold",
            type="primary",
            width="stretch",
            disabled=not setting.edges or (value == now and setting.agreed),
            on_click=session.act,
            args=(
                partial(apply_threshold, workspace, setting, sweep, value),
                f"The threshold is now {value:.4g}.",
            ),
        )
        parts.note(setting.sentence)
    drifting = bool(scored.drifts(now))
    raised, before = sweep.raised(value, drifting), sweep.raised(now, drifting)
    counts = sweep.confusion(value)
    change = f"{_rate(before.per_day)} at {now:.4g}; " * (value != now)
    basis = f"{counted(raised.incidents, 'incident')} in {duration(sweep.days * 86_400)}"
    tiles = [Tile("Incidents a day", _rate(raised.per_day), change + basis, "info")]
    if sweep.labelled:
        tiles += [
            Tile("False incidents", f"{raised.false:,}", f"of those {raised.incidents:,}"),
            Tile("Recall", f"{counts.recall:.1%}", f"at a precision of {counts.precision:.1%}"),
            Tile("False positives", f"{counts.false_positive_rate:.2%}", "of benign windows"),
            Tile("ROC-AUC", f"{sweep.areas[0]:.3f}", f"average precision {sweep.areas[1]:.3f}"),
        ]
    else:
        alerts = counts.found + counts.false_alarms
        tiles.append(
            Tile("Alerts", f"{alerts / len(sweep.scores):.2%}", f"of {len(sweep.scores):,} windows")
        )
    parts.tiles(*tiles)

    attack, scores, weights = sweep.summary
    left, right = st.columns(2)
    with (
        left,
        parts.card("Incidents a day, by threshold", "Drift is not discounted here." * drifting),
    ):
        parts.chart(_incidents(sweep, value, raised.per_day), "per-day", 260)
    with right, parts.card("Scores by class" if sweep.labelled else "Scores"):
        spread = figures.scores_by_class(attack, scores, value, weights)
        parts.chart(
            spread.update_layout(yaxis_tickformat=".0%", showlegend=sweep.labelled), "classes", 260
        )
    if not sweep.labelled:
        parts.empty(
            "ROC curves need both attacks and benign rows",
            "Give data with a label, or resolve some incidents: a verdict counts as a label.",
        )
        return
    if scored.telemetry.attack is None:
        parts.notice(
            "The labels are analysts' verdicts. An attack that nobody saw counts as benign.",
            "warning",
        )
    curves = {"ROC curve": figures.roc, "Precision and recall": figures.precision_recall}
    *columns, last = st.columns(3)
    for column, (title, curve) in zip(columns, curves.items(), strict=True):
        with column, parts.card(title):
            axis = {"tickformat": ".0%", "range": [-0.03, 1.03]}
            parts.chart(
                curve(attack, scores, value, weights).update_layout(xaxis=axis, yaxis=axis),
                title,
                280,
            )
    with last, parts.card("Confusion matrix", "Windows, by the label of their last row."):
        rows = {
            "Attack": [(counts.found, "found", "good"), (counts.missed, "missed", "bad")],
            "Benign": [
                (counts.false_alarms, "false alarms", "warning"),
                (counts.passed, "passed", "info"),
            ],
        }
        parts.draw("confusion", rows)


def _rate(per_day: float) -> str:
    return f"{per_day:,.{int(0 < per_day < 100)}f}"


def _incidents(sweep: Sweep, value: float, per_day: float) -> Figure:
    tried = sweep.spaced(_CURVE_POINTS)
    raised = [sweep.raised(one) for one in tried]
    lines = {"all": ([one.per_day or None for one in raised], charts.BLUE)}
    if sweep.labelled:
        lines["false"] = [one.false / sweep.days or None for one in raised], charts.AMBER
    traces = [
        Scatter(x=tried, y=y, name=name, mode="lines+markers", line_color=colour, marker_size=4)
        for name, (y, colour) in lines.items()
    ]
    mark = {"color": charts.RED, "size": 10}
    traces.append(Scatter(x=[value], y=[per_day], name="threshold", mode="markers", marker=mark))
    up = {"type": "log", "dtick": "D2", "minorloglabels": "complete", "title": "Incidents a day"}
    return Figure(traces, {"xaxis_title": "Threshold", "yaxis": up})


def _inside(workspace: Workspace, scored: Scored, threshold: float) -> None:
    title = "A tree that imitates the detector"
    with (
        parts.card(title, "It sees only each KPI's mean over a window."),
        parts.errors_shown("info"),
    ):
        _tree(scored.surrogate(threshold))
    left, right = st.columns(2)
    with left:
        here = parts.card(
            "KPI importance here", "Mean shares in this telemetry's alerts. Not private."
        )
    with here, parts.errors_shown("info"):
        parts.chart(charts.ranking(scored.importance(threshold)), "importance", 280)
    with (
        right,
        parts.card("KPI importance across edges", "Summed in secret, and paid for in each ledger."),
    ):
        chronicle = workspace.chronicle()
        if chronicle and (summed := chronicle.importance):
            parts.chart(charts.ranking(summed.shares, noise=summed.noise), "summed", 280)
            parts.note(
                "Shares in each unit's highest score. Whiskers are two deviations of the noise."
            )
        else:
            parts.empty(
                "The training did not ask for it",
                "It takes a tenth of the budget. On an aggregator, set training.importance.",
                "cellward train DATA --out RUN --importance",
            )


def _tree(tree: Surrogate) -> None:
    parts.tiles(
        Tile("Fidelity", f"{tree.fidelity:.1%}", "on other windows than it was fitted to", "info"),
        Tile("Alerts matched", f"{tree.alerts_matched:.1%}", "the tree alerts too"),
        Tile("Quiet windows matched", f"{tree.quiet_matched:.1%}", "the tree is quiet too"),
    )
    rows = [
        {
            "The tree says": badge("alert", "bad") if leaf.alert else badge("quiet", "good"),
            "When": " and ".join(leaf.conditions) or "always",
            "Of the detector's alerts": render("meter", leaf.alerts, f"{leaf.alerts:.1%}"),
            "Of its quiet windows": render("meter", leaf.quiet, f"{leaf.quiet:.1%}"),
        }
        for leaf in tree.leaves
    ]
    parts.table(rows)
