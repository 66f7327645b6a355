"""docs/federation.md: a federation on one machine, and an operator's work on a running one."""

import re
import shutil
from types import SimpleNamespace

import pytest
import tomli_w
from kafka import TopicPartition

from cellward.alerts.records import MAX_PAGE, Filter
from cellward.alerts.store import STORE, IncidentStore
from cellward.edge.keeper import current_model
from cellward.edge.recovery import LEDGER
from cellward.federation.audit import AUDIT_LOG, entries
from cellward.federation.kit import read_toml
from cellward.privacy.ledger import Ledger
from cellward.studies.loopback import free_addresses
from cellward.telemetry.streams.places import stream_at
from tests.manual.pages import ROOT, commands, follow, quickly, shell
from tests.manual.services import Services, replaced, stand_in, toml_of

CENTRE = ("aggregator", "trustee-1", "trustee-2", "trustee-3")
EDGES = ("north", "south", "west")
HOSTS = (
    "hub.example.net:8470",
    *(f"{n}.example.net:847{i}" for i, n in enumerate(("one", "two", "three"), 1)),
)
EPSILON = 50
"""At 1, the noise would decide whether so small a federation's model passes and finds a flood."""
WATCHER = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        place = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments
        with open(os.environ["CONTACTS"], "a") as contacts:
            print(place if isinstance(place, str) else place[0], file=contacts)
sys.addaudithook(watch)
"""


def test_federate_trains_with_seven_services_that_contact_only_each_other(
    tmp_path, monkeypatch, benign_csv, attacked_csv
):
    shutil.copy(benign_csv, tmp_path / "benign.csv")
    shutil.copy(attacked_csv, tmp_path / "attacks.csv")
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CONTACTS", str(tmp_path / "contacts"))
    monkeypatch.chdir(tmp_path)
    printed = quickly("federation.md#try-it-on-one-machine", federate="--rounds 3 --window 12")
    assert "ROC-AUC" in printed
    assert len(list((tmp_path / "run" / "audit").iterdir())) == 7
    assert set((tmp_path / "contacts").read_text().split()) == {"127.0.0.1"}


class Operator(Services):
    """Has every party's folder on one machine, and gives each edge a topic of its own."""

    def __init__(self, folder, kafka):
        super().__init__(folder)
        self.kafka, self.sources = kafka, {}

    def edit(self, name, **changes):
        (path,) = (self.folder / name).glob("*.toml")
        settings = read_toml(path) | {"monitor": free_addresses(1)[0]} | changes
        path.write_text(tomli_w.dumps(settings))

    def train(self, **changes):
        training = read_toml(self.folder / "aggregator" / "aggregator.toml")["training"]
        self.edit("aggregator", training=training | changes)

    def connect(self, edge):
        self.sources[edge] = f"kafka://{self.kafka.address()}/{self.kafka.topic(2)}"
        live = toml_of("edge.md#in-a-federation")
        live = replaced(live, {"kafka://127.0.0.1:9092/ue": self.sources[edge]})
        # Only so that the test waits less.
        live = live.replace("[live]\n", "[live]\ncheckpoint_seconds = 0.5\nlateness_seconds = 1\n")
        path = self.folder / edge / "edge.toml"
        path.write_text(re.sub(r"(?s)\[data\].*?(?=\[policy\])", live + "\n", path.read_text()))
        policy = {"budget": {"epsilon": EPSILON + 10}, "reply_seconds": 0.01}
        check = {"tolerance": 1, "blind_spot": 1e9}
        self.edit(edge, policy=policy, check=check)
        self.play(edge, "--minutes 21")

    def play(self, edge, flags):
        seed = list(self.sources).index(edge)
        network = f"--subscribers 200 --seed {seed} --speed 0"
        shell(f"cellward replay --to {self.sources[edge]} {network} {flags}", self.folder)

    def attack(self, edge, start):
        before = self.incidents(edge)
        self.play(edge, f"--minutes 12 --attacks syn,udp --start 2025-01-06T{start}")
        self.until(lambda: self.is_read(edge), "the attack to be read")
        self.until(lambda: self.incidents(edge) - before, "an incident")

    def launch(self, *names):
        trustee, aggregator, edge = commands("federation.md#start-the-parties")
        for name in names:
            line = {"aggregator": aggregator, "trustee": trustee}.get(name.partition("-")[0], edge)
            self.start(name, replaced(line, {"trustee-1/": f"{name}/", "north/": f"{name}/"}))

    def state(self, name):
        return self.folder / name / "state"

    def events(self, name, kind):
        return [one for one in entries(self.state(name) / AUDIT_LOG) if one["event"] == kind]

    def incidents(self, edge):
        page = IncidentStore(self.state(edge) / STORE).incidents(Filter(limit=MAX_PAGE))
        return {incident.id for incident in page.incidents}

    def is_read(self, edge):
        topic = stream_at(self.sources[edge])
        with topic.consumer(group_id=f"cellward-{edge}") as consumer:
            ends = consumer.end_offsets([TopicPartition(topic.name, n) for n in range(2)])
            return all(consumer.committed(each) == end for each, end in ends.items())

    def holdings(self, edge):
        ledger, kept = Ledger(self.state(edge) / LEDGER), current_model(self.state(edge))
        return SimpleNamespace(spent=ledger.plans(), model=kept.digest, threshold=kept.threshold)


@pytest.fixture(scope="module")
def operator(kafka, tmp_path_factory):
    """Has set up and started a federation, whose edges have trained on Kafka and kept a model."""
    folder = tmp_path_factory.mktemp("operator")
    with Operator(folder, kafka) as operator:
        (line,) = commands("federation.md#set-up-the-parties")
        shell(replaced(line, dict(zip(HOSTS, free_addresses(4), strict=True))), folder)
        for name in (*CENTRE, *EDGES):
            (folder / "kits" / name).rename(folder / name)
            operator.edit(name)
        operator.train(budget={"epsilon": EPSILON}, recipe={"rounds": 30})
        for edge in EDGES:
            operator.connect(edge)
        operator.launch(*CENTRE, *EDGES)
        for edge in EDGES:
            operator.until(lambda e=edge: "Detecting" in operator.log(e), f"the model of {edge}")
        yield operator
    for log in folder.glob("*.log"):
        assert "Traceback" not in log.read_text()


def test_the_doctor_finds_the_edge_well_and_within_its_budget(operator):
    printed = follow("federation.md#check-a-party", operator.folder)
    assert "0 bad messages" in printed
    assert "model: version 1" in printed
    assert 0 < Ledger(operator.state("north") / LEDGER).spent() <= EPSILON


def test_models_are_listed_and_rolled_back(operator):
    assert follow("federation.md#models", operator.folder).count("1 (current)") == 2


def test_an_added_edge_gets_the_model_and_alerts_though_nobody_restarts(operator):
    follow("federation.md#add-an-edge", operator.folder)
    operator.connect("east")
    operator.launch("east")
    operator.until(lambda: "Detecting" in operator.log("east"), "the new edge's model")
    assert operator.holdings("east").model == operator.holdings("north").model
    operator.attack("east", "12:30")
    shell("cellward doctor aggregator/aggregator.toml", operator.folder)
    assert all(len(operator.events(name, "started")) == 1 for name in CENTRE)


def test_an_edge_is_backed_up_upgraded_lost_and_restored(operator):
    folder, before = operator.folder, operator.holdings("north")
    operator.attack("north", "12:30")
    assert operator.stop("north") == 0
    early = operator.incidents("north")
    follow("federation.md#back-up", folder)
    assert (folder / "north.tar").stat().st_mode & 0o077 == 0

    path, calls = stand_in("pip", folder)
    follow("federation.md#upgrade", ROOT, env=path)
    assert calls() == [["install", "-c", "constraints.txt", ".[edge]"]]
    follow("federation.md#check-a-party", folder)
    operator.stop("aggregator")
    operator.launch("aggregator", "north")
    operator.attack("north", "13:00")
    assert operator.stop("north") == 0
    known = operator.incidents("north")
    assert known > early
    assert operator.holdings("north") == before
    assert len(operator.events("aggregator", "training")) == 1

    shutil.rmtree(folder / "north")
    follow("federation.md#restore", folder)
    assert operator.incidents("north") == early
    assert "ε = 50 since the start" in follow("federation.md#check-a-party", folder)
    operator.launch("north")
    operator.until(lambda: operator.incidents("north") >= known, "the lost incidents")
    assert operator.holdings("north") == before


def test_the_next_trainings_have_the_added_edge_and_one_whose_copy_has_forgotten_a_training(
    operator,
):
    def train(number):
        operator.stop("aggregator")
        operator.train(budget={"epsilon": 1}, recipe={"rounds": 3}, label=str(number))
        operator.launch("aggregator")
        operator.until(lambda: operator.events("aggregator", "published")[number - 1 :], "a model")
        assert operator.events("aggregator", "summed")[-1]["edges"] == ["east", *EDGES]

    train(2)
    operator.stop("north")
    shutil.rmtree(operator.folder / "north")
    follow("federation.md#restore", operator.folder)
    operator.launch("north")
    train(3)
    assert len(operator.events("north", "ledger caught up")) == 1
    north, south = (Ledger(operator.state(edge) / LEDGER).spent() for edge in EDGES[:2])
    assert north == pytest.approx(south, rel=1e-9)
