import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import cellward
from cellward.detector.explain.importance import summed_shares
from cellward.detector.order import ImportanceOrder, Order
from cellward.edge.site import Site, training_units
from cellward.federation.messages import weights_to_bytes
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.privacy.plan import Budget, Plan
from cellward.studies.run import AUDIT, ledger_path
from cellward.studies.workspace.chronicle import read_chronicle


@pytest.fixture(scope="module")
def scores(trained, attacked_csv):
    return cellward.score(trained, attacked_csv)


def total(model, telemetry):
    units = training_units(telemetry, np.ones(len(telemetry.time), bool), 12, "subscriber")
    return summed_shares(model, telemetry.values, units.ends, units.offsets)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("factor", [1, 0, 1e30])
def test_one_subscriber_moves_the_sum_by_at_most_one_whatever_the_weights(scores, factor):
    model = replace(scores.run.model, weights=scores.run.model.weights * np.float32(factor))
    telemetry = scores.telemetry
    for gone in (0, 30):
        without = total(model, telemetry.take(telemetry.subscriber != gone))
        assert np.linalg.norm(total(model, telemetry) - without) <= 1 + 1e-9
    assert total(model, telemetry.take(telemetry.subscriber < 0)).tolist() == [0, 0, 0]


def test_a_release_is_noisy_and_stops_when_the_ledger_is_spent(scores, tmp_path):
    model, telemetry = scores.run.model, scores.telemetry
    plan = Plan(unit="subscriber", clip=1, noise_multiplier=6)
    work = ImportanceOrder(plan=plan, architecture=model.architecture)
    order = Order(federation="test", round=0, features=model.features, work=work)
    site = Site(
        telemetry, np.ones(len(telemetry.time), bool), Ledger(tmp_path / "ledger", Budget())
    )
    noise = [site.release(order, weights_to_bytes(model.weights)) for _ in range(2)] - total(
        model, telemetry
    )
    assert 0.3 < np.sqrt(np.mean(noise**2)) < 30
    with pytest.raises(BudgetSpent):
        site.release(order, weights_to_bytes(model.weights))


def test_a_training_pays_for_importance_within_its_budget(benign_csv, tmp_path):
    run = cellward.train(benign_csv, tmp_path / "run", window=12, rounds=3, importance=True)
    assert 0.99 < run.record.epsilon <= 1
    with closing(sqlite3.connect(ledger_path(run.folder, 0))) as ledger:
        assert ledger.execute("SELECT purpose FROM releases").fetchall()[-1] == ("importance",)
    chronicle = read_chronicle(run.folder / AUDIT)
    assert chronicle.summed == 5
    assert tuple(chronicle.importance.shares) == run.model.features
    assert chronicle.importance.noise > 0
