import json

import pytest
from typer.testing import CliRunner

from cellward import CellwardError
from cellward.cli.main import app


def cellward(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_explain_lists_incidents_and_goes_into_one(trained, attacked_csv):
    explain = "explain", trained.folder, attacked_csv
    incidents = json.loads(cellward(*explain, "--json"))
    first = next(one for one in incidents if one["entity"] == f"{0:015}")
    deep = json.loads(cellward(*explain, "--incident", first["id"], "--json"))
    assert deep["score"] == first["peak_score"]
    for method in ("shares", "shapley_values", "integrated_gradients", "lime"):
        assert max(deep[method], key=deep[method].get) in ("up", "retries")
    assert deep["counterfactuals"][0]["score"] <= deep["threshold"]
    for flag in ("--incident", "--subscriber"):
        with pytest.raises(CellwardError, match="This data has no"):
            cellward(*explain, flag, "absent")
