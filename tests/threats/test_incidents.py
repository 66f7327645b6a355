from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

from cellward.alerts.incidents import raising_rows
from cellward.alerts.store import IncidentStore
from cellward.arrays import signed_exp
from cellward.errors import CellwardError
from cellward.studies.scoring import score, score_telemetry
from cellward.studies.threats import train_threats
from cellward.threats.clusters import as_classifier, fit_clusters
from cellward.threats.examples import BENIGN, KINDS, OTHER, UNKNOWN, gather, judged_incidents
from cellward.threats.naming import Namer, named
from cellward.threats.settings import ThreatSettings
from cellward.threats.summary import summarise


@pytest.fixture(scope="module")
def clusters(labelled):
    return fit_clusters(gather(labelled, 24))


@pytest.fixture(scope="module")
def raised(detector, unseen):
    """The unseen network's incidents, and what each really is."""
    incidents = score_telemetry(detector, unseen).incidents
    return incidents, np.array(KINDS)[unseen.kind[raising_rows(incidents, unseen, 24)]]


def labels(clusters, telemetry):
    examples = gather(telemetry, 24)
    classifier = as_classifier(telemetry.mapping.features, clusters)
    return examples.label, np.array(classifier.classify(signed_exp(examples.logs)).labels)


def test_floods_and_surges_are_told_apart_on_another_network(clusters, unseen):
    assert f1_score(*labels(clusters, unseen), labels=KINDS[:6], average="macro") > 0.9


@pytest.mark.parametrize("kind", KINDS[1:6])
def test_most_of_a_kind_that_was_left_out_is_unknown(clusters, unseen, kind):
    truth, given = labels([one for one in clusters if one.label != kind], unseen)
    assert np.mean(given[truth == kind] == UNKNOWN) > 0.5


def test_a_few_odd_rows_do_not_move_a_summary():
    values = np.full((24, 1), 100, np.float32)
    values[:3], values[-4:] = 0, 1e9
    assert summarise(values, np.array([23]), 24) == pytest.approx(100)


def test_a_run_with_a_classifier_labels_its_incidents(run, networks, raised):
    incidents, truth = raised
    assert not any(incident.threat for incident in incidents)
    assert "SYN flood" in train_threats(run, networks[0]).summary()["Learnt (examples)"]
    scores = score(run, networks[1])
    threats = [incident.threat for incident in scores.incidents]
    assert np.mean([threat.label for threat in threats] == truth) > 0.8

    namer = Namer(ThreatSettings(classifier=run.folder / "threats"))
    assert [one.threat for one in namer.named(incidents, scores.telemetry, 24)] == threats
    with pytest.raises(CellwardError, match="--overwrite"):
        train_threats(run, networks[0])


def test_verdicts_alone_teach_a_new_name(run, networks, raised, tmp_path):
    incidents, truth = raised
    store = IncidentStore(run.folder / "local" / "incidents.sqlite")
    store.record(closed=incidents)
    ids = np.array([incident.id for incident in incidents])
    store.set_state(ids[truth == "ICMP flood"][::2].tolist(), "resolved", "a", "Threat: ping storm")
    store.set_state(ids[truth == "SYN flood"].tolist(), "false_positive", "a")
    store.set_state(ids[truth == "DNS flood"].tolist(), "resolved", "a", "no threat: to us")
    unlabelled = tmp_path / "unlabelled.parquet"
    pl.read_parquet(networks[1]).drop("attack", "attack_number", "malicious").write_parquet(
        unlabelled
    )

    trained = train_threats(run, unlabelled)
    assert set(trained.examples) == {"ping storm", BENIGN, OTHER}
    assert trained.examples[BENIGN] == np.sum(truth == "SYN flood")
    given = np.array([incident.threat.label for incident in score(run, unlabelled).incidents])
    assert np.mean(given[truth == "ICMP flood"][1::2] == "ping storm") > 0.8


def test_a_verdict_overrules_the_labels_of_its_rows(unseen, raised, tmp_path):
    incidents, truth = raised
    cleared = incidents[np.flatnonzero(truth == "SYN flood")[0]]
    store = IncidentStore(tmp_path / "incidents.sqlite")
    store.record(closed=[cleared])
    store.set_state([cleared.id], "false_positive", "a")
    owner = unseen.subscribers.index(cleared.entity)
    before, after = gather(unseen, 24), gather(unseen, 24, list(judged_incidents(store)))
    assert "SYN flood" in before.label[before.subscriber == owner]
    assert set(after.label[after.subscriber == owner]) == {BENIGN}


def test_labels_without_kinds_give_one_kind_of_attack(labelled):
    assert set(Counter(gather(replace(labelled, kind=None), 24).label)) == {BENIGN, OTHER}


def test_too_few_labels_leave_the_run_as_it_was(run, networks, tmp_path):
    quiet = tmp_path / "quiet.parquet"
    pl.read_parquet(networks[0]).filter(malicious=0).write_parquet(quiet)
    with pytest.raises(CellwardError, match="two labels"):
        train_threats(run, quiet)
    assert not (run.folder / "threats").exists()


def test_an_incident_is_left_alone_without_its_rows(clusters, unseen, raised, classifier):
    incidents = raised[0][:3]
    own = as_classifier(unseen.mapping.features, clusters)
    assert named(incidents, unseen.take(unseen.time < 0), 24, own) == incidents
    with pytest.raises(CellwardError, match="needs the feature Flow Duration"):
        named(incidents, unseen, 24, classifier)
