import re

import numpy as np
import pytest
import torch

from benchmarks.explanations import RANKINGS, planted
from cellward.alerts.explaining import explained
from cellward.detector.architecture import Architecture
from cellward.detector.explain import deep
from cellward.detector.explain.counterfactual import counterfactuals
from cellward.detector.explain.expectation import cut, expected, keeping
from cellward.detector.explain.shares import score_scaled, shares_of
from cellward.detector.explain.surrogate import surrogate
from cellward.detector.explain.wording import sentence
from cellward.detector.model import Model
from cellward.detector.network import Network
from cellward.detector.scaling import scale
from cellward.telemetry.units import amount


def alerting(scores, count):
    ends = np.random.default_rng(0).choice(scores.ends[scores.alerts], count)
    return cut(scores.telemetry.values, ends, scores.run.model.architecture.window)


@pytest.mark.parametrize("method", RANKINGS)
def test_an_anomaly_planted_in_one_kpi_ranks_it_first_in_95_percent_of_cases(network, method):
    count = 500 if method == "Free" else 60
    cases = planted(network, 1000, count)
    assert len(cases) == count
    assert len({kpi for _, kpi in cases}) >= 4
    rank = RANKINGS[method]
    assert np.mean([rank(network.run.model, w).argmax() == kpi for w, kpi in cases]) >= 0.95


@pytest.mark.parametrize("factor", [0.01, 0])
def test_a_kpi_that_falls_is_found_too(network, factor):
    cases = planted(network, factor, 300)
    assert np.mean([RANKINGS["Free"](network.run.model, w).argmax() == k for w, k in cases]) >= 0.95


def test_the_sentence_names_the_planted_kpi_and_its_real_value(network):
    model = network.run.model
    window = next(window for window, kpi in planted(network, 1000, 50) if kpi == 1)
    text = sentence(model, window, next(shares_of(model, window[None])))
    mean = window[:, 1][window[:, 1] != 0].mean()
    assert text.startswith(f"ul_bitrate ran at {amount(mean, 'ul_bitrate')} where ")


def test_the_sentence_leads_with_a_loud_kpi_and_names_one_that_stays_at_zero(network):
    model = network.run.model
    flood = alerting(network, 1)[0] * np.float32([1, 1e4, 1, 1, 1, 1, 1, 1])
    flood[:, 4] = 0
    shares = next(shares_of(model, flood[None]))._replace(activity=0, kpis=np.eye(8)[0])
    text = sentence(model, flood, shares)
    assert re.match(r"At [^,]+, ul_bitrate was [\d,]+ times the usual. dl_bitrate ran", text)
    assert "dl_retx stayed at zero" in text


def test_a_spike_that_raises_an_alert_gives_its_step_the_largest_share(network):
    windows = cut(network.telemetry.values, network.ends[~network.alerts][::100], 24)
    step = np.arange(len(windows)) % 24
    windows[np.arange(len(windows)), step, 2] += 1e9
    alerts = score_scaled(network.run.model, scale(windows)) > network.run.threshold.value
    windows, step = windows[alerts], step[alerts]
    assert len(set(step)) >= 4
    found = [shares.steps.argmax() for shares in shares_of(network.run.model, windows)]
    assert np.mean(found == step) >= 0.95


def test_a_counterfactual_clears_the_alert_and_half_of_it_does_not(network):
    model, threshold, last = network.run.model, network.run.threshold.value, np.array([23])
    halves = []
    for window in alerting(network, 20):
        found = counterfactuals(model, window, threshold)
        assert found
        assert all(model.score(one.window, last)[0] <= threshold for one in found)
        half = (scale(window) + scale(found[0].window)) / 2
        halves.append(score_scaled(model, half) > threshold)
    assert np.mean(halves) >= 0.7
    assert counterfactuals(model, window, threshold=1e6) == []


def test_shapley_values_add_up_repeat_and_leave_the_random_numbers_alone(network):
    model, (window,) = network.run.model, alerting(network, 1)
    state, values = torch.get_rng_state(), deep.shapley(model, window)
    whole, none = score_scaled(
        model, keeping(model, scale(window), np.array([[1] * 8, [0] * 8], bool))
    )
    assert values.sum() == pytest.approx(whole - none, rel=1e-3)
    assert np.array_equal(values, deep.shapley(model, window))
    assert torch.equal(state, torch.get_rng_state())


def test_an_incident_is_explained_alike_alone_and_among_others(network):
    incidents = network.incidents
    assert len(incidents) > 5
    for incident in incidents[:5]:
        bare = incident.changed(explanation=None, cell=None)
        assert explained([bare], network.telemetry, network.run.model) == [incident]
        assert sum(incident.explanation.of_whole().values()) == pytest.approx(1)
        assert incident.entity not in incident.explanation.model_dump_json()


@pytest.mark.parametrize("layer_norm", [False, True])
def test_an_autoencoders_shares_are_those_of_its_own_errors(layer_norm):
    shape = Architecture(features=3, window=6, encoder=(5, 4), decoder=(4,), layer_norm=layer_norm)
    model = Model(("a", "b", "c"), shape, shape.initial_weights(1))
    windows = np.random.default_rng(0).lognormal(3, 2, (4, 6, 3)).astype(np.float32)
    errors = Network(shape, model.weights).errors(torch.from_numpy(scale(windows))).detach().numpy()
    assert np.abs(expected(model, scale(windows)) - scale(windows)) == pytest.approx(
        errors, abs=1e-5
    )
    for own, shares in zip(errors, shares_of(model, windows), strict=True):
        assert shares.kpis == pytest.approx(own.sum(0) / own.sum(), abs=1e-5)
        assert shares.steps == pytest.approx(own.sum(1) / own.sum(), abs=1e-5)


def test_the_tree_is_faithful_to_the_detector_and_not_to_noise(network):
    known = network.run.model, network.telemetry, network.ends
    assert surrogate(*known, network.alerts).fidelity > 0.85
    shuffled = np.random.default_rng(0).permutation(network.alerts)
    assert surrogate(*known, shuffled).fidelity < 0.6
