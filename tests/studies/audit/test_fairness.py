from dataclasses import replace

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate

from cellward.studies.audit.bench import Bench
from cellward.studies.audit.fairness import Grouping, Halves, interval
from cellward.telemetry.reading import read_frame


@pytest.fixture(scope="module")
def biased(trained, make_table):
    """Every fourth subscriber's uplink is more erratic than the model has seen."""
    rows = read_frame(make_table(400, 600, attackers=8, seed=3), trained.record.mapping)
    group = (rows.subscriber % 4 == 0).astype(int)
    values = rows.values.copy()
    values[:, 0] *= np.exp(group * np.random.default_rng(0).normal(0, 0.6, len(group)))
    bench = Bench.of(trained, replace(rows, values=values), None, 1)
    return Halves(bench, trained.model), Grouping("type", ("calm", "erratic"), group)


def test_thresholds_by_group_even_out_a_bias_on_rows_that_did_not_fit_them(biased):
    halves, grouping = biased
    assert halves.rates(grouping, own_thresholds=False)[1].ratio > 2
    assert halves.rates(grouping, own_thresholds=True)[1].ratio < 1.6


def test_the_rates_are_those_of_fairlearn(biased):
    halves, grouping = biased
    rows, _ = halves.rates(grouping, own_thresholds=False)
    judged = ~halves.fitting
    theirs = MetricFrame(
        metrics={"false alarms": false_positive_rate, "detection": true_positive_rate},
        y_true=halves.attack[judged].astype(int),
        y_pred=(halves.scores[judged] > rows[0]["threshold"]).astype(int),
        sensitive_features=grouping.group[halves.ends[judged]],
    ).by_group
    for name in theirs:
        assert [row[name] for row in rows[1:]] == pytest.approx(list(theirs[name]))


def test_an_interval_is_as_wide_as_its_subscribers_are_few_however_many_their_windows():
    cluster = np.arange(100).repeat(500)
    low, high = interval(cluster < 10, cluster, np.random.default_rng(0))
    assert (low, high) == pytest.approx((0.045, 0.16), abs=0.015)
