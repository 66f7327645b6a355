"""What an aggregator can time of an edge. A simulated clock stands in for slow and quick work."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cellward.edge import acceptance, keeper, offers, padding, site
from cellward.edge.keeper import current_model
from cellward.errors import CellwardError
from tests.edge.rig import TRAIN, Refused, count

PASS = 10
"""Seconds, with the default half second for a round."""


@pytest.fixture
def watch(monkeypatch):
    watch = SimpleNamespace(now=0.0)

    def sleep(seconds):
        watch.now += seconds

    def slow(owner, name, seconds):
        original = getattr(owner, name)

        def slowed(*args):
            sleep(seconds(*args))
            return original(*args)

        monkeypatch.setattr(owner, name, slowed)

    def timed(action, *args):
        began = watch.now
        action(*args)
        return watch.now - began

    for module in (padding, offers):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(monotonic=lambda: watch.now, sleep=sleep)
        )
    watch.sleep, watch.slow, watch.timed = sleep, slow, timed
    return watch


@pytest.mark.parametrize("subscribers", [1, 40, 41])
def test_a_reply_takes_as_long_whoever_is_there(rig, watch, make_table, subscribers):
    rig.rows = make_table(subscribers=subscribers, rows=60)
    watch.slow(rig, "read", lambda: subscribers / 10)
    watch.slow(site.Site, "release", lambda *_: subscribers / 100)
    rig.start(reply_seconds=0.5)
    times = [watch.timed(rig.ask, work) for work in (count(1e9), TRAIN, TRAIN)]
    assert times == pytest.approx([PASS + 0.5, 0.5, 0.5])


def test_a_failure_comes_no_sooner_than_an_answer(rig, watch):
    def fail():
        raise CellwardError("Row 7 is damaged.")

    rig.read = fail
    with pytest.raises(Refused, match=r"^failed$"):
        rig.start(reply_seconds=0.5).ask()
    assert watch.now == pytest.approx(PASS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_order_that_makes_one_subscriber_costly_is_padded_the_more(rig, watch):
    rig.start(reply_seconds=0.5).ask()
    costly = TRAIN.changed(
        plan=TRAIN.plan.changed(steps=50, noise_multiplier=1e6),
        recipe=TRAIN.recipe.changed(windows_per_unit=1024),
    )
    products = 50 * 1024 * TRAIN.size * TRAIN.architecture.window
    assert watch.timed(rig.ask, costly) == pytest.approx(0.5 * products / 8e6)
    with pytest.raises(Refused, match="an hour at most"):
        rig.start(reply_seconds=100).ask(costly)


def test_an_edge_that_is_too_slow_says_so_and_shows_only_powers_of_two(rig, watch):
    work = iter([0.1, 1.7, 0.1, 1.6, 1.9, 0.1])
    watch.slow(site.Site, "release", lambda *_: next(work))
    rig.start(reply_seconds=0.5).ask()
    assert [watch.timed(rig.ask) for _ in range(5)] == pytest.approx([2, 1, 2, 2, 2])
    assert "reply_seconds to 2" in rig.events("overran")[0]["reason"]


@pytest.fixture
def models(rig, trained, make_table):
    rig.rows = make_table()
    weights = trained.model.weights
    return {
        "good": trained.model,
        "blind": replace(trained.model, weights=weights * np.float32(0.01)),
        "overflowing": replace(trained.model, weights=np.full_like(weights, 1e19)),
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("step", [0.01, 5], ids=["within its time", "too slow"])
def test_neither_the_answer_to_an_offer_nor_its_time_tells_the_verdict(rig, watch, models, step):
    for owner, name in (
        (keeper, "yardstick"),
        (keeper.Keeper, "_threshold"),
        (acceptance.Probes, "blind_spot"),
    ):
        watch.slow(owner, name, lambda *_: step)
    rig.start(check={"blind_spot": 1e9}).offer(models["good"])
    times = set()
    for model in models.values():
        rig.start(reply_seconds=0.5, check={"blind_spot": 1e9})
        began, reply = watch.now, rig.offer(model)
        times.add(round(watch.now - began, 6))
        assert not reply.content
    assert times == {PASS if step < 1 else 4 * PASS}
    assert (len(rig.events("model kept")), len(rig.events("model refused"))) == (1, 2)
    assert current_model(rig.state).model.digest == models["good"].digest


def test_offers_beyond_the_rate_limit_are_not_checked(rig, watch, models):
    rig.start(most_offers=2)
    for version in range(1, 5):
        rig.offer(models["blind"], version)
    watch.sleep(3600)
    rig.offer(models["blind"], 5)
    assert [event["model"] for event in rig.events("model refused")] == [1, 2, 5]
