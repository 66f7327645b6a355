"""Against the real MP-SPDZ, where it is installed. Its parties get a loopback of their own."""

import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cellward.errors import CellwardError
from cellward.federation.binding import Binding, Summing
from cellward.federation.kit import Kit
from cellward.mpc.embedded import FEDERATION, embedded_federation
from cellward.mpc.encoding import encode
from cellward.mpc.engine import Job
from cellward.mpc.installation import HOME_VARIABLE, PARTY, Installation
from cellward.mpc.mpspdz import MpSpdzEngine, MpSpdzSettings
from cellward.mpc.refusals import RoundAborted
from cellward.mpc.service import TrusteeSettings
from cellward.mpc.weighting import weighted, weighted_mean
from cellward.studies.loopback import LoopbackFederation
from tests.federation.cluster import PATIENCE, TRUSTEES, confined_mpspdz

CHECKED = Summing(engine="mpspdz")
ROUNDS = itertools.count()


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    federation = LoopbackFederation(tmp_path_factory.mktemp("mpspdz") / "kits", ["a"])
    with confined_mpspdz() as launcher:
        party = MpSpdzSettings(launcher=launcher, seconds=PATIENCE)
        trustees = [TrusteeSettings.read(federation.settings(name)) for name in TRUSTEES]
        yield [MpSpdzEngine(party, Kit(one), one.state / "mpspdz") for one in trustees]


def summed(values, summing=CHECKED, cohort=1, **engines):
    contributors, secure_sum = embedded_federation(list(values), cohort=cohort, **engines)
    size = len(next(iter(values.values())))
    binding = Binding(
        federation=FEDERATION, round=next(ROUNDS), digest="", size=size, summing=summing
    )
    ring = {edge: np.array(one).astype(np.uint64) for edge, one in values.items()}
    return secure_sum.open(binding, [contributors[e].contribute(binding, ring[e]) for e in ring])


def full_length(size, seed):
    update = np.random.default_rng(seed).normal(size=size)
    return (update / np.linalg.norm(update)).astype(np.float32)


@pytest.mark.parametrize("size", [1, 4096, 32768 + 4097])
def test_both_engines_give_the_same_sum_bit_for_bit(engines, size):
    values = {str(seed): encode(full_length(size, seed), 1.0) for seed in range(3)}
    checked, plain = summed(values, engines=engines), summed(values, Summing())
    assert checked.edges == plain.edges == ("0", "1", "2")
    np.testing.assert_array_equal(checked.total, plain.total)


@pytest.mark.parametrize("at", [0, 32768 + 10])
def test_exactly_the_updates_in_range_and_within_the_norm_are_summed(engines, at):
    good = {"zero": 0, "highest": 2**20 - 1, "lowest": 1 - 2**20}
    bad = {"high": 2**20, "low": -(2**20), "square wraps": 2**32, "nan": -(2**63), "far": 2**62}
    values = {edge: np.zeros(32768 + 11, np.int64) for edge in (*good, *bad, "long")}
    for edge, value in (good | bad).items():
        values[edge][at] = value
    values["long"][[0, -1]] = 750_000
    opened = summed(values, engines=engines)
    assert set(opened.edges) == set(good)
    assert set(opened.rejected) == {*bad, "long"}
    assert not opened.total.any()


def test_a_value_whose_square_wraps_is_found_in_any_bit_and_any_place(engines):
    size = 32768 + 4096
    places = [*range(7, 32768, 2049), *range(32768, size, 257)]
    values = {f"bit-{bit}": np.zeros(size, np.uint64) for bit in range(32, 64)}
    for bit, place in zip(range(32, 64), places, strict=True):
        values[f"bit-{bit}"][place] = 2**bit
    assert summed(values | {"fair": np.ones(size)}, engines=engines).edges == ("fair",)


def test_the_smallest_cohort_holds_after_rejections(engines):
    with pytest.raises(RoundAborted, match="passed the check: 1"):
        summed({"a": [1], "b": [2**21], "c": [2**32]}, cohort=2, engines=engines)


@pytest.mark.parametrize("weighting", ["total", "secret"])
def test_private_weights_give_the_weighted_mean_and_cheats_are_left_out(engines, weighting):
    summing = CHECKED.changed(weighting=weighting)
    weights = {"a": 1 / 256, "b": 0.1, "c": 0.3}
    updates = {edge: full_length(5000, seed) for seed, edge in enumerate(weights)}
    values = {edge: weighted(updates[edge], 1, summing, edge, weights[edge]) for edge in weights}
    for cheat, weight in {"negative": -300_000, "too light for its update": 3000}.items():
        values[cheat] = np.append(values["c"][:-1].view(np.int64), weight)
    opened = summed(values, summing, engines=engines)
    assert opened.edges == ("a", "b", "c")
    expected = np.average(list(updates.values()), 0, list(weights.values()))
    np.testing.assert_allclose(weighted_mean(opened, 1, summing), expected, atol=1e-5)
    assert (opened.total[-1] == 0) == (weighting == "secret")


def test_secret_quotients_do_not_lie_on_a_grid_that_shows_the_weight(engines):
    steps = np.random.default_rng(0).integers(-20, 20, 4000)
    opened = summed({"a": [*steps, 2**12]}, CHECKED.changed(weighting="secret"), engines=engines)
    # Exact quotients would all be multiples of 2**20 / 2**12.
    assert len(np.unique(opened.total[:-1] % 256)) > 240


def test_parties_that_hold_different_rounds_stop(engines):
    binding = Binding(federation=FEDERATION, round=0, digest="", size=1, summing=CHECKED)
    job = Job(binding, 1, lambda _: np.zeros(1, np.uint64), bytes(32))
    jobs = [job, job, replace(job, agreement=bytes(31) + b"\x80")]
    with ThreadPoolExecutor(3) as pool:
        for run in [pool.submit(one.run, job) for one, job in zip(engines, jobs, strict=True)]:
            assert isinstance(run.exception(), RoundAborted)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_party_aborts_the_round_and_the_next_works(engines, monkeypatch, fate):
    start = engines[1]._start

    def start_and_stop(source):
        party = start(source)
        os.kill(party.pid, fate)
        return party

    with monkeypatch.context() as patch:
        patch.setattr(engines[1], "_start", start_and_stop)
        for engine in engines:
            patch.setattr(engine, "_seconds", 1)
        with pytest.raises(RoundAborted, match="MP-SPDZ"):
            summed({"a": np.ones(50_000)}, engines=engines)
    assert all(engine._party.poll() is not None for engine in engines)
    assert summed({"a": [1], "b": [2]}, engines=engines).total.tolist() == [3]


def test_a_run_writes_nothing_to_disk(engines):
    def listing():
        return {
            path: path.lstat().st_mtime_ns for one in engines for path in one._folder.rglob("*")
        }

    before = listing()
    summed({"a": [5, 4096]}, CHECKED.changed(weighting="secret"), engines=engines)
    assert listing() == before


def test_an_exposed_party_is_refused_unless_the_operator_vouches_for_the_network():
    with pytest.raises(CellwardError, match="listens on every interface"):
        MpSpdzSettings().installation()


def test_the_program_is_found_by_setting_or_on_path_and_its_absence_is_named(tmp_path, monkeypatch):
    binaries = tmp_path / "bin" / "Linux-amd64"
    binaries.mkdir(parents=True)
    (binaries / PARTY).touch(0o755)
    (tmp_path / "compile.py").touch()
    monkeypatch.delenv(HOME_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(binaries))
    assert Installation.find() == Installation.find(binaries)
    assert Installation.find().compiler == tmp_path.resolve() / "compile.py"
    with pytest.raises(CellwardError, match=r"install release 0\.4\.2"):
        Installation.find(tmp_path / "elsewhere")
