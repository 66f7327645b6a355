"""On the generator's network, with a model trained on the half hour before."""

from datetime import timedelta

import numpy as np
import pytest

import cellward
from cellward.alerts.drift import DriftWatch
from cellward.alerts.incidents import find_incidents
from cellward.datasets.generator import Scenario, write_network

CALM = Scenario(subscribers=400, minutes=20)
LATER = CALM.changed(start=CALM.start + timedelta(minutes=20))
SHIFT = {"shift_at": 5, "shift_traffic": 30, "shift_loss": 15}
FLOODS = ("syn", "udp")


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    write_network(CALM, folder / "calm.parquet")
    run = cellward.train(folder / "calm.parquet", folder / "run", private=False, edges=1)

    def score(**events):
        write_network(LATER.changed(**events), folder / "later.parquet")
        return cellward.score(run, folder / "later.parquet")

    return score


def accused(scores):
    return {incident.entity for incident in scores.incidents}


def unwatched(scores):
    threshold = scores.run.threshold.value
    return find_incidents(scores.telemetry, scores.ends, scores.values, threshold, 24)


def attackers(scores):
    table = scores.telemetry
    return {table.subscribers[owner] for owner in np.unique(table.subscriber[table.attack])}


def test_a_shift_of_everyone_is_one_drift_and_few_incidents(scored):
    scores = scored(**SHIFT)
    (drift,) = scores.drifts
    assert timedelta(minutes=4) < drift.start - LATER.start < timedelta(minutes=8)
    assert drift.severity == "high"
    assert len(unwatched(scores)) > 50
    assert len(scores.incidents) < len(unwatched(scores)) / 5


def test_a_mass_attack_is_no_drift(scored):
    scores = scored(attacks=FLOODS, attacker_share=0.75, attack_at=5, attack_minutes=15)
    assert scores.drifts == []
    assert len(accused(scores) & attackers(scores)) >= 0.95 * 300


def test_an_attack_by_everyone_is_critical_and_not_one_to_train_on(scored):
    (drift,) = scored(attacks=FLOODS, attacker_share=0.95, attack_at=5, attack_minutes=15).drifts
    assert drift.severity == "critical"
    assert "Either nearly all subscribers attack" in str(drift)


def test_a_slow_attack_does_not_lead_the_threshold_upwards(scored):
    slowly = {"ramp": True, "minutes": 60, "attack_at": 1, "attack_minutes": 59}
    scores = scored(attacks=FLOODS, attacker_share=0.5, **slowly)
    assert scores.drifts == []
    assert len(scores.incidents) == len(unwatched(scores)) > 50


def test_a_stream_in_batches_is_judged_as_the_file_is(scored):
    scores = scored(**SHIFT)
    owner, time = scores.telemetry.subscriber[scores.ends], scores.telemetry.time[scores.ends]
    whole, live = (DriftWatch(scores.run.threshold, 24, 15.0) for _ in range(2))
    order = np.argsort(time)
    parts = [
        live.discounted(owner[p], time[p], scores.values[p]) for p in np.array_split(order, 99)
    ]
    assert np.array_equal(
        np.concatenate(parts), whole.discounted(owner, time, scores.values)[order]
    )
    assert live.drifts == whole.drifts != []


def test_whoever_stands_out_from_a_drift_still_counts_and_the_threshold_comes_back(scored):
    threshold = scored().run.threshold
    step, owner = np.divmod(np.arange(100 * 100), 100)
    above = np.where(owner < 20, 60, 20) * (step < 50) + (owner == 99) + threshold.value
    scores = np.where((step >= 50) & (owner < 99), 0, above).astype(np.float32)
    counted = DriftWatch(threshold, 24, 15.0).discounted(owner, step * 5_000_000, scores)
    alerts = counted > threshold.value
    assert set(owner[alerts & (step >= 6) & (step < 50)]) == set(range(20))
    assert alerts[(owner == 99) & (step >= 66)].all()
