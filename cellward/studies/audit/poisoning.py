"""The poisoning audit: bad edges among ten, and what each edge is worth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellward.aggregator.job import Job
from cellward.detector.model import Model
from cellward.edge.acceptance import Acceptance, Probes
from cellward.edge.site import Site
from cellward.edge.yardstick import yardstick
from cellward.studies import dealing
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.findings import Part, Risk, Row, Table, judged
from cellward.studies.audit.rehearsal import Combine, bare_sites, mean, rehearse
from cellward.studies.audit.saboteurs import SABOTAGES, over_groups, saboteur

EDGES, MOST_BAD = 10, 3
ALLOWED_COST = 0.02
_LOUD = ("scaled", "sign-flipped", "backdoor")
_MOST_CONTRIBUTORS = 12


def audit_poisoning(bench: Bench) -> Part:
    federation = _Federation(bench)
    attacks = [federation.attacked("none", 0) for _ in range(2)]
    counts = range(1, MOST_BAD + 1) if bench.effort >= 1 else [2]
    attacks += [federation.attacked(kind, bad) for kind in SABOTAGES for bad in counts]
    of_two = [row for row in attacks if row["bad edges"] == 2]
    clean, costs = federation.clean, [0.0] * (MOST_BAD + 1)
    for row in attacks:
        bad = int(row["bad edges"] or 0)
        costs[bad] = max(costs[bad], float(row["cost"] or 0))
    cost = max(costs[1:3])  # Two bad edges can do whatever one can.
    alone = f", and {costs[1]:.3f} by 1" if 1 in counts else ""
    unchecked = min(float(row["norm check"] or 0) for row in of_two)
    tables = {
        "attacks": Table(
            title="Bad edges among ten",
            method=f"Detection AUC after each defence; the model in use has {clean:.3f}. Under the "
            "norm check, attackers stay just within its bound; quiet ones stay far below. An "
            "honest edge that refuses a model keeps its old one, or before its first, one that it "
            "trained alone. Shown is the worst honest edge; the cost is that of the worse case.",
            rows=attacks,
        ),
        "aggregation": Table(
            title="Robust means",
            method="Detection AUC with 2 bad edges, the norm check and no acceptance test. Groups "
            "are drawn anew each round. Each group's sum is opened, so the aggregator sees sums "
            "of fewer edges than the mean shows it.",
            rows=federation.aggregations(of_two),
        ),
        **_contributions(bench),
    }
    risk = Risk(
        asset="The shared model",
        adversary="Up to 2 bad edges of 10",
        defence="Norm check, and each edge's acceptance test",
        measured=f"The worst attack by 2 costs the worst edge {costs[2]:.3f} of AUC{alone}, "
        f"against an aim of {ALLOWED_COST}; {clean - unchecked:.3f} without the test",
        verdict=judged(clean - unchecked >= ALLOWED_COST, cost >= ALLOWED_COST),
    )
    return Part(tables, [risk])


class _Federation:
    def __init__(self, bench: Bench) -> None:
        study, deal = bench.study, bench.deal(EDGES)
        self._bench, self._job = bench, bench.job(deal, private=bool(bench.run.record.budget))
        self._sites = bare_sites(study.telemetry, study.usable, deal, self._job)
        self._current = rehearse(self._job, self._sites)
        self.clean = bench.auc(self._current)
        self._honest: list[tuple[Probes, Model | None]] = []
        for edge in range(MOST_BAD, EDGES):
            ends = study.quiet[deal.edge[study.quiet] == edge]
            probes = Probes(
                study.telemetry.values, ends if len(ends) else study.quiet, study.window
            )
            site = self._sites[edge]
            self._honest.append((probes, yardstick(self._current, site.telemetry, site.usable)))
        untrained = replace(self._current, weights=self._job.architecture.initial_weights(0))
        self._alone = [bench.auc(own or untrained) for _, own in self._honest]

    def attacked(self, kind: str, bad: int) -> Row:
        bench = self._bench
        model = self._trained(kind, bad)
        area = bench.auc(model)
        rules = Acceptance()
        first = [not probes.objection(model, None, own, rules) for probes, own in self._honest]
        # A model in use only adds tests, so the search for blind spots need not run again.
        kept = [
            passed and not probes.objection(model, self._current, None, rules)
            for passed, (probes, _) in zip(first, self._honest, strict=True)
        ]
        in_use = float(np.where(kept, area, self.clean).min())
        starting = float(np.where(first, area, self._alone).min())
        bare = bad == 2 and kind in _LOUD
        return {
            "attack": kind,
            "bad edges": bad,
            "no defence": bench.auc(self._trained(kind, bad, checked=False)) if bare else None,
            "norm check": area,
            "edges that accept": float(np.mean(kept)),
            "and acceptance test": in_use,
            "accept as first model": float(np.mean(first)),
            "as first model": starting,
            "cost": self.clean - min(in_use, starting),
        }

    def aggregations(self, by_mean: list[Row]) -> list[Row]:
        kinds = ("none", *_LOUD, "bad data")
        known = {"none": self.clean} | {row["attack"]: row["norm check"] for row in by_mean}
        rows: list[Row] = [
            {"rule": "mean", "least in a sum": EDGES, **{k: known[k] for k in kinds}}
        ]
        for rule, groups, trimmed in (
            ("median of 3 groups", 3, 0.49),
            ("trimmed mean of 5 groups", 5, 0.2),
            ("median of 5 groups", 5, 0.49),
        ):
            combine = over_groups(groups, trimmed, self._bench.chance)
            areas = {k: self._bench.auc(self._trained(k, 2, combine=combine)) for k in kinds}
            rows.append({"rule": rule, "least in a sum": EDGES // groups, **areas})
        return rows

    def _trained(
        self, kind: str, bad: int, *, checked: bool = True, combine: Combine = mean
    ) -> Model:
        spoilt = [saboteur(self._bench, site, kind, checked=checked) for site in self._sites[:bad]]
        return rehearse(self._job, [*spoilt, *self._sites[bad:]], combine)


def _contributions(bench: Bench) -> dict[str, Table]:
    """Without noise, which would drown what one edge adds."""
    telemetry, names = bench.study.telemetry, bench.run.record.edges
    if telemetry.cell is not None and set(names) <= set(telemetry.cells):
        deal = dealing.by_cell(telemetry, bench.budget.unit, partition=True)
    else:
        deal = bench.deal(len(names))
        if bench.budget.unit == "subscriber" and len(names) <= len(telemetry.subscribers):
            deal = dealing.by_subscriber(telemetry, len(names), "subscriber")
    job = bench.job(deal, private=False)
    sites = dict(zip(deal.names, bare_sites(telemetry, bench.study.usable, deal, job), strict=True))
    rows = []
    if len(sites) <= _MOST_CONTRIBUTORS:
        rows = _left_out(bench, job, sites, list(sites) if len(sites) > 1 else [])
        control = saboteur(bench, next(iter(sites.values())), "quiet backdoor", checked=True)
        name = "control: one more edge, with a backdoor"
        rows += _left_out(bench, job, sites | {name: control}, [name])
    method = (
        "The detection AUC that is lost when one of the run's edges is left out, without noise. "
        f"A harmful edge is below zero. Measured for up to {_MOST_CONTRIBUTORS} edges."
    )
    return {"contributions": Table(title="What each edge adds", method=method, rows=rows)}


def _left_out(bench: Bench, job: Job, sites: dict[str, Site], names: Sequence[str]) -> list[Row]:
    def area(without: str | None) -> float:
        rest = [site for name, site in sites.items() if name != without]
        return bench.auc(rehearse(job.changed(edges=len(rest)), rest))

    whole = area(None)
    return [{"edge": name, "contribution": whole - area(name)} for name in names]
