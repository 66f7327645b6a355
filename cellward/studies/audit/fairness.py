"""The fairness audit: who is falsely accused, and who gets away, group by group."""

from dataclasses import dataclass

import numpy as np

from cellward.arrays import Doubles, Flags, Floats, Indices
from cellward.detector.model import Model
from cellward.detector.threshold import Aim, fit_threshold
from cellward.edge.holdout import lots
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.findings import Part, Risk, Row, Table, Verdict
from cellward.studies.audit.rehearsal import bare_sites, rehearse
from cellward.studies.study import FEWEST_SUBSCRIBERS

ALLOWED_RATIO = 1.25
MOST_GROUPS = 100
_RATE = 0.01
"""Of false alarms. A run's own may be lower, and leave too few in a group to compare."""
_RESAMPLES = 1000
_FEWEST_WINDOWS = 1000
"""Benign ones in each half. With fewer, a rate of 1% is ten alerts from perhaps one odd row."""
_STRETCH = 2
"""In windows. Every other stretch of a subscriber's rows fits the thresholds."""


@dataclass(frozen=True)
class Grouping:
    column: str
    names: tuple[str, ...]
    group: Indices
    """(rows,) of the judged telemetry."""


def by_traffic(bench: Bench) -> Grouping:
    """Thirds of the subscribers by their benign volume: a stand-in for the type of device."""
    rows, calm = bench.judge.telemetry, ~bench.judge.labels
    volume = np.log1p(np.abs(rows.values)).mean(1)
    seen = np.bincount(rows.subscriber, calm)
    level = np.bincount(rows.subscriber, volume * calm) / seen.clip(1)
    third = np.digitize(level, np.quantile(level[seen > 0], [1 / 3, 2 / 3]))
    # Who only ever attacks has no ordinary traffic to go by.
    group = np.where(seen > 0, third, 3)[rows.subscriber]
    return Grouping("traffic", ("light", "medium", "heavy", "never benign"), group)


def audit_fairness(bench: Bench, groupings: list[Grouping]) -> Part:
    private = bench.run.record.budget is not None
    deal = bench.deal(min(len(bench.run.record.edges), 10))
    job = bench.job(deal, private=not private)
    twin = rehearse(job, bare_sites(bench.study.telemetry, bench.study.usable, deal, job))
    models = {"private": bench.run.model, "not private": twin}
    if not private:
        models = {"not private": bench.run.model, "private": twin}
    halves = {name: Halves(bench, model) for name, model in models.items()}
    tables, risks = {}, []
    for grouping in groupings:
        rows: list[Row] = []
        ratios = []
        for name, half in halves.items():
            for own in (False, True):
                found, ratio = half.rates(grouping, own_thresholds=own)
                rule = "by group" if own else "one"
                rows += [{"model": name, "thresholds": rule, **row} for row in found]
                ratios.append(ratio)
        tables[grouping.column] = Table(
            title=f"False alarms and detection by {grouping.column}",
            method=f"Thresholds are fitted for {_RATE:.0%} of false alarms on every other stretch "
            "of each subscriber's rows, and judged on the rest. "
            "The 95% intervals resample subscribers. A group with under "
            f"{_FEWEST_WINDOWS:,} benign windows in a half keeps the one threshold, and is not "
            "ranked.",
            rows=rows,
        )
        risks.append(_risk(grouping.column, *ratios[:2]))
    return Part(tables, risks)


def _risk(column: str, one: float | None, own: float | None) -> Risk:
    about = {"asset": f"Equal treatment by {column}", "adversary": "None: bias"}
    defence = "A threshold for each group"
    if one is None or own is None:
        measured = "Fewer than two groups are large enough, or there is no false alarm"
        return Risk(**about, defence=defence, measured=measured, verdict="inconclusive")
    measured = (
        f"The worst group has {own:.2f} times the false alarms of all, against an aim of "
        f"{ALLOWED_RATIO}; {one:.2f} times with one threshold"
    )
    verdict: Verdict = "unused" if own <= ALLOWED_RATIO else "fails"
    verdict = "holds" if one <= ALLOWED_RATIO else verdict
    return Risk(**about, defence=defence, measured=measured, verdict=verdict)


class Halves:
    """A model's scores, in windows that fit thresholds and windows that share no row with them."""

    def __init__(self, bench: Bench, model: Model) -> None:
        judge, window = bench.judge, bench.study.window
        rows, length = judge.telemetry, _STRETCH * window
        position = np.arange(len(rows.time)) - np.searchsorted(rows.subscriber, rows.subscriber)
        # Subscribers are staggered, so that neither half misses a moment such as a flash crowd.
        position += lots(rows, b"fairness")[rows.subscriber] % (2 * length)
        self.ends = ends = judge.ends[position[judge.ends] % length >= window - 1]
        self.scores: Floats = model.score(rows.values, ends)
        self.attack, self.fitting = judge.labels[ends], position[ends] // length % 2 == 0
        few = len(np.unique(rows.subscriber)) < FEWEST_SUBSCRIBERS
        self._cluster = ends // length if few else rows.subscriber[ends]
        self._chance = bench.chance

    def rates(self, grouping: Grouping, *, own_thresholds: bool) -> tuple[list[Row], float | None]:
        """A row for all and for each group, and the worst group's false alarms over all's."""
        group, calm = grouping.group[self.ends], ~self.attack
        members = {"all": np.ones(len(group), bool)}
        members |= {f"{grouping.names[g]} ": group == g for g in np.unique(group)}
        large = [
            name
            for name, own in list(members.items())[1:]
            if np.bincount(self.fitting[own & calm], minlength=2).min() >= _FEWEST_WINDOWS
        ]
        thresholds = dict.fromkeys(members, self._threshold(members["all"]))
        if own_thresholds:
            thresholds |= {name: self._threshold(members[name]) for name in large}
        limit = np.empty(len(group))
        for name, own in members.items():
            limit[own] = thresholds[name]
        alerts = self.scores > limit
        rows: list[Row] = []
        false = {}
        for name, own in members.items():
            false[name], false_range = self._rate(alerts, own & calm & ~self.fitting)
            found, found_range = self._rate(alerts, own & self.attack & ~self.fitting)
            whole = false["all"]
            rows.append(
                {
                    "group": name.removesuffix(" "),
                    "threshold": None if name == "all" and own_thresholds else thresholds[name],
                    "false alarms": false[name],
                    "95% of false alarms": false_range,
                    "times all": (false[name] or 0) / whole if whole and name in large else None,
                    "detection": found,
                    "95% of detection": found_range,
                }
            )
        ratios = [float(row["times all"]) for row in rows if row["times all"] is not None]
        return rows, max(ratios) if len(ratios) > 1 else None

    def _threshold(self, own: Flags) -> float:
        scores = self.scores[own & self.fitting & ~self.attack]
        return fit_threshold(scores, scores[:0], Aim(false_alarm_rate=_RATE)).value

    def _rate(self, alerts: Flags, among: Flags) -> tuple[float | None, str | None]:
        if not among.any():
            return None, None
        low, high = interval(alerts[among], self._cluster[among], self._chance)
        return float(alerts[among].mean()), f"{low:.4f} to {high:.4f}"


def interval(alerts: Flags, cluster: Indices, chance: np.random.Generator) -> Doubles:
    """(2,) the 95% bootstrap interval of a rate. A cluster's windows overlap, so it is one draw."""
    member = np.unique(cluster, return_inverse=True)[1]
    raised, windows = np.bincount(member, alerts), np.bincount(member)
    draws = (chance.integers(len(windows), size=len(windows)) for _ in range(_RESAMPLES))
    return np.quantile([raised[one].sum() / windows[one].sum() for one in draws], [0.025, 0.975])
