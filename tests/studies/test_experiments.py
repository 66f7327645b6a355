import pytest

import cellward
from cellward import CellwardError
from cellward.studies.comparison import compare
from cellward.studies.standings import FILE, Comparison
from cellward.studies.tuning import tune
from cellward.telemetry.mapping import Columns


@pytest.fixture(scope="module")
def files(make_table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    make_table(24, 70).write_csv(folder / "train.csv")
    make_table(24, 100, attackers=4, seed=1).write_csv(folder / "test.csv")
    return folder / "train.csv", folder / "test.csv"


def test_every_contender_is_judged_and_stored(files, tmp_path):
    found = compare(*files, Columns(), window=6, edges=2, epsilons=[None], runs=2)
    names = [standing.name.split(" alone")[0] for standing in found.standings]
    assert names == [
        *("central", "federated", "edge-1", "edge-2", "untrained"),
        *("distance from the mean", "PCA", "Isolation Forest", "privateer preset"),
    ]
    central, *_, forest, _ = (standing.measures for standing in found.standings)
    assert central["attackers found"].median == 4
    assert 0.9 < forest["AUC"].least < forest["AUC"].median < forest["AUC"].most
    found.write(tmp_path)
    assert Comparison.load(tmp_path / FILE) == found
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.iterdir())
    assert "Isolation Forest" in (tmp_path / "compare.html").read_text()


def test_tuning_says_what_all_trials_spend_and_gives_a_preset_that_trains(files, tmp_path):
    found = tune(*files, Columns(), trials=2)
    assert found.best_auc >= found.default_auc
    assert 1.3 < float(found.privacy.split()[2]) < 1.6
    found.best.save(tmp_path / "preset.json")
    run = cellward.train(files[0], tmp_path / "run", preset=str(tmp_path / "preset.json"), rounds=1)
    assert run.model.architecture == found.best.architecture


def test_tuning_needs_attacks_to_judge_by(files):
    with pytest.raises(CellwardError, match="both benign and attack"):
        tune(files[0], files[0], Columns(), trials=1)
