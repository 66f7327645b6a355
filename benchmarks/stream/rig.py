"""The edge under test on one core, and on the others the load and the rest of its federation."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import cellward
from benchmarks.stream.load import PARTITIONS, Load
from cellward.datasets.generator import Scenario, write_network
from cellward.federation.kit import read_toml
from cellward.studies.loopback import LoopbackFederation
from cellward.studies.run import Run
from servers.broker import Broker
from servers.replica import Replica, eventually

_TRAINED_SUBSCRIBERS = 5000


def say(text: str) -> None:
    print(text, file=sys.stderr)


@dataclass(frozen=True)
class Rig:
    address: str
    topic: str
    load: Load
    run: Run
    edge: Replica
    federation: LoopbackFederation

    def start_training(self, **training: object) -> None:
        """Other settings than the last time make for a further training."""
        if running := self.federation.processes.get("aggregator"):
            with running:
                running.kill()
        usual = {"features": self.run.model.features, "partitioned": True}
        self.federation.configure("aggregator", training=usual | training)
        self.federation.start("aggregator")

    def events(self, *kinds: str) -> int:
        return sum(entry["event"] in kinds for entry in self.federation.events("measured"))

    def trained(self) -> bool:
        return bool(self.events("model kept", "model refused"))

    def megabytes(self, which: str) -> int:
        """`which` is VmRSS for now, or VmHWM for the peak."""
        status = Path(f"/proc/{self.edge.process.pid}/status").read_text()
        return round(int(status.partition(f"{which}:")[2].split()[0]) * 1024 / 1e6)


@contextmanager
def rig(subscribers: int, *, all_columns: bool) -> Iterator[Rig]:
    broker = Broker.shared()
    if not broker.pid:
        sys.exit("error: This needs the broker: run `make servers`.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        say("Training the default model on a synthetic network.")
        write_network(Scenario(subscribers=500, minutes=20), file := folder / "network.parquet")
        run = cellward.train(file, folder / "run")
        features, recording = list(run.model.features), pl.read_parquet(file)
        if not all_columns:
            recording = recording.select("_time", "imeisv", str(run.record.mapping.cell), *features)
        stack.callback(broker.drop, topic := broker.topic(PARTITIONS))

        edges = ("measured", "second", "third")
        federation = stack.enter_context(LoopbackFederation(folder / "federation", edges))
        kit = federation.settings("measured")
        live = {
            "source": f"kafka://{broker.address()}/{topic}",
            "run": str(run.folder),
            "group": topic,
            "keyed": True,
            "session_seconds": 300,  # It is frozen while the others are timed.
            "keep": {"share": min(_TRAINED_SUBSCRIBERS / subscribers, 1), "warmup_minutes": 0.5},
        }
        policy = {"edges_per_subscriber": 1}
        settings = read_toml(kit) | {"live": live, "policy": policy}
        del settings["data"]
        *others, own = cores = sorted(os.sched_getaffinity(0))
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, [own])  # A child inherits it.
        edge = stack.enter_context(Replica(kit.parent, **settings))
        os.sched_setaffinity(0, others or [own])
        for member in federation.roster.members:
            if member.name in edges[1:]:
                federation.configure(member.name, data={"files": [str(file)]}, policy=policy)
            if member.role == "trustee" or member.name in edges[1:]:
                federation.start(member.name)
        eventually(lambda: edge.count("cellward_lanes"), "the edge to start")
        eventually(lambda: all(map(federation.events, edges)), "the other edges to start")
        load = Load(broker.address(), topic, recording, subscribers)
        yield Rig(broker.address(), topic, load, run, edge, federation)
