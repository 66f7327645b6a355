import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cellward.aggregator.settings import AggregatorSettings
from cellward.dashboards.analysts import Analysts
from cellward.edge.service import EdgeSettings
from cellward.federation.address import host_and_port
from cellward.federation.doctor import examine
from cellward.federation.kit import Kit
from cellward.mpc.service import TrusteeSettings
from cellward.studies.workspace.sources import dial

SETTINGS = {"aggregator": AggregatorSettings, "trustee": TrusteeSettings, "edge": EdgeSettings}
EDGES = ["edge-1", "edge-2", "edge-3"]
TRUSTEES = ["trustee-1", "trustee-2", "trustee-3"]
PARTIES = ["aggregator", *TRUSTEES, *EDGES]
PASSWORD = "a long enough password"


@pytest.fixture(scope="module")
def services(deploy):
    return yaml.safe_load((deploy / "compose.yaml").read_text())["services"]


@pytest.fixture(scope="module")
def provision(deploy, services, tool, tmp_path_factory):
    """Runs the service's script on folders in place of its volumes."""
    tool("openssl")
    folder = tmp_path_factory.mktemp("volumes")
    for volume in services["provision"]["volumes"][1:]:
        (folder / Path(volume).name).mkdir()
    (password := tmp_path_factory.mktemp("secrets") / "password").write_text(PASSWORD)
    command = ["sh", deploy / "compose" / "provision.sh", password, str(os.getuid())]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def run():
        subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True)
        return folder

    return run


@pytest.fixture(scope="module")
def kits(provision):
    return provision()


def settings_of(kits, party):
    role = party.partition("-")[0]
    return SETTINGS[role].read(kits / party / f"{role}.toml")


def neighbours(services, name):
    own = set(services[name]["networks"])
    return {other for other, one in services.items() if own & set(one.get("networks", ()))} - {name}


def test_compose_accepts_the_file(deploy, tool):
    command = [tool("docker-compose"), "-f", deploy / "compose.yaml", "config", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_build_names_a_target_that_does_not_run_as_root(deploy, services):
    for build in (one["build"] for one in services.values() if "build" in one):
        text = (deploy / build["context"] / build["dockerfile"]).read_text()
        (stage,) = re.findall(
            rf"^FROM \S+ AS {build['target']}\n(.*?)(?=^FROM|\Z)", text, re.M | re.S
        )
        assert re.findall(r"^USER (.*)", stage, re.M) == ["10001:10001"]


def test_whatever_keeps_running_has_a_health_check(services):
    unchecked = {name for name, one in services.items() if "healthcheck" not in one}
    assert unchecked == {"provision", "retention"}


def test_the_aggregator_reaches_neither_telemetry_nor_an_mpspdz_party(services):
    relays = {"relay-1", "relay-2", "relay-3"}
    assert neighbours(services, "aggregator") == {*EDGES, *relays}
    assert neighbours(services, "trustee-1") == {*TRUSTEES[1:], *relays}


def test_only_the_dashboard_is_published_and_only_on_loopback(services):
    ports = {name: one["ports"] for name, one in services.items() if "ports" in one}
    assert ports == {"dashboard": ["127.0.0.1:8501:8501"]}


@pytest.mark.parametrize("party", PARTIES)
def test_a_party_gets_a_sound_kit_and_no_other(services, kits, party):
    settings = settings_of(kits, party).changed(state=kits / "none")
    assert settings.name == party
    assert [one for one in examine(settings, lambda _: ()) if not one.passed] == []
    assert services[party]["volumes"] == [f"{party}-kit:/kit:ro", f"{party}-state:/state"]
    assert f"{party}-kit:/kits/{party}" in services["provision"]["volumes"]


def test_every_address_is_on_a_network_of_whoever_calls_it(services, kits):
    roster = Kit(settings_of(kits, "aggregator")).roster.current()
    calls = [("aggregator", trustee.address) for trustee in roster.of("trustee")]
    for edge in EDGES:
        live = settings_of(kits, edge).live
        peers = *live.source.servers, live.copy_to.server, roster.named("aggregator").address
        calls += [(edge, peer) for peer in peers]
        assert live.source.name in services["replay"]["command"]
    calls += [(one, peer) for one in TRUSTEES for peer in settings_of(kits, one).mpspdz.parties]
    for caller, address in calls:
        assert host_and_port(address)[0] in {caller, *neighbours(services, caller)}


def test_the_dashboard_gets_a_login_and_each_edges_token(services, kits):
    own = kits / "dashboard"
    words = [word.replace("/kit/", f"{own}/") for word in services["dashboard"]["command"]]
    assert list(dial([word[7:] for word in words if word.startswith("--edge=")])) == EDGES
    assert Analysts.load(own / "analysts.json").admits("analyst", PASSWORD)
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(own / "server.pem", own / "server.key")
    for edge in EDGES:
        api = settings_of(kits, edge).alerts.api
        assert (own / f"{edge}.token").read_text() == api.token_file.read_text()
        assert (own / f"{edge}.pem").read_text() == api.certificate.read_text()


def test_a_second_start_keeps_every_key_and_the_authority_holds_only_its_own(provision, kits):
    def secrets():
        return {path: path.read_bytes() for path in (*kits.rglob("*.key"), *kits.rglob("*.token"))}

    before = secrets()
    provision()
    assert secrets() == before
    assert [path.name for path in (kits / "authority").rglob("*.key")] == ["authority.key"]
