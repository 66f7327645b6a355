"""Real edges and trustees, against an aggregator or an edge that does not keep the rules."""

import os
import pickle
import signal
import threading

import pytest
from flwr.app import Array, ArrayRecord, Message, RecordDict

from cellward.detector.architecture import Architecture
from cellward.edge.membership import Membership
from cellward.edge.service import EdgeSettings
from cellward.federation import messages, provision
from cellward.federation.binding import Summing
from cellward.federation.dialling import LinkError, dial, reaching
from cellward.federation.kit import Kit
from cellward.mpc.contribution import parcels
from cellward.mpc.refusals import RoundAborted
from tests.federation.cluster import EDGES, TRUSTEES, Cluster, eventually, impostor_among


@pytest.fixture(scope="module")
def shared(tmp_path_factory, make_table):
    with Cluster(tmp_path_factory.mktemp("hostile"), make_table) as cluster:
        cluster.configure("north", weight=0.25)
        with impostor_among(cluster) as impostor:
            yield impostor


@pytest.fixture
def impostor(shared):
    """After every case the next round is correct, nothing is on disk and everything is paid for."""
    yield shared
    shared.assert_unharmed()


def reasons(impostor, order, weights=None, attested=True):
    """Why the edges refuse `order`, which must cost them nothing."""
    before = [impostor.cluster.paid_steps(edge) for edge in EDGES]
    weights, bare = weights or impostor.weights, dict.fromkeys(impostor.grid.get_node_ids(), b"")
    rounds = impostor.rounds
    replies = list(
        rounds.replies(order, weights) if attested else rounds.send(order, weights, bare)
    )
    assert [reply.has_error() for reply in replies] == [True] * len(EDGES)
    assert [impostor.cluster.paid_steps(edge) for edge in EDGES] == before
    return " ".join({reply.error.reason for reply in replies})


def contributions(impostor, order):
    replies = impostor.rounds.replies(order, impostor.weights)
    return [messages.unpack(reply, "contribution") for reply in replies]


def test_edges_refuse_a_cohort_of_one(impostor):
    assert "cohort of at least 2" in reasons(impostor, impostor.order(summing=Summing(cohort=1)))


def test_trustees_release_no_sum_of_one_edge(impostor):
    order = impostor.order()
    with pytest.raises(RoundAborted, match="smallest cohort is 2"):
        impostor.rounds.secure_sum.open(
            order.binding(impostor.weights), contributions(impostor, order)[:1]
        )


@pytest.mark.parametrize("restart", [False, True])
def test_a_round_gives_one_sum_only(impostor, restart):
    order = impostor.order()
    binding, sealed = order.binding(impostor.weights), contributions(impostor, order)
    impostor.rounds.secure_sum.open(binding, sealed)
    if restart:
        for name in TRUSTEES:
            impostor.cluster.restart(name)
        impostor.cluster.await_health(*TRUSTEES)
    for trustee in impostor.trustees:
        with pytest.raises(RoundAborted, match="not open"):
            trustee.release(order.round, EDGES[:2])
        with pytest.raises(RoundAborted, match="no replays"):
            trustee.begin(binding)


def test_shares_of_one_round_are_useless_in_the_next(impostor):
    old = contributions(impostor, impostor.order())
    with pytest.raises(RoundAborted, match="contributed: 0"):
        impostor.rounds.secure_sum.open(impostor.order().binding(impostor.weights), old)


def test_an_edge_answers_a_round_once_also_after_a_restart(impostor):
    order = impostor.order()
    impostor.assert_correct(order)
    gone = [one for one in impostor.grid.present() if one.member.name == "north"]
    impostor.cluster.restart("north")
    eventually(lambda: not any(one is gone[0] for one in impostor.grid.present()))
    impostor.await_edges()
    assert "no replays" in reasons(impostor, order, attested=False)


@pytest.mark.parametrize(
    ("weaker", "reason"),
    [
        ({"noise_multiplier": 0}, "enough noise"),
        ({"unit": "window"}, "the unit subscriber"),
        ({"clip": 1000}, "a clip"),
    ],
)
def test_edges_refuse_a_weaker_plan(impostor, weaker, reason):
    work = impostor.work.changed(plan=impostor.work.plan.changed(**weaker))
    assert reason in reasons(impostor, impostor.order(work=work))


def test_edges_pay_for_no_round_that_the_trustees_have_not_begun(impostor):
    assert reasons(impostor, impostor.order(), attested=False) == messages.ROSTERS_DIFFER


def test_nobody_takes_a_round_number_that_would_leave_no_next_one(impostor):
    order = impostor.order(round=2**53 - 2)
    assert "too high" in reasons(impostor, order, attested=False)
    with pytest.raises(RoundAborted, match="too high"):
        impostor.trustees[0].begin(order.binding(impostor.weights))


def test_edges_refuse_a_huge_model(impostor):
    huge = Architecture(features=3, window=6, encoder=(512,), decoder=(512,))
    order = impostor.order(work=impostor.work.changed(architecture=huge))
    assert "at most 250000 weights" in reasons(impostor, order, bytes(4 * huge.size))


def test_edges_do_not_even_read_an_oversized_message(impostor):
    before = impostor.cluster.paid_steps("north")
    (node,) = (one.node for one in impostor.grid.present() if one.member.name == "north")
    content = messages.pack(order=b"{}", weights=bytes(40 << 20))
    assert not list(impostor.grid.send_and_receive([Message(content, node, messages.ORDER)]))
    assert "too large" in impostor.cluster.log("north").read_text()
    assert impostor.cluster.paid_steps("north") == before


def test_edges_run_no_code_that_is_pushed_to_them(impostor, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    code = pickle.dumps(Code())
    fields = messages.pack(order=code, offer=code, weights=code)
    array = RecordDict({"model": ArrayRecord({"w": Array("object", (1,), "numpy.ndarray", code)})})
    pushed = [(fields, "train"), (fields, "evaluate"), (fields, "query.install"), (array, "train")]
    for content, kind in pushed:
        outgoing = [Message(content, node, kind) for node in impostor.grid.get_node_ids()]
        for reply in impostor.grid.send_and_receive(outgoing):
            assert reply.has_error() or not reply.content
    assert not (tmp_path / "ran").exists()


def test_an_altered_share_costs_only_that_update(impostor):
    with impostor.cluster.lying("south", "altered"):
        opened = impostor.assert_correct(impostor.order(), ["north", "west"])
    assert "altered" in opened.rejected["south"]


def test_an_update_of_nan_never_leaves_its_edge(impostor):
    with impostor.cluster.lying("south", "nan"):
        impostor.assert_correct(impostor.order(), ["north", "west"])


@pytest.mark.parametrize("lie", ["scaled", "squares wrap", "nan as an integer"])
def test_without_the_check_a_gross_update_aborts_the_round(impostor, lie):
    with impostor.cluster.lying("south", lie), pytest.raises(RoundAborted, match="larger than"):
        impostor.rounds.opened(impostor.order(), impostor.weights)


def test_an_edge_that_dies_costs_only_its_update(impostor):
    died = impostor.cluster.arm("west", "while uploading", signal.SIGKILL)
    reviver = threading.Thread(target=lambda: eventually(died) and impostor.cluster.restart("west"))
    reviver.start()
    impostor.assert_correct(impostor.order(), ["north", "south"])
    reviver.join()


def test_private_weights_show_only_their_total(impostor):
    order = impostor.order(summing=impostor.summing.changed(weighting="total"))
    total = impostor.assert_correct(order).total[-1]
    assert total / impostor.cluster.true_sum(order.round, ["west"])[-1] == pytest.approx(2.25, 1e-4)


def test_trustees_do_not_fall_back_to_another_engine(impostor):
    order = impostor.order(summing=impostor.summing.changed(engine="mpspdz"))
    with pytest.raises(RoundAborted, match="same engine"):
        impostor.rounds.opened(order, impostor.weights)


def test_an_edge_is_let_in_and_shut_out_while_the_services_run(impostor):
    cluster = impostor.cluster
    provision.add_edge(cluster.folder, "east")
    cluster.set_up_edge("east")
    cluster.configure("east", monitor="127.0.0.1:0")
    kit = Kit(EdgeSettings.read(cluster.settings("east")))
    sealer = Membership(kit).contributor()
    cluster.start("east")
    impostor.await_edges(["east", *EDGES])
    impostor.assert_correct(impostor.order(), ["east", *EDGES])

    provision.revoke(cluster.folder, "east")
    impostor.assert_correct(impostor.order())
    (aggregator,) = cluster.roster.of("aggregator")
    with dial(kit, aggregator, 60) as client, pytest.raises(LinkError, match="revoked"):
        client.get("/v1/ping")

    # Trustees go by their own roster, even if the aggregator relays for the edge.
    order = impostor.order()
    binding = order.binding(impostor.weights)
    smuggled = sealer.contribute(binding, cluster.true_sum(order.round - 1, ["west"]))
    opened = impostor.rounds.secure_sum.open(binding, [smuggled, *contributions(impostor, order)])
    assert opened.edges == EDGES
    assert "not on the trustee's roster" in opened.rejected["east"]
    cluster.stop("east")


def test_an_edge_cannot_call_a_trustee(impostor):
    kit = Kit(EdgeSettings.read(impostor.cluster.settings("north")))
    trustee = impostor.cluster.roster.of("trustee")[0]
    with dial(kit, trustee, 60) as client, pytest.raises(LinkError, match="no aggregator"):
        client.get("/v1/status")


@pytest.mark.parametrize("body", [b"", b"{", b'{"round": -1}'])
def test_a_trustee_turns_down_a_garbled_request(impostor, body):
    trustee = impostor.cluster.roster.of("trustee")[0]
    with dial(impostor.kit, trustee, 60) as client, reaching(trustee):
        with pytest.raises(LinkError) as refusal:
            client.post("/v1/rounds", content=body)
        assert refusal.value.status == 400


def test_a_trustee_that_restarts_mid_round_has_forgotten_its_shares(impostor):
    order = impostor.order()
    binding, trustee = order.binding(impostor.weights), impostor.trustees[2]
    trustee.begin(binding)
    for contribution in contributions(impostor, order):
        trustee.accept(order.round, parcels(contribution, binding.size)[2])
    impostor.cluster.restart("trustee-3")
    impostor.cluster.await_health("trustee-3")
    with pytest.raises(RoundAborted, match="not open"):
        trustee.release(order.round, EDGES)
