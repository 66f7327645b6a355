"""A federation's ordinary life: train, resume, hand out models, roll back, and be looked after."""

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from cellward.aggregator.store import ModelStore
from cellward.cli.main import app
from cellward.detector.model import Model
from cellward.edge.guard import LEDGER
from cellward.edge.keeper import current_model
from cellward.edge.service import EdgeSettings, run_edge
from cellward.errors import CellwardError
from cellward.privacy.ledger import Ledger
from tests.federation.cluster import BUDGET, EDGES, TRUSTEES, Cluster, eventually

PARTIES = ("aggregator", *TRUSTEES, *EDGES)
ROUNDS = 12


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, make_table):
    """Has trained one model, through a crash of the aggregator."""
    with Cluster(tmp_path_factory.mktemp("services"), make_table) as cluster:
        cluster.train(ROUNDS, partitioned=False)
        cluster.start(*PARTIES)
        eventually(lambda: len(cluster.happened("aggregator", "summed")) >= 2)
        cluster.restart("aggregator")
        await_version(cluster, 1)
        yield cluster


def await_version(cluster, number):
    for edge in EDGES:
        eventually(lambda e=edge: getattr(current_model(cluster.state(e)), "version", 0) == number)


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def test_every_edge_keeps_the_model_with_a_threshold_of_its_own(cluster):
    published = Model.load(ModelStore(cluster.state("aggregator")).folder(1))
    kept = [current_model(cluster.state(edge)) for edge in ("north", "west")]
    for one in kept:
        np.testing.assert_array_equal(one.model.weights, published.weights)
    assert kept[0].threshold.value != kept[1].threshold.value


def test_a_crash_neither_restarts_the_training_nor_overdraws_its_budget(cluster):
    tasks = [entry["task"] for entry in cluster.happened("aggregator", "summed")]
    assert tasks.count("count") == 1
    assert ROUNDS - 1 <= tasks.count("train") <= ROUNDS
    (ledger,) = cluster.state("aggregator").glob(f"trainings/*/{LEDGER}")
    ordered = sum(plan.steps for plan in Ledger(ledger).plans())
    assert Ledger(ledger).spent() <= BUDGET["epsilon"]
    # Subscribers may hand over, so the federation pays as if one were at all three edges.
    assert all(3 * cluster.paid_steps(edge) <= ordered for edge in EDGES)


@pytest.mark.parametrize("name", ["aggregator", "trustee-1", "north"])
def test_each_service_tells_its_health_and_its_metrics(cluster, name):
    cluster.await_health(name)
    families = text_string_to_metric_families(cluster.monitor(name, "/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["cellward_round"] >= ROUNDS - 1
    assert values.get("cellward_model_version", 1) >= 1
    assert cluster.monitor(name, "/state/ledger.sqlite").status_code == 404


@pytest.mark.parametrize("name", ["aggregator", "trustee-1", "north"])
def test_the_doctor_finds_a_running_party_well(cluster, name):
    result = command("doctor", cluster.settings(name))
    assert result.exit_code == 0, result.output
    assert "unbroken" in result.output


def test_two_services_cannot_share_a_ledger(cluster):
    with pytest.raises(CellwardError, match="A running service uses"):
        run_edge(EdgeSettings.read(cluster.settings("north")))


def test_a_new_model_replaces_the_old_and_a_rollback_brings_that_back(cluster):
    first = current_model(cluster.state("north"))
    cluster.train(ROUNDS + 8, partitioned=False)
    cluster.restart("aggregator")
    await_version(cluster, 2)
    result = command("models", cluster.settings("aggregator"), "--roll-back", 1)
    assert "1 (current)" in result.output
    await_version(cluster, 1)
    assert current_model(cluster.state("north")).digest == first.digest


def test_a_spent_budget_ends_a_training_and_edges_keep_their_model(cluster):
    kept = current_model(cluster.state("north"))
    for edge in EDGES:
        cluster.configure(edge, policy={"cohort": 2, "budget": {"epsilon": 10.0}})
        cluster.restart(edge)
    cluster.train(ROUNDS, label="once more")
    cluster.restart("aggregator")
    eventually(lambda: "gave no model" in cluster.monitor("aggregator", "/health").text)
    assert cluster.happened("aggregator", "declined")[-1]["reason"] == "budget spent"
    assert current_model(cluster.state("north")).digest == kept.digest


def test_doctor_and_health_name_the_peer_that_is_missing(cluster):
    for missing, asking in (("trustee-2", "aggregator"), ("aggregator", "west")):
        cluster.stop(missing)
        result = command("doctor", cluster.settings(asking))
        assert result.exit_code == 1
        assert f"FAILED  {missing}" in result.output
        assert "start it" in result.output
    eventually(lambda: "out of reach" in cluster.monitor("west", "/health").text)


def test_a_training_that_still_waits_takes_in_an_edge_that_is_added(tmp_path, make_table):
    with Cluster(tmp_path, make_table) as waiting:
        waiting.start("aggregator")
        eventually(lambda: waiting.happened("aggregator", "training"))
        command("provision", "add", waiting.folder, "east")
        eventually(lambda: "east" in waiting.happened("aggregator", "training")[-1]["edges"])
