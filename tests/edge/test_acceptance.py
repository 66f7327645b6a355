from dataclasses import replace

import pytest

import cellward
from cellward.datasets.generator import Scenario, write_network
from cellward.edge.acceptance import Acceptance, Probes
from cellward.edge.yardstick import yardstick
from cellward.telemetry.reading import read_telemetry
from cellward.telemetry.windows import window_ends


@pytest.fixture(scope="module")
def edge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edge")
    write_network(Scenario(subscribers=60, minutes=12), data := folder / "rows.parquet")
    run = cellward.train(data, folder / "run", window=12, private=False)
    telemetry = read_telemetry([data], run.record.mapping)
    own = yardstick(run.model, telemetry, telemetry.subscriber < 30)
    return Probes(telemetry.values, window_ends(telemetry, 12), 12), run.model, own


def altered(model, change):
    copy = replace(model, weights=model.weights.copy())
    change(copy.architecture.views(copy.weights)["whitening"])
    return copy


def test_a_model_that_lowers_benign_scores_by_seeing_less_is_refused(edge):
    probes, model, _ = edge
    blind = altered(model, lambda whitening: whitening.__imul__(0.01))
    assert probes.result(blind).usual.mean() < probes.result(model).usual.mean()
    assert "worse than" in probes.objection(blind, model, None, Acceptance())
    assert probes.objection(model, blind, None, Acceptance()) is None


def test_a_first_model_with_a_backdoor_is_refused_although_it_finds_surges(edge):
    probes, model, own = edge
    uplink = model.features.index("ul_tx")
    widened = altered(model, lambda whitening: whitening[uplink].__imul__(0.1))
    assert probes.objection(widened, None, None, Acceptance()) is None
    assert "lets traffic pass" in probes.objection(widened, None, own, Acceptance())
    assert probes.objection(model, None, own, Acceptance()) is None


def test_a_model_with_another_idea_of_the_ordinary_is_refused_although_it_finds_surges(edge):
    probes, model, _ = edge
    moved = altered(model, lambda whitening: whitening[:, 0].__iadd__(1))
    assert "agrees with it" in probes.objection(moved, model, None, Acceptance(tolerance=0.2))
    assert probes.objection(moved, model, None, Acceptance(tolerance=0.2, agreement=-1)) is None
    assert probes.objection(model, model, None, Acceptance()) is None
