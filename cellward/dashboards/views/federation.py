"""Rounds, models, ledgers, and what privacy costs."""

from collections.abc import Sequence

import streamlit as st
from plotly.graph_objects import Figure, Heatmap

from cellward.dashboards import charts, parts
from cellward.dashboards.markup import badge, counted, render, when
from cellward.dashboards.parts import Tile
from cellward.studies.workspace.chronicle import ABORTED, DECLINED, REJECTED, TOOK_PART, Chronicle
from cellward.studies.workspace.health import Account, aggregator_accounts, health, in_plain_words
from cellward.studies.workspace.opening import Workspace

_ROUNDS, _LISTED = 120, 10
_COLOURS = {
    TOOK_PART: charts.GREEN,
    REJECTED: charts.RED,
    DECLINED: charts.AMBER,
    ABORTED: charts.GREY,
    "absent": charts.FAINT,
}


def show(workspace: Workspace) -> None:
    parts.header(
        "Federation and privacy", "Edges send noisy, secret shares. Only their sum is ever seen."
    )
    desks, chronicle = workspace.desks(), None
    statuses = desks.gather(lambda desk: desk.status()) if workspace.live else {}
    live = [account for entry in statuses.items() if (account := health(*entry).account)]
    parts.troubles(desks)
    with parts.errors_shown():
        if not live and (aggregator := workspace.sources.aggregator):
            live = aggregator_accounts(aggregator)
        chronicle = workspace.chronicle()
    _promise(workspace, chronicle, live)
    with parts.card("Rounds", f"Who took part in the last {_ROUNDS} at most."):
        if chronicle and chronicle.rounds:
            _rounds(chronicle)
        elif workspace.sources.aggregator:
            parts.empty("No round so far", "The aggregator's /health says what it is waiting for.")
        else:
            advice = "Name a run, or the state folder of the aggregator."
            parts.empty(
                "No log of rounds is open", advice, "cellward dashboard --aggregator FOLDER"
            )
    left, right = st.columns(2)
    with (
        left,
        parts.card("Ledgers", "Over all edges. A spent budget stops training, never detection."),
    ):
        _ledgers(live or workspace.accounts, periods=bool(live))
    with right, parts.card("Model versions"), parts.errors_shown():
        _models(workspace)
    with parts.card("What privacy and federation cost"), parts.errors_shown():
        _comparison(workspace)


def _promise(workspace: Workspace, chronicle: Chronicle | None, live: Sequence[Account]) -> None:
    tiles, sentence = [], None
    if promise := workspace.promise():
        spent, budget = promise
        scope = f"per {budget.unit} over all edges, with δ = {budget.delta:g}"
        tiles.append(Tile("Spent in this model's training", f"ε = {spent:.3g}", scope))
        sentence = in_plain_words(spent, budget.unit) + " That is for this training alone."
    elif workspace.run and workspace.run.record.budget is None:
        parts.notice(
            "The run was trained without privacy: its model may reveal its data.", "warning"
        )
    if live:
        most = max(live, key=lambda account: account.total)
        scope = f"per {most.unit} over all edges"
        year = max(account.spent for account in live)
        tiles.append(Tile(f"Spent {most.span}", f"ε = {year:.3g}", scope))
        tiles.append(Tile("Spent since the start", f"ε = {most.total:.3g}", scope))
        sentence = in_plain_words(most.total, most.unit) + " Every further training adds to it."
    if chronicle:
        aborted = sum(one.what == ABORTED for one in chronicle.setbacks)
        rejected = sum(one.what == REJECTED for one in chronicle.setbacks)
        last = f"the last at {when(chronicle.latest)}" if chronicle.latest else ""
        tiles += [
            Tile("Rounds summed", f"{chronicle.summed:,}", last),
            Tile("Edges", f"{len(chronicle.edges):,}", "and three trustees"),
            Tile(
                "Rejected updates",
                f"{rejected:,}",
                f"{counted(aborted, 'round')} aborted",
                "bad" * bool(rejected),
            ),
        ]
    if tiles:
        parts.tiles(*tiles)
    if sentence:
        parts.notice(sentence)


def _rounds(chronicle: Chronicle) -> None:
    numbers, edges, kinds = (
        sorted(chronicle.rounds)[-_ROUNDS:],
        sorted(chronicle.edges),
        list(_COLOURS),
    )
    outcomes = [[chronicle.rounds[n].get(edge, "absent") for n in numbers] for edge in edges]
    cells = Heatmap(
        x=numbers,
        y=[f"{charts.plain(edge)} " for edge in edges],
        z=[[kinds.index(outcome) for outcome in row] for row in outcomes],
        text=outcomes,
        zmin=0,
        zmax=len(kinds) - 1,
        colorscale=list(_COLOURS.values()),
        showscale=False,
        xgap=2,
        ygap=4,
        hovertemplate="%{y}in round %{x}: %{text}<extra></extra>",
    )
    side = {"type": "category", "autorange": "reversed", "showgrid": False}
    figure = Figure(
        cells, {"xaxis": {"type": "category", "nticks": 13, "title": "Round"}, "yaxis": side}
    )
    for kind, colour in _COLOURS.items():
        square = {"color": colour, "symbol": "square", "size": 11}
        figure.add_scatter(x=[None], y=[None], name=kind, mode="markers", marker=square)
    parts.chart(figure, "rounds", 95 + 26 * len(edges))
    if chronicle.setbacks:
        parts.table(
            [
                {
                    "Round": one.round,
                    "Time": when(one.time),
                    "Edge": one.edge,
                    "What": badge(
                        one.what, {REJECTED: "bad", DECLINED: "warning"}.get(one.what, "low")
                    ),
                    "Reason": one.reason,
                }
                for one in chronicle.setbacks[: -_LISTED - 1 : -1]
            ]
        )


def _ledgers(accounts: Sequence[Account], *, periods: bool) -> None:
    if not accounts:
        parts.empty(
            "No ledger is in sight",
            "A private run has one for each edge, and so has an edge that trains.",
        )
        return
    parts.table(
        [
            {
                "Edge": render("name", one.edge),
                "Unit": one.unit,
                f"ε spent {one.span}": render(
                    "meter", 1 - one.left, f"{one.spent:.2f} of {one.budget:g}"
                ),
                "Left ": f"{one.left:.0%}",
            }
            | ({"Since the start ": f"{one.total:.2f}"} if periods else {})
            for one in accounts
        ]
    )


def _models(workspace: Workspace) -> None:
    versions, current = workspace.versions()
    rows: list[parts.Row] = [
        {
            "Version": badge(f"{one.number}, current", "good")
            if one.number == current
            else one.number,
            "Published": when(one.time),
            "Rounds ": one.rounds,
            "Privacy": one.privacy,
        }
        for one in versions[: -_LISTED - 1 : -1]
    ]
    if not rows and (run := workspace.run):
        rows = [
            {
                "Version": badge(run.model.digest, "good"),
                "Weights ": f"{run.model.architecture.size:,}",
                "Rounds ": run.record.recipe.rounds,
                "Privacy": run.record.privacy,
            }
        ]
    if rows:
        parts.table(rows)
    else:
        parts.empty("No model so far", "One appears when the aggregator finishes a training.")


def _comparison(workspace: Workspace) -> None:
    if (comparison := workspace.comparison()) is None:
        parts.empty(
            "No comparison is open",
            "It sets this detector beside central, lone and non-private ones.",
            "cellward compare DATA --test LABELLED --out RUN",
        )
        return
    parts.note(comparison.caption)
    for column, figure in zip(st.columns(2), comparison.figures(), strict=False):
        with column:
            figure.for_each_trace(lambda one: one.update(y=list(map(charts.plain, one.y))))
            parts.chart(
                figure.update_layout(colorway=charts.PALETTE),
                f"compared-{figure.layout.title.text}",
                380,
            )
    parts.table(comparison.rows())
