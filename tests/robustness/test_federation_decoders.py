"""Whatever another party sends is understood or refused, and never ends in another exception."""

from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
from flwr.app import Message
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from cellward.detector import presets
from cellward.detector.offer import Offer
from cellward.detector.order import (
    CountOrder,
    HistogramOrder,
    ImportanceOrder,
    Order,
    Task,
    ThreatOrder,
    TrainOrder,
)
from cellward.edge.guard import Guard
from cellward.edge.keeper import Check, Keeper
from cellward.edge.membership import Attested
from cellward.edge.policy import Policy
from cellward.edge.service import guarded_app
from cellward.federation import messages
from cellward.federation.binding import Binding, Summing
from cellward.federation.fleet.objects import put_together, take_apart
from cellward.federation.grid import become_server, context
from cellward.federation.journal import Journal
from cellward.mpc.embedded import FEDERATION, embedded_federation
from cellward.mpc.encoding import encode
from cellward.mpc.link import RemoteTrustee, pack_release
from cellward.mpc.refusals import RoundAborted
from cellward.mpc.trustee import Release
from cellward.privacy.plan import Budget, Plan
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from tests.robustness.damage import EXAMPLES, damaged_bytes, damaged_json, unless_refused

FEATURES = ("up", "down", "retries")
PRESET = presets.preset("default", len(FEATURES), 6)
SHAPE = PRESET.architecture
WEIGHTS = SHAPE.initial_weights(0).tobytes()
PLAN = Plan(unit="subscriber", clip=1, noise_multiplier=20)
WORKS = (
    CountOrder(plan=PLAN, window=6),
    TrainOrder(plan=PLAN, architecture=SHAPE, recipe=PRESET.recipe, expected=40, noise=0.1),
    HistogramOrder(plan=PLAN, architecture=SHAPE, borders=(1, 2)),
    ImportanceOrder(plan=PLAN, architecture=SHAPE),
    ThreatOrder(plan=PLAN, window=6, centres=((0,),), whitenings=(((1,),),)),
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Overflows end in a refusal.


@pytest.fixture(scope="module")
def source(make_table):
    telemetry = read_frame(make_table(subscribers=8, rows=60), Columns(features=FEATURES))
    return SimpleNamespace(read=lambda: telemetry)


def message(**fields):
    become_server()
    return Message(messages.pack(**fields), 2, messages.ORDER)


@settings(max_examples=2 * EXAMPLES)
@given(st.data())
def test_a_damaged_contribution_is_left_out_and_the_sum_of_the_others_is_right(data):
    contributors, secure_sum = embedded_federation(["a", "b", "c"], cohort=2)
    binding = Binding(federation=FEDERATION, round=0, digest="", size=4)
    values = encode(np.full(4, 0.25), bound=1)
    *sound, last = (one.contribute(binding, values) for one in contributors.values())
    # Keys are fresh each time, so the damage is drawn as a mask and not from the bytes.
    mask = data.draw(damaged_bytes(bytes(len(last))))
    damaged = bytes(a ^ b for a, b in zip(mask, last.ljust(len(mask)), strict=False))
    opened = secure_sum.open(binding, [damaged, *sound])
    assert {"a", "b"} <= set(opened.edges)
    assert np.array_equal(opened.total, values * np.uint64(len(opened.edges)))
    # Only the padding after the edge's name means nothing.
    assert "c" not in opened.edges or damaged[:3] + damaged[257:] == last[:3] + last[257:]


@settings(max_examples=2 * EXAMPLES)
@given(damaged_bytes(pack_release(Release(("a", "b"), bytes(32), np.arange(3, dtype=np.uint64)))))
def test_a_damaged_release_is_read_or_aborts_the_round(body):
    trustee = RemoteTrustee.__new__(RemoteTrustee)
    trustee.member, trustee._call = SimpleNamespace(name="trustee"), lambda *_: body
    try:
        release = trustee.release(0, ["a", "b"])
    except RoundAborted:
        return
    assert len(release.agreement) == 32


@pytest.mark.parametrize("work", WORKS, ids=lambda work: work.task)
def test_a_damaged_order_gets_a_contribution_or_a_refusal(work, source, tmp_path_factory):
    order = Order(federation="f", round=0, features=FEATURES, summing=Summing(cohort=3), work=work)
    order = order.changed(started=1.7e9, sample=PLAN.changed(sample_rate=0.5, noise_multiplier=9))
    contributor = embedded_federation(["a"])[0]["a"]
    text = order.model_dump_json().encode()
    membership = SimpleNamespace(
        federation="f",
        edges=lambda: 3,
        attested=lambda *_: Attested(3, []),
        contributor=lambda: contributor,
        signed=lambda _: b"",
    )

    @settings(max_examples=EXAMPLES)
    @given(damaged_json(text))
    @example(text.replace(b'"noise_multiplier":20.0', b'"noise_multiplier":1e308'))
    def answered(text):
        state = tmp_path_factory.mktemp("edge")
        # No other model fits, and each would be compiled.
        policy = Policy(budget=Budget(epsilon=100), largest_model=SHAPE.size, longest_window=6)
        policy = policy.changed(tasks=get_args(Task), reply_seconds=0.001)
        app = guarded_app(Guard(membership, policy, source, 24, state, Journal(state)), membership)
        reply = app(message(order=text, weights=WEIGHTS, attestations=b""), context(2))
        assert reply.has_error() or messages.unpack(reply, "contribution")

    answered()


def test_a_damaged_offer_is_refused_or_gets_a_verdict(source, tmp_path):
    journal = Journal(tmp_path)
    keeper = Keeper(tmp_path, Policy(longest_window=6), Check(), source, journal)
    sound = Offer(version=1, features=FEATURES, architecture=SHAPE, threshold=1)
    text = sound.model_dump_json().encode()

    @settings(max_examples=EXAMPLES)
    @given(
        st.tuples(damaged_json(text), st.just(WEIGHTS))
        | st.tuples(st.just(text), damaged_bytes(WEIGHTS))
    )
    def considered(fields):
        try:
            offer = Offer.received(fields[0])
        except ValidationError:
            return
        keeper.consider(offer, fields[1])

    considered()
    assert journal.registry.get_sample_value("cellward_events_total", {"event": "model refused"})


def test_a_damaged_flower_message_is_put_together_or_refused():
    sound = message(order=b"{}", weights=b"1234")
    sound.metadata.created_at = 1e9
    tree, objects = take_apart(sound, run=1)
    assert put_together(tree, objects.get).content == sound.content

    @settings(max_examples=2 * EXAMPLES)
    @given(st.one_of(st.tuples(st.just(name), damaged_bytes(objects[name])) for name in objects))
    def received(change):
        found = unless_refused(put_together, tree, (objects | dict([change])).get)
        if found and found.has_content():
            assert isinstance(unless_refused(messages.unpack, found, "order"), bytes | None)

    received()
