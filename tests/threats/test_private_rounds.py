from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from cellward.arrays import signed_exp
from cellward.detector.order import Order, ThreatOrder
from cellward.edge.site import Site
from cellward.errors import CellwardError
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.privacy.plan import Budget, Plan
from cellward.studies.run import ledger_path
from cellward.studies.threats import train_threats
from cellward.threats.examples import KINDS, gather
from cellward.threats.moments import ROUNDS, moments_of


def work(noise=5.0, unit="subscriber", **fields):
    return ThreatOrder(
        **{
            "plan": Plan(unit=unit, clip=1, noise_multiplier=noise),
            "window": 24,
            "centres": np.linspace([6.0] * 8, [9.0] * 8, len(KINDS) + 2).tolist(),
            "whitenings": [np.eye(8).tolist()] * (len(KINDS) + 2),
        }
        | fields
    )


def order(telemetry, work):
    return Order(federation="test", round=0, features=telemetry.mapping.features, work=work)


def test_one_subscriber_moves_the_sums_by_at_most_the_clip(labelled):
    everyone = moments_of(gather(labelled, 24), work())
    attackers = np.unique(labelled.subscriber[labelled.attack])
    moves = []
    for absent in (0, 1, *attackers[:6]):
        rest = gather(labelled.take(labelled.subscriber != absent), 24)
        moves.append(np.linalg.norm(everyone - moments_of(rest, work())))
    assert 0.9 < max(moves) <= 1 + 1e-9


def test_a_site_pays_before_it_releases_and_adds_the_noise_it_pays_for(labelled, tmp_path):
    examples, ledger = gather(labelled, 24), Ledger(tmp_path / "ledger", Budget())
    site = Site(labelled, ~labelled.attack, ledger, examples=examples)
    noise = site.release(order(labelled, work()), b"") - moments_of(examples, work())
    assert noise.std() == pytest.approx(5, rel=0.2)
    with pytest.raises(BudgetSpent):
        site.release(order(labelled, work()), b"")


def test_an_order_that_the_examples_do_not_fit_costs_nothing(labelled, tmp_path):
    ledger = Ledger(tmp_path / "ledger", Budget())
    site = Site(labelled, ~labelled.attack, ledger, examples=gather(labelled, 24))
    for refusing, asked in (replace(site, examples=None), work()), (site, work(window=12)):
        with pytest.raises(CellwardError, match="no such examples"):
            refusing.release(order(labelled, asked), b"")
    assert ledger.spent() == 0


@pytest.mark.parametrize("change", [{"clip": 0.01}, {"sample_rate": 0.1}])
def test_an_order_cannot_claim_a_cheaper_plan_than_the_sum_follows(change):
    with pytest.raises(ValidationError, match="clip of 1"):
        work(plan=work().plan.changed(**change))


def test_private_rounds_learn_floods_and_charge_every_edge(run, networks, unseen):
    trained = train_threats(run, networks[0], epsilon=100, edges=2)
    for edge in range(2):
        ledger = Ledger(ledger_path(trained.folder, edge))
        assert 99 < ledger.spent() <= 100
        assert sum(plan.steps for plan in ledger.plans()) == ROUNDS
    examples = gather(unseen, 24)
    given = np.array(trained.classifier.classify(signed_exp(examples.logs)).labels)
    assert np.mean(given[examples.label == "GTP-U flood"] == "GTP-U flood") > 0.7
    assert np.mean(given == examples.label) > 0.8
    assert trained.classifier.card.labels.count(KINDS[0]) == 4


def test_too_few_subscribers_for_the_noise_are_refused(run, networks):
    with pytest.raises(CellwardError, match="Too few examples"):
        train_threats(run, networks[0], epsilon=0.2)
