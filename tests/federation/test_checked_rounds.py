"""Real edges and trustees, each trustee with its own MP-SPDZ party."""

import signal
from pathlib import Path

import pytest

from cellward.mpc.refusals import RoundAborted
from tests.federation.cluster import TRUSTEES, Cluster, confined_mpspdz, eventually, impostor_among
from tests.federation.traps import IN_MPSPDZ

DEADLINE = 10


@pytest.fixture(scope="module")
def shared(tmp_path_factory, make_table):
    folder = tmp_path_factory.mktemp("checked")
    with confined_mpspdz() as launcher, Cluster(folder, make_table) as cluster:
        for name in TRUSTEES:
            party = {"launcher": launcher, "seconds": DEADLINE}
            cluster.configure(name, engine="mpspdz", mpspdz=party)
        with impostor_among(cluster, "mpspdz") as impostor:
            yield impostor


@pytest.fixture
def impostor(shared):
    yield shared
    shared.assert_unharmed()


@pytest.mark.parametrize("lie", ["scaled", "squares wrap", "nan as an integer"])
def test_a_bad_update_is_left_out_and_the_rest_are_summed(impostor, lie):
    with impostor.cluster.lying("south", lie):
        opened = impostor.assert_correct(impostor.order(), ["north", "west"])
    assert "out of range" in opened.rejected["south"]
    assert impostor.cluster.happened("trustee-1", "released")[-1]["rejected"] == ["south"]


def test_rejections_cannot_single_out_an_edge(impostor):
    with (
        impostor.cluster.lying("south", "scaled"),
        impostor.cluster.lying("west", "scaled"),
        pytest.raises(RoundAborted, match="smallest cohort"),
    ):
        impostor.rounds.opened(impostor.order(), impostor.weights)


def test_a_party_does_not_outlive_its_trustee(impostor):
    cluster = impostor.cluster
    died = cluster.arm("trustee-2", IN_MPSPDZ, signal.SIGKILL)
    with pytest.raises(RoundAborted):
        impostor.rounds.opened(impostor.order(), impostor.weights)
    assert died()
    folder = (cluster.state("trustee-2") / "mpspdz").resolve()
    eventually(lambda: not any(works_in(path, folder) for path in Path("/proc").glob("[0-9]*")))
    cluster.restart("trustee-2")


def works_in(process, folder):
    try:
        return (process / "cwd").readlink() == folder
    except OSError:
        return False
