import json

import pytest
from typer.testing import CliRunner

from cellward import CellwardError
from cellward.cli.main import app
from cellward.dashboards.analysts import Analysts


def cellward(*arguments, **options):
    return (
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options).stdout
    )


def test_explain_lists_incidents_and_goes_into_one(trained, attacked_csv):
    explain = "explain", trained.folder, attacked_csv
    incidents = json.loads(cellward(*explain, "--json"))
    first = next(one for one in incidents if one["entity"] == f"{0:015}")
    assert first["explanation"]["sentence"] in cellward(*explain)
    deep = json.loads(cellward(*explain, "--incident", first["id"], "--json"))
    assert deep["score"] == first["peak_score"]
    for method in ("shares", "shapley_values", "integrated_gradients", "lime"):
        assert max(deep[method], key=deep[method].get) in ("up", "retries")
    assert deep["counterfactuals"][0]["score"] <= deep["threshold"]
    assert "Counterfactual 1" in cellward(*explain, "--subscriber", first["entity"])
    assert "Fidelity" in cellward(*explain, "--global")
    for flag in ("--incident", "--subscriber"):
        with pytest.raises(CellwardError, match="This data has no"):
            cellward(*explain, flag, "absent")


def test_an_analyst_is_added_and_removed(tmp_path):
    command = "analyst", "ada", "--analysts", tmp_path / "analysts.json"
    cellward(*command, input="a long password\n" * 2)
    assert Analysts.load(command[-1]).admits("ada", "a long password")
    cellward(*command, "--remove")
    assert not Analysts.load(command[-1]).admits("ada", "a long password")
