"""How well incidents are named on a synthetic network that neither model has seen.

A default detector raises the incidents. The classifier learns from another network.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import cellward
from cellward.alerts.incidents import raising_rows
from cellward.arrays import signed_exp
from cellward.datasets.generator import ATTACKS, Scenario, write_network
from cellward.studies.scoring import Scores
from cellward.studies.threats import train_threats
from cellward.threats.classifier import Classifier
from cellward.threats.examples import KINDS, gather
from cellward.threats.naming import named

FLOODS = ATTACKS[:5]
_UNSEEN = Scenario(subscribers=1500, minutes=20, seed=32, attacks=ATTACKS, attacker_share=0.2)
_LABELLED = Scenario(subscribers=1500, minutes=16, seed=31, attacks=FLOODS, attacker_share=0.2)
_FEDERATION = _LABELLED.changed(subscribers=8000, minutes=5, attacker_share=0.75)
_PRIVATE_RUNS = 5


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks threats", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(Path(folder))
    lines = (f"{name}: {value}" for name, value in figures.items())
    print(json.dumps(figures, indent=2) if options.json else "\n".join(lines))


def measure(folder: Path) -> dict[str, object]:
    def network(scenario: Scenario) -> Path:
        write_network(scenario, path := folder / "network.parquet")
        return path

    benign = _UNSEEN.changed(attacks=(), start="2025-01-06T11:30:00")
    run = cellward.train(network(benign), folder / "run")
    scores = cellward.score(run, network(_UNSEEN))
    assert scores.telemetry.kind is not None
    raised = raising_rows(scores.incidents, scores.telemetry, run.model.architecture.window)
    truth = np.array(KINDS)[scores.telemetry.kind[raised]]

    def taught(scenario: Scenario, epsilon: float | None = None) -> Classifier:
        return train_threats(run, network(scenario), epsilon=epsilon, overwrite=True).classifier

    figures: dict[str, object] = {"data": "synthetic", "incidents": Counter(truth.tolist())}
    private = [taught(_FEDERATION, epsilon=1) for _ in range(_PRIVATE_RUNS)]
    figures["private_epsilon_1"] = [
        _judged(truth, _labels(scores, classifier), len(FLOODS)) for classifier in private
    ]
    for name, classifier in {
        "local": taught(_LABELLED),
        "local_10_attackers_a_kind": taught(_LABELLED.changed(attacker_share=1 / 30)),
    }.items():
        figures[name] = _judged(truth, _labels(scores, classifier), len(FLOODS))
    # Low and slow raises hardly any incident, so it is judged on the windows of its rows.
    windows = gather(scores.telemetry, run.model.architecture.window)
    classifier = taught(_LABELLED.changed(attacks=ATTACKS, attacker_share=0.24))
    given = np.array(classifier.classify(signed_exp(windows.logs)).labels)
    figures["windows_with_low_and_slow"] = _judged(windows.label, given, len(ATTACKS))
    for number, flood in enumerate(FLOODS, 1):
        others = [other for other in FLOODS if other != flood]
        for name, scenario, epsilon in (("", _LABELLED, None), ("_private", _FEDERATION, 1)):
            share = scenario.attacker_share * len(others) / len(FLOODS)
            classifier = taught(scenario.changed(attacks=others, attacker_share=share), epsilon)
            given = _labels(scores, classifier)[truth == KINDS[number]]
            figures[f"left_out_{flood}{name}"] = Counter(given.tolist())
    return figures


def _labels(scores: Scores, classifier: Classifier) -> np.ndarray:
    window = scores.run.model.architecture.window
    incidents = named(scores.incidents, scores.telemetry, window, classifier)
    return np.array([incident.threat and incident.threat.label for incident in incidents])


def _judged(truth: np.ndarray, given: np.ndarray, attacks: int) -> dict[str, object]:
    """Over the incidents of the kinds that were taught. "unknown" counts as a miss."""
    kinds = [kind for kind in KINDS[: attacks + 1] if kind in truth]
    taught = np.isin(truth, kinds)
    each = f1_score(truth[taught], given[taught], labels=kinds, average=None)
    mistakes = zip(truth[truth != given], given[truth != given], strict=True)
    return {
        "macro_f1": round(float(each.mean()), 3),
        "f1": dict(zip(kinds, each.round(3).tolist(), strict=True)),
        "mistakes": Counter(f"{true} as {label}" for true, label in mistakes),
    }
