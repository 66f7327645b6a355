"""`explain`: why a run's detector scored some telemetry as it did."""

from typing import NamedTuple

import numpy as np

from cellward.alerts.incidents import micros, moment
from cellward.detector.explain.counterfactual import counterfactuals
from cellward.detector.explain.expectation import cut
from cellward.detector.explain.shares import shares_of
from cellward.detector.explain.wording import sentence
from cellward.errors import CellwardError
from cellward.federation.dialling import printable
from cellward.studies.run import AUDIT
from cellward.studies.scoring import Scores
from cellward.studies.workspace.chronicle import read_chronicle

Facts = dict[str, str]


class Account(NamedTuple):
    data: object
    """Fit for JSON."""
    blocks: list[Facts | list[Facts]]
    """The same in words: facts by name, and tables."""


def each_incident(scores: Scores) -> Account:
    blocks: list[Facts | list[Facts]] = [
        {
            "Incident": one.id,
            "Subscriber": printable(one.entity),
            "Since": f"{one.start:%Y-%m-%d %H:%M:%S} UTC",
            "Why": one.explanation.sentence if one.explanation else "",
        }
        for one in scores.incidents
    ]
    data = [one.model_dump(mode="json") for one in scores.incidents]
    return Account(data, blocks or [{"Incidents": "none: --subscriber explains any score"}])


def in_depth(
    scores: Scores, *, incident: str | None = None, subscriber: str | None = None
) -> Account:
    """All about the window with the highest score, of an incident or of a subscriber."""
    model, telemetry = scores.run.model, scores.telemetry
    end = _highest(scores, incident, subscriber)
    cell = None if telemetry.cell is None else telemetry.cells[telemetry.cell[end]]
    threshold = scores.run.threshold.of(cell)
    from cellward.detector.explain.deep import METHODS

    (window,) = windows = cut(telemetry.values, np.array([end]), model.architecture.window)
    (shares,) = shares_of(model, windows)
    score = float(model.score(window, np.array([len(window) - 1]))[0])
    points = {name: method(model, window) for name, method in METHODS.items()}
    changes = counterfactuals(model, window, threshold)
    entity, time = (
        telemetry.subscribers[telemetry.subscriber[end]],
        moment(int(telemetry.time[end])),
    )
    why = sentence(model, window, shares)
    data = {
        "entity": entity,
        "time": time.isoformat(),
        "score": score,
        "threshold": threshold,
        "sentence": why,
        "activity": shares.activity,
        "steps": shares.steps.tolist(),
        **{
            name.lower().replace(" ", "_"): dict(zip(model.features, own.tolist(), strict=True))
            for name, own in ({"shares": shares.kpis} | points).items()
        },
        "counterfactuals": [one._asdict() | {"window": one.window.tolist()} for one in changes],
    }
    facts = {
        "Subscriber": printable(entity),
        "Window's end": f"{time:%Y-%m-%d %H:%M:%S} UTC",
        "Score": f"{score:.3g}, against a threshold of {threshold:.3g}",
        "Why": why,
    } | {f"Counterfactual {n}": one.sentence for n, one in enumerate(changes, start=1)}
    table = [
        {"KPI": model.features[kpi], "Share": f"{shares.kpis[kpi] * (1 - shares.activity):.0%}"}
        | {name: f"{own[kpi]:z.2f}" for name, own in points.items()}
        for kpi in np.argsort(-shares.kpis)
    ]
    return Account(data, [facts, table])


def overall(scores: Scores) -> Account:
    """A surrogate tree, the KPIs' importance here, and across the edges if training released it."""
    from cellward.detector.explain.surrogate import importance, surrogate

    run, telemetry = scores.run, scores.telemetry
    tree = surrogate(run.model, telemetry, scores.ends, scores.alerts)
    here = importance(run.model, telemetry.values, scores.ends, scores.alerts)
    log = run.folder / AUDIT
    summed = read_chronicle(log).importance if log.is_file() else None
    data = {
        "fidelity": tree.fidelity,
        "leaves": [leaf._asdict() for leaf in tree.leaves],
        "importance": here,
        "importance_across_edges": summed and summed._asdict(),
    }
    matched = f"{tree.alerts_matched:.1%} of alerts and {tree.quiet_matched:.1%} of quiet windows"
    rules = [
        {
            "The tree says": "alert" if leaf.alert else "quiet",
            "When": " and ".join(leaf.conditions) or "always",
            "Of alerts": f"{leaf.alerts:.1%}",
            "Of quiet windows": f"{leaf.quiet:.1%}",
        }
        for leaf in tree.leaves
    ]
    kpis = [
        {"KPI": kpi, "In the alerts here": f"{share:.0%}"}
        | ({"Across edges": f"{summed.shares[kpi]:.0%} ± {2 * summed.noise:.0%}"} if summed else {})
        for kpi, share in sorted(here.items(), key=lambda item: -item[1])
    ]
    return Account(data, [{"Fidelity": f"{tree.fidelity:.1%}: it matches {matched}"}, rules, kpis])


def _highest(scores: Scores, incident: str | None, subscriber: str | None) -> int:
    telemetry, within = scores.telemetry, np.ones(len(scores.ends), bool)
    if incident is not None:
        found = next((one for one in scores.incidents if one.id == incident), None)
        if found is None:
            raise CellwardError(
                "This data has no such incident: without --incident, all are listed."
            )
        subscriber, time = found.entity, telemetry.time[scores.ends]
        within = (micros(found.start) <= time) & (time <= micros(found.end))
    owner = telemetry.subscribers.index(subscriber) if subscriber in telemetry.subscribers else -1
    own = np.flatnonzero(within & (telemetry.subscriber[scores.ends] == owner))
    if not len(own):
        raise CellwardError(
            "This data has no full window of that subscriber: check the identifier."
        )
    return int(scores.ends[own[np.argmax(scores.values[own])]])
