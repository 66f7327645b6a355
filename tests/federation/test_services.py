"""A federation's ordinary life: train, resume, hand out models, roll back, and be looked after."""

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from cellward.aggregator.store import ModelStore
from cellward.cli.main import app
from cellward.detector.model import Model
from cellward.edge.keeper import current_model
from cellward.edge.recovery import LEDGER
from cellward.edge.service import EdgeSettings, run_edge
from cellward.errors import CellwardError
from cellward.federation.kit import ROSTER
from cellward.privacy.ledger import Ledger
from cellward.studies.workspace.health import aggregator_accounts
from servers.replica import bearer
from tests.federation.cluster import BUDGET, EDGES, POLICY, TRUSTEES, Cluster, eventually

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
    assert all(cluster.paid_steps(edge) <= ordered for edge in EDGES)
    whole, own = (Ledger(path).balance().total for path in (ledger, cluster.state("west") / LEDGER))
    assert 3 * own.of_all_time.mu_squared <= whole.of_all_time.mu_squared * (1 + 1e-9)


@pytest.mark.parametrize("name", ["aggregator", "trustee-1", "north"])
def test_each_service_tells_its_health_and_its_metrics(cluster, name):
    cluster.await_health(name)
    families = text_string_to_metric_families(cluster.monitor(name, "/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["cellward_round"] >= ROUNDS - 1
    assert values.get("cellward_model_version", 1) >= 1
    assert cluster.monitor(name, "/state/ledger.sqlite").status_code == 404


def test_an_edge_tells_its_verdict_and_its_load_only_for_the_token(cluster):
    def names(headers):
        families = text_string_to_metric_families(cluster.monitor("west", "/metrics", headers).text)
        return {family.name.removeprefix("cellward_") for family in families}

    public = {"healthy", "certificate_expiry_seconds", "round", "yearly_cap_left_ratio"}
    public |= {"epsilon", "epsilon_year", "epsilon_period"}
    assert names(None) == public | {"metrics_withheld"}
    assert names(bearer(cluster.state("west"))) > public | {"model_version", "events"}
    assert cluster.monitor("west", "/metrics", bearer(cluster.state("north"))).status_code == 401


def test_the_aggregator_is_told_how_many_trainings_are_left(cluster):
    (planned,) = cluster.happened("aggregator", "planned")
    left = planned["trainings_left"] - 1
    printed = command("models", cluster.settings("aggregator")).output
    assert f"{left} training(s) left" in printed
    assert "over all edges in the last 365 days" in printed
    (shown,) = aggregator_accounts(cluster.state("aggregator"))
    most = max(Ledger(cluster.state(edge) / LEDGER).spent() for edge in EDGES)
    assert (shown.spent, shown.total, shown.budget) == pytest.approx((most, most, 300))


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


def test_a_spent_budget_starts_no_training_and_edges_keep_their_model(cluster):
    kept = current_model(cluster.state("north"))
    for edge in EDGES:
        cluster.configure(edge, policy=POLICY | {"budget": {"epsilon": 10.0}})
        cluster.restart(edge)
    cluster.train(ROUNDS, label="once more")
    cluster.restart("aggregator")
    paid = list(map(cluster.paid_steps, EDGES))
    eventually(lambda: "Too few edges can pay" in cluster.monitor("aggregator", "/health").text)
    assert "0 training(s) left" in cluster.monitor("aggregator", "/health").text
    assert list(map(cluster.paid_steps, EDGES)) == paid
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


def test_scheduled_trainings_go_on_from_the_model_with_a_sample_and_despite_a_lying_trustee(
    tmp_path, make_table
):
    with Cluster(tmp_path, make_table) as daily:
        daily.train(ROUNDS, every_hours=24 * 366 * 100, partitioned=False)
        (daily.spy / "trustee-2 lie").write_text("last round")
        daily.start(*PARTIES)
        eventually(lambda: daily.happened("aggregator", "published"))
        daily.stop("aggregator")
        # As if that had been the turn before, and in a larger network.
        state, store = daily.state("aggregator"), ModelStore(daily.state("aggregator"))
        first = store.version(1)
        assert first.units == pytest.approx(120, abs=15)
        (state / "trainings" / first.training).rename(state / "trainings" / f"{first.training}0")
        earlier = first.changed(training=f"{first.training}0", units=20_000)
        earlier.save(store.folder(1) / "version.json")
        daily.start("aggregator")
        eventually(lambda: daily.happened("aggregator", "published")[1:])

    planned = daily.happened("aggregator", "planned")[-1]
    assert (planned["sample_rate"], planned["rounds"]) == (pytest.approx(2048 / 20_000), 1)
    assert "on top of model 1" in store.version(2).privacy
    assert store.version(2).units * planned["sample_rate"] < 40
    old, new = (Model.load(store.folder(number)) for number in (1, 2))
    fresh = old.architecture.initial_weights(0)
    assert np.linalg.norm(new.weights - old.weights) < np.linalg.norm(new.weights - fresh)


def test_no_edge_pays_for_a_training_that_a_stale_roster_would_abort(tmp_path, make_table):
    with Cluster(tmp_path, make_table) as stale:
        stale.configure("aggregator", sum={"cohort": 3})
        latest = (path := stale.folder / "west" / ROSTER).read_text()
        path.write_text(latest.replace(stale.roster.trustee_keys()[1], "09" + "00" * 31))
        stale.start(*PARTIES)
        eventually(lambda: "For west" in stale.monitor("aggregator", "/health").text)
        assert not any(map(stale.paid_steps, EDGES))
        path.write_text(latest)
        eventually(lambda: stale.happened("aggregator", "published"))
