import numpy as np
import polars as pl
import pytest

import cellward
from cellward import CellwardError
from cellward.detector import presets
from cellward.edge.holdout import benign, held_out
from cellward.edge.site import Site, training_units
from cellward.privacy.accounting import epsilon
from cellward.privacy.ledger import Ledger
from cellward.studies import dealing
from cellward.studies.run import Run
from cellward.studies.workspace.health import run_accounts
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry


@pytest.fixture
def train(make_table, tmp_path):
    def run(table=None, **options):
        (make_table() if table is None else table).write_csv(tmp_path / "data.csv")
        options = {"window": 12, "rounds": 3} | options
        return cellward.train(tmp_path / "data.csv", tmp_path / "run", **options)

    return run


def ledgers(run):
    return [Ledger(path) for path in sorted(run.folder.glob("ledgers/*"))]


def test_the_default_is_epsilon_one_per_subscriber_over_three_edges(trained):
    assert (
        Run.open(trained.folder).record.privacy
        == "ε = 1 per subscriber (δ = 1e-05) over all edges in this training"
    )
    assert [0.99 < ledger.spent() <= 1 for ledger in ledgers(trained)] == [True] * 3


def test_each_release_is_paid_before_it_is_computed(train, monkeypatch):
    paid = []

    def spy(step):
        def spying(site, *arguments):
            paid.append(sum(plan.steps for plan in site.ledger.plans()))
            return step(site, *arguments)

        return spying

    monkeypatch.setattr(Site, "_count", spy(Site._count))
    monkeypatch.setattr(Site, "_train", spy(Site._train))
    train(edges=1, local_steps=2)
    assert paid == [1, 3, 5, 7]


def test_the_shareable_folder_holds_no_threshold_and_no_identifier(trained):
    shared = {path.name: path.read_bytes() for path in (trained.folder / "model").iterdir()}
    assert sorted(shared) == ["model.json", "model.safetensors"]
    assert not any(b"threshold" in data or b"00000000000001" in data for data in shared.values())


def test_too_few_subscribers_stop_before_training_and_name_the_flag(train, make_table, tmp_path):
    with pytest.raises(CellwardError, match="--privacy-unit window"):
        train(make_table(subscribers=9))
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]
    assert "per window" in train(make_table(subscribers=9), privacy_unit="window").record.privacy


def test_handover_counts_unless_subscribers_are_partitioned(train):
    roaming = train(cell="cell")
    plans = [plan for ledger in ledgers(roaming) for plan in ledger.plans()]
    assert 0.99 < epsilon(plans, 1e-5) == pytest.approx(roaming.record.epsilon)
    assert roaming.record.epsilon <= 1
    assert [account.left for account in run_accounts(roaming)] == pytest.approx([0] * 3, abs=1e-3)
    assert ledgers(train(cell="cell", partition=True, overwrite=True))[0].spent() > 0.99


def test_sampled_steps_spend_the_whole_budget_with_less_noise_than_the_renyi_bound_needs(
    train, tmp_path
):
    preset = presets.preset("default", 3)
    preset.changed(recipe=preset.recipe.changed(batch=20)).save(tmp_path / "preset.json")
    run = train(preset=str(tmp_path / "preset.json"), rounds=30)
    assert 0.99 < run.record.epsilon <= 1 < 0.95 * epsilon(ledgers(run)[0].plans(), 1e-5)


def test_attack_rows_do_not_reach_the_model(train, make_table):
    table = make_table(rows=30).with_columns(label=(pl.col("imsi") < f"{5:015}").cast(int))
    flooded = table.with_columns(up=pl.col("up") + 1e9 * pl.col("label"))
    # With no more windows than a unit takes, and no noise, training draws nothing at random.
    options = {"private": False, "overwrite": True, "window": 24}
    first, second = (train(data, **options).model.weights for data in (table, flooded))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_window_units_and_held_out_rows_never_overlap(attacked_csv):
    telemetry = read_telemetry([attacked_csv], Columns())
    kept = held_out(telemetry, 12)
    units = training_units(telemetry, benign(telemetry) & ~kept, 12, "window")
    rows = (units.ends[:, None] - np.arange(12)).ravel()
    assert len(units) == len(units.ends) > 500
    assert len(set(rows)) == len(rows)
    assert not (kept | telemetry.attack)[rows].any()
    assert kept.mean() == pytest.approx(0.2)


def test_no_subscriber_moves_another_s_edge_or_held_out_rows(make_table, tmp_path):
    def assigned(table):
        table.write_csv(tmp_path / "data.csv")
        telemetry = read_telemetry([tmp_path / "data.csv"], Columns())
        return dealing.by_subscriber(telemetry, 3, "subscriber").edge, held_out(telemetry, 12)

    for whole, fewer in zip(assigned(make_table()), assigned(make_table()[200:]), strict=True):
        assert np.array_equal(whole[200:], fewer)


def test_a_run_or_any_other_folder_is_never_overwritten_unasked(train, tmp_path):
    before = train().model.weights
    with pytest.raises(CellwardError, match="--overwrite"):
        train()
    with pytest.raises(CellwardError):
        train(overwrite=True, window=1000)
    assert np.array_equal(Run.open(tmp_path / "run").model.weights, before)
    (tmp_path / "run" / "run.json").unlink()
    with pytest.raises(CellwardError, match="already exists"):
        train(overwrite=True)


def test_labelled_calibration_data_gives_a_roc_threshold(train, attacked_csv):
    threshold = train(calibrate=attacked_csv).threshold
    assert (threshold.rule, threshold.attack_windows) == ("corner", 4 * 80)


def test_one_device_without_times_trains_and_scores(train, make_table, tmp_path):
    run = train(make_table(1, 600).select("up", "down"), privacy_unit="window")
    assert len(cellward.score(run, tmp_path / "data.csv").values) == 600 - 11


def test_the_privateer_preset_trains(train, make_table):
    run = train(make_table(24, 60), preset="privateer", rounds=1)
    assert Run.open(run.folder).model.architecture.encoder == (50, 100)


def test_a_shared_threshold_separates_the_classes_and_is_paid_for(train, make_table, attacked_csv):
    run = train(make_table(900, 140, attackers=300), shared_threshold=True, rounds=10)
    found = cellward.evaluate(run, attacked_csv).windows
    assert run.threshold.rule == "shared"
    assert found.recall > 0.8
    assert found.false_positive_rate < 0.02
    assert [sum(plan.steps for plan in one.plans()) for one in ledgers(run)] == [1 + 10 + 2] * 3
    assert 0.99 < run.record.epsilon <= 1


def test_too_few_attackers_for_a_shared_threshold_give_a_local_one(train, make_table):
    assert train(make_table(attackers=2), shared_threshold=True).threshold.rule == "cap"
