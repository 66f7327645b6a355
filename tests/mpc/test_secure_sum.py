import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.errors import CellwardError
from cellward.federation.binding import Binding, Summing
from cellward.mpc import contribution
from cellward.mpc.contribution import Label, parcels
from cellward.mpc.embedded import FEDERATION, embedded_federation
from cellward.mpc.refusals import ContributionRefused, RoundAborted
from cellward.mpc.secure_sum import SecureSum
from cellward.mpc.weighting import weighted, weighted_mean

BINDING = Binding(federation=FEDERATION, round=1, digest="model", size=5)
VALUES = {
    edge: np.arange(-2, 3).astype(np.uint64) * np.uint64(10**i) for i, edge in enumerate("abc")
}


@pytest.fixture
def parties():
    contributors, secure_sum = embedded_federation("abc", cohort=2)
    sealed = {edge: one.contribute(BINDING, VALUES[edge]) for edge, one in contributors.items()}
    return contributors, secure_sum, sealed


def assert_sum_of(opened, edges):
    assert opened.edges == tuple(edges)
    np.testing.assert_array_equal(opened.total, sum(VALUES[edge] for edge in edges))


def test_the_sum_is_exact_whatever_the_order_and_despite_duplicates(parties):
    _, secure_sum, sealed = parties
    opened = secure_sum.open(BINDING, [sealed[edge] for edge in "cabca"])
    assert_sum_of(opened, "abc")
    assert not opened.rejected


@given(st.data())
def test_a_change_anywhere_in_a_contribution_never_changes_the_sum(data):
    contributors, secure_sum = embedded_federation("abc", cohort=2)
    sealed = [bytearray(one.contribute(BINDING, VALUES[e])) for e, one in contributors.items()]
    sealed[2][data.draw(st.integers(0, len(sealed[2]) - 1))] ^= data.draw(st.integers(1, 255))
    opened = secure_sum.open(BINDING, map(bytes, sealed))
    assert_sum_of(opened, "ab" if opened.rejected else "abc")  # The name's padding is not read.


@pytest.mark.parametrize("cut", [0, 1, 500, -1])
def test_a_contribution_that_is_cut_short_is_left_out(parties, cut):
    _, secure_sum, sealed = parties
    assert_sum_of(secure_sum.open(BINDING, [sealed["c"][:cut], sealed["a"], sealed["b"]]), "ab")


@pytest.mark.parametrize(
    "other",
    [{"federation": "other"}, {"round": 2}, {"digest": "other"}, {"summing": Summing(cohort=3)}],
)
def test_a_share_is_bound_to_federation_round_model_and_terms(parties, other):
    contributors, secure_sum, sealed = parties
    sealed["c"] = contributors["c"].contribute(BINDING.changed(**other), VALUES["c"])
    opened = secure_sum.open(BINDING, sealed.values())
    assert_sum_of(opened, "ab")
    assert "signature" in opened.rejected["c"]


def test_an_edge_cannot_sign_the_shares_of_another_as_its_own(parties):
    contributors, secure_sum, sealed = parties
    label = Label.read(sealed["a"])
    signature = contributors["c"].key.sign(contribution._terms(BINDING, "c") + label.digests)
    copy = Label("c", label.digests, signature, b"").packed() + sealed["a"][len(label.packed()) :]
    opened = secure_sum.open(BINDING, [sealed["a"], sealed["b"], copy])
    assert_sum_of(opened, "ab")
    assert "not sealed" in opened.rejected["c"]


def test_a_forged_name_does_not_keep_the_real_edge_out(parties):
    contributors, secure_sum, sealed = parties
    forged = replace(contributors["a"], edge="c").contribute(BINDING, VALUES["a"])
    assert_sum_of(secure_sum.open(BINDING, [forged, *sealed.values()]), "abc")


def test_a_trustee_takes_no_share_of_another_seat(parties):
    _, secure_sum, sealed = parties
    secure_sum.trustees[0].begin(BINDING)
    with pytest.raises(ContributionRefused):
        secure_sum.trustees[0].accept(1, parcels(sealed["a"], BINDING.size)[1])


def test_naming_an_edge_twice_does_not_fill_the_cohort_and_the_round_is_then_over(parties):
    _, secure_sum, sealed = parties
    trustee = secure_sum.trustees[0]
    trustee.begin(BINDING)
    for one in sealed.values():
        trustee.accept(1, parcels(one, BINDING.size)[0])
    with pytest.raises(RoundAborted, match="smallest cohort"):
        trustee.release(1, ["a", "a"])
    with pytest.raises(RoundAborted, match="not open"):
        trustee.release(1, ["a", "b"])


def test_the_cohort_that_the_edges_signed_for_holds_over_a_laxer_trustee(parties):
    contributors, secure_sum, _ = parties
    binding = BINDING.changed(summing=Summing(cohort=3))
    with pytest.raises(RoundAborted, match="cohort is 3"):
        secure_sum.open(binding, [contributors[e].contribute(binding, VALUES[e]) for e in "ab"])


def test_trustees_that_hold_different_contributions_give_no_sum(parties):
    contributors, secure_sum, sealed = parties
    twin = parcels(contributors["a"].contribute(BINDING, VALUES["a"]), BINDING.size)[0]

    class Misled:
        begin, release = secure_sum.trustees[0].begin, secure_sum.trustees[0].release

        def accept(self, round, parcel):
            secure_sum.trustees[0].accept(round, twin if Label.read(parcel).edge == "a" else parcel)

    with pytest.raises(RoundAborted, match="do not agree"):
        SecureSum([Misled(), *secure_sum.trustees[1:]]).open(BINDING, sealed.values())


def test_a_trustee_serves_one_federation(parties):
    with pytest.raises(RoundAborted, match="serves the federation"):
        parties[1].open(BINDING.changed(federation="other"), [])


def test_an_edge_needs_three_different_trustees(parties):
    one = parties[0]["a"]
    with pytest.raises(CellwardError, match="different keys"):
        replace(one, trustees=[one.trustees[0]] * 3)


def test_memory_does_not_grow_with_the_number_of_edges():
    binding = BINDING.changed(size=500_000)
    contributors, secure_sum = embedded_federation([str(n) for n in range(40)])
    ones = np.ones(binding.size, np.uint64)
    tracemalloc.start()
    opened = secure_sum.open(binding, (c.contribute(binding, ones) for c in contributors.values()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (opened.total == 40).all()
    assert peak < 20 * ones.nbytes


@pytest.mark.parametrize("weighting", ["public", "total"])
def test_the_mean_is_weighted_over_the_edges_that_took_part(weighting):
    weights = {"a": 1.0, "b": 0.25, "c": 0.5}
    summing = Summing(weighting=weighting, weights=weights if weighting == "public" else {})
    binding = BINDING.changed(size=5 + summing.private_weights, summing=summing)
    updates = dict(zip("ab", np.random.default_rng(0).random((2, 5), np.float32), strict=True))
    contributors, secure_sum = embedded_federation("abc", cohort=2)
    sealed = [
        contributors[edge].contribute(binding, weighted(update, 3, summing, edge, weights[edge]))
        for edge, update in updates.items()
    ]
    mean = weighted_mean(secure_sum.open(binding, sealed), 3, summing)
    np.testing.assert_allclose(mean, (updates["a"] + updates["b"] / 4) / 1.25, atol=1e-5)


def test_the_embedded_engine_is_never_asked_to_divide_in_secret():
    with pytest.raises(CellwardError, match="only the mpspdz engine"):
        Summing.checked(weighting="secret")
