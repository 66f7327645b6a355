"""One long training, during which each kind of party is killed or frozen in each phase."""

import json
import resource
import signal
import time

import numpy as np
import pytest

from cellward.federation.audit import AUDIT_LOG
from tests.federation.cluster import EDGES, TRUSTEES, Cluster, eventually
from tests.federation.traps import PHASES

DEADLINE = 2.5
"""Short, since each frozen party costs one. A healthy party that misses it fails no test."""
VICTIMS = {"edge": "south", "trustee": "trustee-3", "aggregator": "aggregator"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, make_table):
    with Cluster(tmp_path_factory.mktemp("faults"), make_table) as cluster:
        cluster.train(rounds=20_000)
        cluster.configure("aggregator", edge_seconds=DEADLINE, trustee_seconds=DEADLINE)
        cluster.start("aggregator", *TRUSTEES, *EDGES)
        await_full_round(cluster)
        yield cluster


def await_full_round(cluster):
    seen = len(cluster.happened("aggregator", "summed"))
    eventually(
        lambda: any(
            entry["edges"] == list(EDGES) and entry["task"] == "train"
            for entry in cluster.happened("aggregator", "summed")[seen:]
        )
    )


def last_ended(cluster):
    entries = cluster.events("aggregator")
    return max(entry["round"] for entry in entries if entry["event"] in ("summed", "aborted"))


def assert_sound(cluster):
    lines = (cluster.spy / "sums").read_text().split("\n")[:-1]
    sums = [json.loads(line) for line in lines]
    assert len({round for round, *_ in sums}) == len(sums)
    for round, edges, total in sums[-20:]:
        assert len(edges) >= 2
        np.testing.assert_array_equal(np.array(total, np.uint64), cluster.true_sum(round, edges))
    cluster.assert_no_budget_forgotten()
    cluster.assert_no_share_on_disk()


@pytest.mark.parametrize("fate", ["killed", "frozen"])
@pytest.mark.parametrize(("role", "phase"), [(r, phase) for r in PHASES for phase in PHASES[r]])
def test_the_round_is_correct_or_aborted_and_the_next_one_works(cluster, role, phase, fate):
    victim = VICTIMS[role]
    before = last_ended(cluster)
    eventually(cluster.arm(victim, phase, signal.SIGKILL if fate == "killed" else signal.SIGSTOP))
    if role == "edge":
        # The others go on without it.
        seen = len(cluster.happened("aggregator", "summed"))
        eventually(
            lambda: any(
                victim not in entry["edges"]
                for entry in cluster.happened("aggregator", "summed")[seen:]
            )
        )
    elif role == "trustee":
        eventually(
            lambda: any(e["round"] > before for e in cluster.happened("aggregator", "aborted"))
        )
    elif fate == "frozen":
        time.sleep(DEADLINE)
    if fate == "killed":
        cluster.restart(victim)
    else:
        cluster.thaw(victim)
    await_full_round(cluster)
    assert_sound(cluster)


@pytest.mark.parametrize("victim", VICTIMS.values())
def test_a_party_outlives_a_full_disk_and_goes_on_unaided(cluster, victim):
    process, seen = cluster.processes[victim], len(cluster.happened("aggregator", "declined"))
    # The audit log's next line fits only in part.
    torn = (cluster.state(victim) / AUDIT_LOG).stat().st_size + 10
    usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (torn, usual[1]))
    if victim in EDGES:
        eventually(lambda: cluster.happened("aggregator", "declined")[seen:])
    else:
        eventually(lambda: cluster.monitor(victim, "/health").status_code == 503)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
    await_full_round(cluster)
    cluster.await_health(victim)
    assert process.is_alive()
    assert cluster.events(victim)
    assert_sound(cluster)


def test_through_all_of_it_the_training_never_starts_over(cluster):
    cluster.restart("aggregator")
    await_full_round(cluster)
    tasks = [entry["task"] for entry in cluster.happened("aggregator", "summed")]
    assert tasks.count("count") == 1
    for name in ("aggregator", *TRUSTEES, *EDGES):
        assert "Traceback" not in cluster.log(name).read_text()
