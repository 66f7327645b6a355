"""A ledger that is lost or rolled back gives no budget back, and no round is paid for in vain."""

import json
import shutil

import pytest

from cellward.edge import doctor
from cellward.edge.recovery import CAUGHT_UP, LEDGER
from cellward.errors import CellwardError
from cellward.federation import messages, provision
from cellward.federation.audit import AUDIT_LOG, AuditLog
from cellward.federation.keys import make_keys
from cellward.privacy.accounting import calibrated, fixed_cost
from cellward.privacy.plan import Budget
from tests.edge.rig import PLAN, TRAIN, WEIGHTS, Refused, count

HALF = count(calibrated(count(1).plan.changed(steps=2), Budget(), edges=3).noise_multiplier)
"""Of the default budget."""


def examined(rig):
    return dict(doctor.checks(rig.settings, None, rig.kit))["ledger"]()


def deleted(state, _):
    (state / LEDGER).unlink()


def emptied(state, _):
    (state / LEDGER).write_bytes(b"")


def rolled_back(state, copy):
    shutil.copy(copy / LEDGER, state)


def wiped(state, _):
    shutil.rmtree(state)


def restored(state, copy):
    shutil.rmtree(state)
    shutil.copytree(copy, state)


@pytest.fixture
def spent(rig, clock, tmp_path):
    """Has spent yesterday's budget and today's, and was copied in the middle of today's."""
    rig.start()
    for _ in range(2):
        rig.ask(HALF)
    clock.advance(days=1)
    rig.ask(HALF)
    shutil.copytree(rig.state, tmp_path / "copy")
    rig.ask(HALF)
    return rig.ledger.balance().total


@pytest.mark.parametrize("loss", [deleted, emptied, rolled_back, wiped, restored])
def test_what_was_spent_stays_spent(rig, spent, tmp_path, clock, loss):
    loss(rig.state, tmp_path / "copy")
    rig.trustees = [rig.trustee(seat) for seat in range(3)]
    with pytest.raises(Refused, match="budget spent"):
        rig.start().ask(HALF)
    with pytest.raises(Refused, match="budget spent"):
        rig.ask(HALF, started=clock.now - 86_400)
    total = rig.ledger.balance().total
    assert total.of_all_time.terms == pytest.approx(spent.of_all_time.terms)
    assert total.of_year.terms == pytest.approx(spent.of_year.terms)
    assert len(rig.events(CAUGHT_UP)) == 1
    assert "enough for 4 training(s)" in examined(rig)
    clock.advance(days=1)
    rig.ask(HALF)


@pytest.mark.parametrize("loss", [deleted, emptied, rolled_back])
def test_the_doctor_notices_and_a_running_edge_mends_it_without_the_trustees(
    rig, spent, tmp_path, clock, loss
):
    assert "over all edges in the last 365 days" in examined(rig)
    loss(rig.state, tmp_path / "copy")
    with pytest.raises(CellwardError, match="catches the ledger up"):
        examined(rig)
    assert rig.journal.registry.get_sample_value("cellward_round") == 4
    assert rig.terms(clock.now).balance.total.of_year.terms == pytest.approx(spent.of_year.terms)


def test_one_trustee_that_remembers_is_enough(rig, spent):
    wiped(rig.state, None)
    for seat in (0, 2):
        (rig.kits / f"trustee-{seat + 1}" / "totals.json").unlink()
        rig.trustees[seat] = rig.trustee(seat)
    with pytest.raises(Refused, match="budget spent"):
        rig.start().ask(HALF)


def test_an_edge_with_new_keys_and_no_state_still_learns_what_it_spent(rig, spent, tmp_path):
    wiped(rig.state, None)
    provision.sign(rig.kits, make_keys(tmp_path / "new", "north", "edge"))
    shutil.copytree(tmp_path / "new", rig.kits / "north", dirs_exist_ok=True)
    with pytest.raises(Refused, match="budget spent"):
        rig.start().ask(HALF)


def test_one_trustee_cannot_invent_spending(rig, spent, clock):
    path = rig.kits / "trustee-2" / "totals.json"
    stored = json.loads(path.read_text())
    huge = spent.changed(of_year=spent.of_year * 100, of_all_time=spent.of_all_time * 100)
    stored["totals"]["north"] = f"{stored['totals']['north'].split()[0]} {huge.model_dump_json()}"
    path.write_text(json.dumps(stored))
    rig.trustees[1] = rig.trustee(1)
    clock.advance(days=1)
    rig.ask(HALF)
    assert not rig.events(CAUGHT_UP)


def test_spending_of_more_than_a_year_ago_comes_back_without_counting_against_the_cap(
    rig, spent, clock
):
    clock.advance(days=400)
    rig.ask(HALF)
    before = rig.ledger.balance()
    wiped(rig.state, None)
    rig.start().ask(count(1e9))
    after = rig.ledger.balance()
    assert (after.year_epsilon, after.all_time_epsilon) == pytest.approx(
        (before.year_epsilon, before.all_time_epsilon)
    )
    assert after.year_epsilon < 1 < after.all_time_epsilon


def test_the_prepaid_steps_of_a_sampled_plan_are_not_taken_twice(rig, tmp_path):
    plan = PLAN.changed(sample_rate=0.1)
    work = TRAIN.changed(plan=plan, recipe=TRAIN.recipe.changed(rounds=3))
    rig.start().ask(work)
    shutil.copytree(rig.state, tmp_path / "copy")
    rig.start().ask(work)
    whole = 3 * fixed_cost(plan.changed(clip=1, steps=3), 1e-5, 3).mu_squared
    assert rig.ledger.balance().total.of_year.mu_squared == pytest.approx(whole)
    restored(rig.state, tmp_path / "copy")
    rig.start().ask(work)
    assert rig.ledger.balance().total.of_year.mu_squared == pytest.approx(2 * whole)


def test_an_audit_log_of_format_1_brings_back_two_lost_ledgers(rig):
    rig.state.mkdir()
    log = AuditLog(rig.state / AUDIT_LOG)
    for epsilon in (0.5, 1.0, 0.7, 1.0):
        log.append("contributed", epsilon_of_a_period=epsilon, epsilon_of_all_periods=epsilon)
    with pytest.raises(Refused, match="budget spent"):
        rig.start().start().ask(HALF)
    # Two ledgers of ε = 1, at each of three edges.
    assert rig.ledger.balance().total.of_year.mu_squared == pytest.approx(6 / 3.7306**2, 1e-3)


def test_an_edge_with_a_stale_roster_pays_nothing_and_mends_without_a_restart(rig, tmp_path):
    stale = (roster := rig.kits / "north" / "roster.json").read_text()
    provision.sign(rig.kits, make_keys(tmp_path / "new", "trustee-2", "trustee"))
    shutil.copytree(tmp_path / "new", rig.kits / "trustee-2", dirs_exist_ok=True)
    rig.trustees[1], latest = rig.trustee(1), roster.read_text()
    roster.write_text(stale)
    with pytest.raises(Refused, match=messages.ROSTERS_DIFFER):
        rig.start().ask()
    assert not rig.ledger.plans()
    assert not rig.events("contributed")
    roster.write_text(latest)
    rig.ask()


def test_an_edge_that_a_trustee_does_not_know_pays_nothing(rig):
    rig.start().trustees[2]._roster = dict
    with pytest.raises(Refused, match=messages.ROSTERS_DIFFER):
        rig.ask()
    assert not rig.ledger.plans()


def test_attestations_of_an_earlier_round_are_refused(rig):
    earlier = rig.start().attestations(rig.order().binding(WEIGHTS))
    with pytest.raises(Refused, match=messages.ROSTERS_DIFFER):
        rig.ask(attestations=earlier)
