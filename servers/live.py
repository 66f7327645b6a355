"""Everything at once on this machine, with synthetic traffic.

Three edges start without a model and train one together on what they are sent. Then some of their
subscribers attack, and the incidents reach a webhook and an Nnwdaf subscriber.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx
import polars as pl
from fastapi import FastAPI, Request, Response

from cellward.alerts.calling import tls_context
from cellward.alerts.listening import listening
from cellward.alerts.nnwdaf.server import SUBSCRIPTIONS
from cellward.alerts.settings import Tls
from cellward.datasets.generator import Scenario, network_chunks
from cellward.federation.kit import read_toml
from cellward.studies.loopback import LoopbackFederation, free_addresses
from cellward.telemetry.mapping import Columns
from cellward.telemetry.profiles import NCSRD_FEATURES
from cellward.telemetry.streams.places import stream_at
from cellward.telemetry.streams.replay import Playback, replay
from servers.broker import Broker
from servers.database import Database
from servers.replica import Replica, eventually

COLUMNS = {
    "time": "_time",
    "entity": "imeisv",
    "cell": "cell",
    "features": list(NCSRD_FEATURES),
    "max_gap": 15,
}
EDGES = ("north", "south", "west")

_SUBSCRIBERS = 200
_QUIET_MINUTES, _ATTACK_MINUTES = 15, 10
_ANY_UE = {"event": "ABNORMAL_BEHAVIOUR", "tgtUe": {"anyUe": True}, "exptAnaType": "COMMUN"}


@dataclass
class Outcome:
    attackers: set[str] = field(default_factory=set)
    """As SUPIs."""
    webhook: list[Any] = field(default_factory=list)
    nnwdaf: list[Any] = field(default_factory=list)
    """The bodies that each received."""

    def notified(self) -> set[str]:
        return {
            supi
            for body in self.nnwdaf
            for notification in body
            for event in notification["eventNotifications"]
            for behaviour in event.get("abnorBehavrs", ())
            for supi in behaviour["supis"]
        }


def show(folder: Path, kafka: Broker, influxdb: Database, say: Callable[[str], object]) -> Outcome:
    """North reads Kafka by row, south by column, and west follows InfluxDB."""
    store = f"influxdb://{influxdb.address()}/{influxdb.database()}"
    north, south = (f"kafka://{kafka.address()}/{kafka.topic(count)}" for count in (3, 1))
    sources: dict[str, dict[str, Any]] = {
        "north": {"source": north, "keyed": True, "scores_to": f"{store}/scores"},
        "south": {"source": south, "copy_to": f"{store}/south"},
        "west": {"source": f"{store}/west"},
    }
    tables = {name: _traffic(seed) for seed, name in enumerate(EDGES)}
    outcome = Outcome()
    identities = pl.concat(tables.values()).group_by(entity="imeisv").agg(pl.max("attack"))
    identities = identities.with_columns(supi="imsi-" + pl.col("entity").str.tail(15))
    identities.select("entity", "supi").write_csv(folder / "supis.csv")
    outcome.attackers = set(identities.filter(pl.col("attack") > 0)["supi"])

    def play(*, attacking: bool) -> None:
        for name, table in tables.items():
            late = pl.col("_time") > pl.min("_time") + timedelta(minutes=_QUIET_MINUTES)
            # The edges get no label.
            rows = table.filter(late == attacking).select(
                "_time", "imeisv", "cell", *NCSRD_FEATURES
            )
            playback = Playback(speed=0, by_column=name == "south")
            replay([rows], Columns(), stream_at(sources[name]["source"]), playback)

    with ExitStack() as stack:
        federation = stack.enter_context(LoopbackFederation(folder / "federation", EDGES))
        # The broker's self-signed certificate also stands in for the 5G core's authority.
        tls = Tls(authority=kafka.certificate, certificate=kafka.certificate, key=kafka.key)
        webhook = stack.enter_context(receiver(outcome.webhook, Tls()))
        consumer = stack.enter_context(receiver(outcome.nnwdaf, tls))
        say(f"Playing {_QUIET_MINUTES} minutes of ordinary traffic into Kafka and InfluxDB.")
        play(attacking=False)

        say("Starting the aggregator, three trustees and three edges.")
        training = {"features": list(NCSRD_FEATURES), "partitioned": True}
        federation.configure("aggregator", training=training)
        for member in federation.roster.members:
            if member.role != "edge":
                federation.start(member.name)
        edges, faces = {}, dict(zip(EDGES, free_addresses(len(EDGES)), strict=True))
        for name in EDGES:
            keep = {"warmup_minutes": _QUIET_MINUTES - 0.5}
            live = sources[name] | {"columns": COLUMNS, "keep": keep, "checkpoint_seconds": 1}
            live["group"] = live["source"]  # Another edge of this name may use the same broker.
            nnwdaf = {
                "address": faces[name],
                "callbacks": [consumer],
                "supis": f"{folder}/supis.csv",
            }
            alerts = {
                "sinks": [{"kind": "webhook", "name": "soc", "url": f"http://{webhook}/"}],
                "nnwdaf": nnwdaf | tls.model_dump(mode="json"),
            }
            kit = federation.settings(name)
            policy = {"edges_per_subscriber": 1, "reply_seconds": 0.05}
            settings = read_toml(kit) | {"live": live, "alerts": alerts, "policy": policy}
            del settings["data"]
            edges[name] = stack.enter_context(Replica(kit.parent, **settings))

        def detecting() -> bool:
            return all(
                one.metrics() and "Detecting" in one.log.read_text() for one in edges.values()
            )

        eventually(detecting, f"the edges to train a model (see {folder})", 1200)
        say("The edges have trained a model, privately, and each has checked it.")
        with httpx.Client(verify=tls_context(tls), http2=True, trust_env=False, timeout=60) as core:
            wanted = {"eventSubscriptions": [_ANY_UE], "notificationURI": f"https://{consumer}/"}
            for face in faces.values():
                core.post(f"https://{face}{SUBSCRIPTIONS}", json=wanted).raise_for_status()

        say(f"Playing {_ATTACK_MINUTES} minutes in which {len(outcome.attackers)} devices flood.")
        play(attacking=True)
        sites = {name: {f"imsi-{id[1:]}" for id in tables[name]["imeisv"]} for name in EDGES}

        def told() -> bool:
            caught = outcome.notified() & outcome.attackers
            return all(caught & own and name in str(outcome.webhook) for name, own in sites.items())

        eventually(told, f"an incident from each edge (see {folder})")
    return outcome


def _traffic(seed: int) -> pl.DataFrame:
    scenario = Scenario(
        subscribers=_SUBSCRIBERS,
        cells=2,
        seed=seed,
        minutes=_QUIET_MINUTES + _ATTACK_MINUTES,
        flash_crowd=False,
        attacks=("syn", "udp"),
        attack_at=_QUIET_MINUTES + 1,
    )
    return pl.concat(network_chunks(scenario))


@contextmanager
def receiver(bodies: list[Any], tls: Tls) -> Iterator[str]:
    app, (address,) = FastAPI(), free_addresses(1)

    @app.post("/")
    async def receive(request: Request) -> Response:
        bodies.append(await request.json())
        return Response(status_code=204)

    with listening(app, address, tls):
        yield address
