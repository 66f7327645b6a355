"""How faithful and how quick the explanations are: `python -m benchmarks explanations RUN DATA`.

One KPI of a quiet benign window is multiplied. Among the windows that then alert, a method is
right if it ranks that KPI first.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

from cellward.arrays import Doubles, Floats
from cellward.cli.terminal import show_table
from cellward.detector.explain.counterfactual import counterfactuals
from cellward.detector.explain.deep import METHODS
from cellward.detector.explain.expectation import cut
from cellward.detector.explain.shares import score_scaled, shares_of
from cellward.detector.model import Model
from cellward.detector.scaling import scale
from cellward.edge.holdout import benign
from cellward.studies.scoring import Scores, score

FACTORS = (0, 0.01, 10, 100, 1000)
RANKINGS: dict[str, Callable[[Model, Floats], Doubles]] = {
    "Free": lambda model, window: next(shares_of(model, window[None])).kpis,
    **METHODS,
}


def planted(scores: Scores, factor: float, count: int) -> list[tuple[Floats, int]]:
    """Up to `count` windows that alert only since the KPI beside them was multiplied."""
    model, draw = scores.run.model, np.random.default_rng(0)
    quiet = scores.ends[~scores.alerts & benign(scores.telemetry)[scores.ends]]
    windows = cut(scores.telemetry.values, draw.choice(quiet, 20_000), model.architecture.window)
    kpis = draw.integers(len(model.features), size=len(windows))
    windows[np.arange(len(windows)), :, kpis] *= factor
    alerting = np.flatnonzero(score_scaled(model, scale(windows)) > scores.run.threshold.value)
    return [(windows[case], int(kpis[case])) for case in alerting[:count]]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data")
    parser.add_argument("--cases", type=int, default=200, help="for each factor")
    given = parser.parse_args(arguments)
    scores = score(given.run, given.data)
    model, threshold = scores.run.model, scores.run.threshold.value
    cases = {factor: planted(scores, factor, given.cases) for factor in FACTORS}

    def clears(window: Floats, _: int) -> bool:
        found = counterfactuals(model, window, threshold)
        last = np.array([len(window) - 1])
        return bool(found) and all(model.score(one.window, last)[0] <= threshold for one in found)

    def first(rank: Callable[[Model, Floats], Doubles]) -> Callable[[Floats, int], bool]:
        return lambda window, kpi: int(rank(model, window).argmax()) == kpi

    rows = []
    tests = {name: first(rank) for name, rank in RANKINGS.items()} | {"Counterfactual": clears}
    for name, test in tests.items():
        row, seconds = {"method": name}, []
        for factor, own in cases.items():
            right = 0
            for case in own:
                start = time.perf_counter()
                right += test(*case)
                seconds.append(time.perf_counter() - start)
            row[f"× {factor:g}"] = f"{right} of {len(own)}"
        times = {"median ms": np.median(seconds), "slowest ms": max(seconds)}
        rows.append(row | {key: f"{1000 * value:.0f}" for key, value in times.items()})
    show_table(rows)
