"""Every kind of process, set up so that each link and each party's disk can be made to fail."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

import cellward
from cellward.alerts.service import API_TOKEN
from cellward.alerts.settings import Tls
from cellward.datasets.generator import Scenario, write_network
from cellward.federation.kit import read_toml
from cellward.studies.loopback import LoopbackFederation, free_addresses
from cellward.telemetry.profiles import NCSRD_FEATURES
from servers.database import Database
from servers.faults.links import Link
from servers.faults.parts import Child, Disk, LinkedBroker
from servers.live import EDGES, receiver
from servers.process import Server

TRUSTEES = ("trustee-1", "trustee-2", "trustee-3")
PARTIES = ("aggregator", *TRUSTEES, *EDGES)
SPARE = "north-2"
"""A second replica of north."""
BUDGET = {"epsilon": 50.0}
"""Of the training and of each edge, so an edge can afford the training once and no more."""

_SUBSCRIBERS = 40
_MINUTES_A_PART = 2
_FIRST_PARTS = 4
_PLAY_SECONDS = 8
_ROUNDS_A_PART = 15
_LAG_SECONDS = 0.1


class Stack:
    """North reads Kafka by row, south by column, and west follows InfluxDB.

    They detect with one fixed run, so `score` tells what they must find. Meanwhile they train,
    over a link so slow that the training outlasts the `parts` in which the traffic is played.
    """

    def __init__(self, folder: Path, seed: int, parts: int, held: ExitStack) -> None:
        self.folder, self.rounds = folder, _ROUNDS_A_PART * parts
        self.federation = LoopbackFederation(folder / "kits", EDGES)
        self.disks = {name: Disk(self.federation.state(name)) for name in PARTIES}
        self.children: dict[str, Child] = {}
        self.players: dict[str, Child] = {}
        self.events: list[Any] = []
        """The bodies that the webhook received."""
        kafka, influxdb = LinkedBroker(folder / "kafka"), Database(folder / "influxdb")
        self.servers: dict[str, Server] = {"kafka": kafka, "influxdb": influxdb}
        for server in self.servers.values():
            server.launch()
        self._make_traffic(seed, parts)
        for server in self.servers.values():
            server.start()

        webhook = held.enter_context(receiver(self.events, Tls()))
        self.links = {
            "kafka": kafka.link,
            "influxdb": Link(free_addresses(1)[0], influxdb.address()),
            "webhook": Link(free_addresses(1)[0], webhook),
        }
        self.database = f"influxdb://{self.links['influxdb'].front}/{influxdb.database()}"
        self.sources = {
            "north": f"kafka://{kafka.link.front}/{kafka.topic(4)}",
            "south": f"kafka://{kafka.link.front}/{kafka.topic()}",
            "west": f"{self.database}/west",
        }
        self._start_centre()
        self._start_edges()
        self.play(0)

    def play(self, part: int) -> None:
        """Part 0 is what the edges begin to train on."""
        for name, source in self.sources.items():
            speed = 60 * _MINUTES_A_PART / _PLAY_SECONDS if part else 0
            arguments = [self._part(name, part), "--to", source, "--speed", speed]
            arguments += ["--by-column"] * (name == "south")
            self.players[name] = Child(self.folder / f"replay-{name}.log", "replay", *arguments)

    def traffic(self, edge: str) -> Path:
        return self.folder / "traffic" / f"{edge}.parquet"

    def happened(self, party: str, event: str) -> list[dict[str, Any]]:
        return [entry for entry in self.federation.events(party) if entry["event"] == event]

    def _part(self, edge: str, part: int) -> Path:
        return self.traffic(f"{edge}-{part}")

    def _make_traffic(self, seed: int, parts: int) -> None:
        usual = Scenario(subscribers=_SUBSCRIBERS, cells=2, flash_crowd=False, seed=4 * seed)
        write_network(usual, benign := self.traffic("benign"))
        # Many false alarms make for incidents that open and close in every part.
        self.run = cellward.train(benign, self.folder / "run", private=False, false_alarm_rate=0.15)
        for number, name in enumerate(EDGES, 1):
            scenario = usual.changed(
                seed=usual.seed + number,
                minutes=_MINUTES_A_PART * (_FIRST_PARTS + parts),
                attacks=("syn", "icmp", "udp", "dns", "gtpu"),
                attacker_share=0.25,
                attack_minutes=4,
            )
            write_network(scenario, self.traffic(name))
            rows = pl.read_parquet(self.traffic(name))
            minute = (rows["_time"] - scenario.start).dt.total_minutes()
            part = (minute // _MINUTES_A_PART - _FIRST_PARTS + 1).clip(0, parts)
            rows = rows.select("_time", "imeisv", "cell_id", *NCSRD_FEATURES)
            for index in range(parts + 1):
                rows.filter(part == index).write_parquet(self._part(name, index))

    def _start_centre(self) -> None:
        federation = self.federation
        training = {"features": NCSRD_FEATURES, "partitioned": True, "budget": BUDGET}
        federation.configure(
            "aggregator",
            training=training | {"recipe": {"rounds": self.rounds}},
            sum={"cohort": 2},
            edge_seconds=60,
            trustee_seconds=4,
        )
        for name in TRUSTEES:
            federation.configure(name, cohort=2)
        for member in federation.roster.members:
            if member.address:
                (listen,) = free_addresses(1)
                self.links[member.name] = Link(member.address, listen)
                federation.configure(member.name, listen=listen)
                self._serve(member.name, federation.settings(member.name))
        self.links["aggregator"].lag = _LAG_SECONDS

    def _start_edges(self) -> None:
        webhook = f"http://{self.links['webhook'].front}/"
        sink = {"kind": "webhook", "name": "soc", "url": webhook, "identities": "raw"}
        apis = dict(zip(EDGES, free_addresses(len(EDGES)), strict=True))
        for name in EDGES:
            path = self.federation.settings(name)
            settings = read_toml(path)
            del settings["data"]
            settings["policy"] = {
                "cohort": 2,
                "budget": BUDGET,
                "edges_per_subscriber": 1,
                "most_rounds": 2 * self.rounds,
                "reply_seconds": 0.01,
            }
            settings["alerts"] = {"sinks": [sink], "api": {"address": apis[name]}}
            settings["live"] = {
                "source": self.sources[name],
                "run": str(self.run.folder),
                "keyed": name == "north",
                "scores_to": f"{self.database}/scores_{name}",
                "checkpoint_seconds": 1,
                "lateness_seconds": 8,
                "session_seconds": 6,
                "silence_seconds": 3600,
                "keep": {"warmup_minutes": _MINUTES_A_PART * _FIRST_PARTS - 0.5, "hours": 24},
            }
            path.write_text(tomli_w.dumps(settings), encoding="utf-8")
            self._serve(name, path)
        spare = self.folder / f"{SPARE}.toml"
        north = self.federation.settings("north")
        own = {"kit": str(north.parent), "state": str(self.federation.state("north"))}
        fields = read_toml(north) | own | {"monitor": free_addresses(1)[0]}
        spare.write_text(tomli_w.dumps(fields), encoding="utf-8")
        self._serve(SPARE, spare)
        self._north_api = apis["north"]

    def start_dashboard(self) -> None:
        """Once north has made its token."""
        token = self.federation.state("north") / API_TOKEN
        (address,) = free_addresses(1)
        self.children["dashboard"] = Child(
            self.folder / "dashboard.log",
            *("dashboard", "--port", address.rpartition(":")[2]),
            *("--edge", f"http://{self._north_api}?name=north&token_file={token}"),
            *("--aggregator", self.federation.state("aggregator")),
            url=f"http://{address}/",
            status=401,  # It asks for its token.
        )

    def _serve(self, name: str, path: Path) -> None:
        settings = read_toml(path)
        health = f"http://{settings['monitor']}/health"
        self.children[name] = Child(self.folder / f"{name}.log", settings["role"], path, url=health)
