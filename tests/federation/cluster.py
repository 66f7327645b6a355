"""Real services as processes on loopback, for tests to break."""

import multiprocessing
import os
import signal
import time
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest

from cellward.aggregator.rounds import Rounds
from cellward.aggregator.settings import AggregatorSettings
from cellward.detector import presets
from cellward.detector.order import Order, TrainOrder
from cellward.edge.recovery import LEDGER
from cellward.errors import CellwardError
from cellward.federation.binding import Summing
from cellward.federation.fleet.superlink import superlink
from cellward.federation.kit import Kit, read_toml
from cellward.mpc.confinement import loopback_network
from cellward.mpc.installation import Installation
from cellward.mpc.link import RemoteTrustee
from cellward.mpc.secure_sum import SecureSum
from cellward.privacy.ledger import Ledger
from cellward.privacy.plan import Plan
from cellward.studies.loopback import LoopbackFederation
from tests.federation import traps

EDGES = ("north", "south", "west")
TRUSTEES = ("trustee-1", "trustee-2", "trustee-3")
FEATURES = ("up", "down", "retries")
BUDGET = {"epsilon": 100.0}
POLICY = {
    "cohort": 2,
    "budget": BUDGET,
    "edges_per_subscriber": 1,
    "reply_seconds": 0.002,
    "most_rounds": 100_000,
}
PATIENCE = 120
"""Seconds for anything that should happen at once, on however busy a machine."""

# A service that is forked from a process with its imports done restarts in a fraction of a second.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["scipy.stats", "cellward.aggregator.service", "cellward.edge.service", "cellward.mpc.service"]
)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


@contextmanager
def confined_mpspdz():
    """The launcher that keeps MP-SPDZ's parties on a loopback of their own."""
    with ExitStack() as stack:
        try:
            Installation.find()
            launcher = stack.enter_context(loopback_network())
        except CellwardError as error:
            pytest.skip(str(error))
        yield launcher


class Cluster(LoopbackFederation):
    """Three edges with 40 synthetic subscribers each, and a smallest cohort of two."""

    def __init__(self, folder, make_table):
        super().__init__(folder / "kits", EDGES)
        self.spy = folder / "spy"
        self.spy.mkdir()
        self.make_table = make_table
        for name in EDGES:
            self.set_up_edge(name)
        for name in TRUSTEES:
            self.configure(name, cohort=2)
        self.configure("aggregator", sum={"cohort": 2})
        self.train(rounds=10)

    def set_up_edge(self, name):
        table = self.make_table(subscribers=40, rows=60, seed=len(name))
        table.write_csv(self.folder / name / "telemetry.csv")
        data = {"files": ["*.csv"], "columns": {"features": FEATURES}}
        # On such plain data, which of two small models finds surges better is chance.
        check = {"tolerance": 1}
        self.configure(name, data=data, check=check, policy=POLICY)

    def train(self, rounds, **more):
        training = {"features": FEATURES, "window": 6, "budget": BUDGET, "partitioned": True}
        self.configure("aggregator", training=training | {"recipe": {"rounds": rounds}} | more)

    def start(self, *names):
        for name in names:
            process = _FORKS.Process(target=traps.serve, args=(name, self.settings(name), self.spy))
            process.start()
            self.processes[name] = process

    def stop(self, *names):
        for name in names:
            process = self.processes.pop(name)
            process.kill()
            process.join()

    def restart(self, name):
        self.stop(name)
        self.start(name)

    def thaw(self, name):
        eventually(lambda: _state_of(self.processes[name].pid) == "T")
        os.kill(self.processes[name].pid, signal.SIGCONT)

    def __exit__(self, *_):
        self.stop(*self.processes)

    def arm(self, name, phase, number):
        """Have the party send itself the signal at that phase. Gives a test of whether it has."""
        trap = self.spy / f"{name} {phase}"
        sprung = trap.with_suffix(".sprung")
        sprung.unlink(missing_ok=True)
        (self.spy / "draft").write_text(str(int(number)))
        (self.spy / "draft").rename(trap)
        return sprung.exists

    @contextmanager
    def lying(self, name, lie):
        (self.spy / f"{name} lie").write_text(lie)
        try:
            yield
        finally:
            (self.spy / f"{name} lie").unlink()

    def monitor(self, name, path, headers=None):
        url = f"http://{read_toml(self.settings(name))['monitor']}{path}"
        try:
            return httpx.get(url, headers=headers, timeout=PATIENCE, trust_env=False)
        except httpx.TransportError:
            return httpx.Response(599)

    def await_health(self, *names):
        for name in names:
            eventually(lambda name=name: self.monitor(name, "/health").is_success)

    def happened(self, name, event):
        return [entry for entry in self.events(name) if entry["event"] == event]

    def paid_steps(self, edge):
        return sum(plan.steps for plan in Ledger(self.state(edge) / LEDGER).plans())

    def true_sum(self, round, edges):
        return sum(np.load(self.spy / f"{edge} {round}.npy") for edge in edges)

    def assert_no_budget_forgotten(self):
        for edge in EDGES:
            released = len(list(self.spy.glob(f"{edge} *.npy")))
            assert self.paid_steps(edge) >= released > 0

    def assert_no_share_on_disk(self):
        known = (self.spy / "secrets").read_bytes()
        secrets = np.unique(np.frombuffer(known, "<u8", len(known) // 8))
        assert len(secrets)
        contents = []
        for folder, _, names in os.walk(self.folder):
            for path in (os.path.join(folder, name) for name in names):  # noqa: PTH118
                if not os.path.islink(path) and not path.endswith(".csv"):  # noqa: PTH114
                    contents.append(_content(path))
        everything = b"".join(contents)
        for start in range(8):
            words = np.frombuffer(everything, "<u8", (len(everything) - start) // 8, start)
            nearest = secrets[np.searchsorted(secrets[:-1], words)]
            assert not (nearest == words).any()


def _content(path):
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read()
    except FileNotFoundError:  # A draft of a running service.
        return b""


def _state_of(pid):
    with open(f"/proc/{pid}/stat") as file:  # noqa: PTH123
        return file.read().rpartition(")")[2].split()[0]


class _AttestedRounds(Rounds):
    """Begins a round at the trustees only once, so that a test can take its steps one by one."""

    def replies(self, order, weights):
        for trustee in self.secure_sum.trustees:
            trustee.begin(order.binding(weights))
        signed = [trustee.attestations(order.round) for trustee in self.secure_sum.trustees]
        attestations = {
            one.node: b"\n".join(lines.get(one.member.name, b"") for lines in signed)
            for one in self.grid.present()
        }
        return self.send(order, weights, attestations)


class _BegunOnce(RemoteTrustee):
    begun = None

    def begin(self, binding):
        if binding != self.begun:
            super().begin(binding)
        self.begun = binding

    def release(self, round, edges):
        self.begun = None
        return super().release(round, edges)


class Impostor:
    """The test itself in the aggregator's seat, free to ask for anything."""

    def __init__(self, cluster, kit, grid, engine):
        self.cluster, self.kit, self.grid = cluster, kit, grid
        self.trustees = [_BegunOnce(kit, one, PATIENCE) for one in cluster.roster.of("trustee")]
        self.summing = Summing(cohort=2, engine=engine)
        self.rounds = _AttestedRounds(grid, SecureSum(self.trustees), kit.federation, FEATURES)
        preset = presets.preset("default", len(FEATURES), 6)
        self.work = TrainOrder(
            plan=Plan(unit="subscriber", clip=0.1, noise_multiplier=5),
            architecture=preset.architecture,
            recipe=preset.recipe,
            expected=40,
            noise=0.1,
        )
        self.weights = preset.architecture.initial_weights(0).tobytes()
        self._round = 0

    def order(self, **changes):
        self._round += 1
        fields = {"round": self._round, "summing": self.summing, "work": self.work}
        return Order(federation=self.kit.federation, features=FEATURES, **fields).changed(**changes)

    def await_edges(self, names=EDGES):
        eventually(lambda: sorted(one.member.name for one in self.grid.present()) == sorted(names))

    def assert_correct(self, order, edges=EDGES):
        opened = self.rounds.opened(order, self.weights)
        assert opened.edges == tuple(edges)
        np.testing.assert_array_equal(opened.total, self.cluster.true_sum(order.round, edges))
        return opened

    def assert_unharmed(self):
        self.cluster.await_health(*TRUSTEES)
        self.await_edges()
        self.assert_correct(self.order())
        self.cluster.assert_no_budget_forgotten()
        self.cluster.assert_no_share_on_disk()


@contextmanager
def impostor_among(cluster, engine="embedded"):
    settings = AggregatorSettings.read(cluster.settings("aggregator"))
    kit = Kit(settings)
    with superlink(kit, settings.listen, PATIENCE) as grid:
        cluster.start(*TRUSTEES, *EDGES)
        impostor = Impostor(cluster, kit, grid, engine)
        impostor.assert_unharmed()
        yield impostor
        for trustee in impostor.trustees:
            trustee.close()
