"""The contract with Flower's internal API, and what the SuperLink's door keeps out."""

import shutil
import ssl
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import requires, version
from types import SimpleNamespace

import httpx
import pytest
from flwr.app import Message
from flwr.superlink.routers.control import router as control

from cellward.aggregator.settings import AggregatorSettings
from cellward.edge.service import EdgeSettings
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.federation.dialling import LinkError, dial, reaching
from cellward.federation.fleet.node import FleetNode
from cellward.federation.fleet.objects import take_apart
from cellward.federation.fleet.superlink import superlink
from cellward.federation.kit import Kit
from cellward.studies.loopback import LoopbackFederation
from tests.federation.cluster import PATIENCE, eventually


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    return LoopbackFederation(tmp_path_factory.mktemp("fleet") / "kits", ["a", "b"])


@pytest.fixture(scope="module")
def grid(federation):
    settings = AggregatorSettings.read(federation.settings("aggregator"))
    with superlink(Kit(settings), settings.listen, PATIENCE) as grid:
        yield grid


def kit_of(federation, name):
    return Kit(EdgeSettings.read(federation.settings(name)))


@pytest.fixture
def exchange(federation, grid):
    """A joined node, the message that it has fetched, and the replies to come."""
    with FleetNode(kit_of(federation, "a")) as node, ThreadPoolExecutor(1) as pool:
        node.join()
        order = Message(messages.pack(order=b"ping"), node.node.node_id, messages.ORDER)
        replies = pool.submit(lambda: list(grid.send_and_receive([order])))
        yield node, eventually(node.receive), replies
        node.join()


def test_flower_is_the_very_version_whose_internals_are_used():
    assert f"flwr=={version('flwr')}" in requires("cellward")


def test_a_message_and_its_reply_cross_the_superlink_and_leave_nothing_behind(exchange, grid):
    node, order, replies = exchange
    node.send(Message(messages.pack(echo=messages.unpack(order, "order") * 10**6), reply_to=order))
    (reply,) = replies.result()
    assert messages.unpack(reply, "echo") == b"ping" * 10**6
    assert len(grid.state.object_store) == grid.state.num_message_ins() == 0


def test_the_wait_ends_when_an_edge_joins_again_without_answering(exchange):
    node, _, replies = exchange
    node.join()
    assert replies.result(PATIENCE / 2) == []


def test_a_silent_edge_costs_one_deadline_and_is_then_absent(federation, grid):
    with FleetNode(kit_of(federation, "b")) as node, ThreadPoolExecutor(1) as pool:
        node.join()
        fetched = pool.submit(eventually, node.receive)
        eventually(lambda: node.node.node_id in grid.get_node_ids())
        order = Message(messages.pack(), node.node.node_id, messages.ORDER)
        assert not list(grid.send_and_receive([order], timeout=3))
        assert node.node.node_id not in grid.get_node_ids()
        with pytest.raises(LinkError, match="round may be over"):
            node.send(Message(messages.pack(), reply_to=fetched.result()))


def test_an_edge_cannot_send_orders_in_the_aggregators_name(exchange):
    node, order, _ = exchange
    forged = Message(messages.pack(order=b"forged"), node.node.node_id, messages.ORDER)
    tree, _ = take_apart(forged, order.metadata.run_id)
    with pytest.raises(LinkError, match="no such reply"):
        node.announce(forged, tree)


def test_edges_reach_neither_the_control_api_nor_code(federation, grid):
    kit = kit_of(federation, "a")
    paths = [route.path for route in control.routes]
    assert any("start-run" in path for path in paths)
    paths += ["/v1/fleet/get-fab", "/v1/fleet/register-node", "/v1/fleet/%2e%2e/control/start-run"]
    with dial(kit, federation.roster.of("aggregator")[0], PATIENCE) as client:
        for path in [*paths, "/docs"]:
            with pytest.raises(LinkError, match="may only fetch and answer"):
                client.post(path)


def test_a_request_of_unbounded_size_is_not_read(federation, grid):
    with (
        dial(kit_of(federation, "a"), federation.roster.of("aggregator")[0], PATIENCE) as client,
        pytest.raises(LinkError, match="too large"),
    ):
        client.post("/v1/fleet/push-object", content=iter([b"of no stated length"]))


def test_a_caller_without_a_certificate_gets_no_answer(federation, grid):
    (aggregator,) = federation.roster.of("aggregator")
    anonymous = ssl.create_default_context(cafile=federation.folder / "a" / "authority.pem")
    anonymous.check_hostname = False
    with pytest.raises(httpx.TransportError):
        httpx.get(f"https://{aggregator.address}/v1/ping", verify=anonymous, trust_env=False)


def test_an_edge_of_another_authority_gets_no_answer(federation, grid, tmp_path):
    (aggregator,) = federation.roster.of("aggregator")
    stranger = kit_of(LoopbackFederation(tmp_path / "kits", ["a"]), "a")
    with dial(stranger, aggregator, PATIENCE) as client, pytest.raises(LinkError):  # noqa: SIM117
        with reaching(aggregator):
            client.get("/v1/ping")


def test_an_edge_takes_no_other_member_for_its_aggregator(federation, grid):
    address = federation.roster.of("aggregator")[0].address
    expected = federation.roster.of("trustee")[0].changed(address=address)
    with (
        dial(kit_of(federation, "a"), expected, PATIENCE) as client,
        pytest.raises(LinkError, match="not the one on the roster"),
        reaching(expected),
    ):
        client.get("/v1/ping")


def test_a_damaged_roster_admits_nobody_until_it_is_mended(federation, grid, tmp_path):
    path = federation.folder / "aggregator" / "roster.json"
    shutil.copy(path, tmp_path)
    with dial(kit_of(federation, "a"), federation.roster.of("aggregator")[0], PATIENCE) as client:
        path.write_text("{")
        with pytest.raises(LinkError, match="roster is damaged"):
            client.get("/v1/ping")
        assert grid.present() == []
        shutil.copy(tmp_path / path.name, path)
        assert client.get("/v1/ping").is_success


def test_a_certificate_expires_also_on_a_connection_that_is_open(federation, grid, monkeypatch):
    with dial(kit_of(federation, "a"), federation.roster.of("aggregator")[0], PATIENCE) as client:
        assert client.get("/v1/ping").is_success
        monkeypatch.setattr("cellward.federation.serving.time", SimpleNamespace(time=lambda: 1e11))
        with pytest.raises(LinkError, match="has expired"):
            client.get("/v1/ping")


def test_a_busy_port_is_named(federation, grid):
    settings = AggregatorSettings.read(federation.settings("aggregator"))
    with pytest.raises(CellwardError, match="Cannot listen on"):  # noqa: SIM117
        with superlink(Kit(settings), settings.listen, 1):
            pass
