import inspect

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from cellward.cli.datasets import datasets, generate
from cellward.datasets.generator import Scenario
from cellward.errors import CellwardError


def run(*words):
    app = typer.Typer()
    app.command()(generate)
    app.add_typer(datasets, name="datasets")
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def small(path, *words):
    return run("generate", "--out", path, "--subscribers", 20, "--minutes", 2, *words)


@pytest.mark.parametrize(
    ("attacks", "numbers"), [("none", {0}), ("all", set(range(7))), ("dns, SYN,syn", {0, 1, 4})]
)
def test_generate_writes_the_attacks_asked_for(tmp_path, attacks, numbers):
    said = small(tmp_path / "a.csv", "--attacks", attacks, "--start", "2026-03-01T09:00+02:00")
    rows = pl.read_csv(tmp_path / "a.csv")
    assert set(rows["attack_number"]) == numbers
    assert rows["_time"][0].startswith("2026-03-01 07:00:00")
    assert f"{len(rows)} synthetic rows" in said


def test_generate_overwrites_only_when_asked(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("mine")
    with pytest.raises(CellwardError, match="--overwrite"):
        small(path)
    assert path.read_text() == "mine"
    small(path, "--overwrite")
    assert path.read_text().startswith("_time,")


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(CellwardError, match=r"\.parquet"):
        small(tmp_path / "a.xlsx")
    assert not any(tmp_path.iterdir())


def test_the_command_and_the_library_have_the_same_defaults():
    options = inspect.signature(generate).parameters
    defaults = {name: options[name].default for name in Scenario.model_fields if name != "attacks"}
    assert Scenario(**defaults) == Scenario()


def test_the_split_keeps_every_row_as_it_is_with_attacks_on_both_sides(mirror, tmp_path):
    header = "_time,imeisv,attack_number\n"
    early = "2024-08-18 07:30:00,0042,1\n,0042,0\n2024-08-19 23:59:59.900000,0042,0\n"
    late = "2024-08-20 00:00:00,0042,0\n2024-08-21 12:30:00.145000,0042,4\n"
    mirror.body = (header + early + late).encode()
    words = "datasets", "fetch", "ncsrd", "--out", tmp_path, "--base-url", mirror.url, "--split"
    run(*words)
    assert (tmp_path / "ncsrd_train.csv").read_text() == header + early
    assert (tmp_path / "ncsrd_test.csv").read_text() == header + late
    (tmp_path / "ncsrd_test.csv").write_text("mine")
    run(*words)
    assert (tmp_path / "ncsrd_test.csv").read_text() == "mine"
