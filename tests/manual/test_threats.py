"""The provider's commands run as processes of their own, and the operator's in this one."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from cellward.cli.main import app
from cellward.errors import CellwardError
from cellward.studies.loopback import free_addresses
from tests.manual.pages import ENVIRONMENT, commands, follow, quickly, shell
from tests.threats.conftest import flows  # noqa: F401


def operator(line):
    words = shlex.split(line, comments=True)[1:]
    return CliRunner().invoke(app, words, catch_exceptions=False).output


def both_sides(section):
    lines = commands(section)
    return "".join(shell(one, Path()) if "# provider" in one else operator(one) for one in lines)


def labels():
    written = pl.read_csv("labels.csv")["label"].to_list()
    Path("labels.csv").unlink()
    return written


@pytest.fixture(scope="module")
def in_the_clear(flows, tmp_path_factory):  # noqa: F811
    """Enters a folder with a model, and gives that model's labels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("threats"))
        shutil.copy(flows, "flows.csv")
        shutil.copy(flows, "today.csv")
        fit, classify = commands("threats.md#any-table")
        operator(f"{fit} --steps 150 --hidden 4")
        operator(classify)
        yield labels()


def accuracy(given):
    return (pl.read_csv("flows.csv", infer_schema=False)[" Label"] == pl.Series(given)).mean()


def test_incidents_carry_their_threat(trained, attacked_csv, make_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained.folder, "run")
    make_table(attackers=20, seed=2).write_csv("labelled.csv")
    shutil.copy(attacked_csv, "today.csv")
    quickly("threats.md#naming-threats")
    incidents = map(json.loads, Path("incidents.jsonl").read_text().splitlines())
    named = {int(one["entity"]) for one in incidents if one["threat"]["label"] == "other attack"}
    assert named
    assert named <= {0, 1, 2, 3}


def test_any_table_is_learnt(in_the_clear):
    assert accuracy(in_the_clear) > 0.97


def test_operator_and_provider_exchange_two_files(in_the_clear):
    assert "12 infinite values" in both_sides("threats.md#by-files")
    assert labels() == in_the_clear
    *_, answer, decrypt = commands("threats.md#by-files")
    with pytest.raises(CellwardError, match="holds the secret key"):
        operator(answer.replace("public.keys", "secret.key"))
    with pytest.raises(CellwardError, match="overwritten"):
        operator(decrypt.replace("labels.csv", "keys/secret.key"))


def test_a_provider_answers_over_http(in_the_clear):
    (serve, ask), (address,) = commands("threats.md#over-http"), free_addresses(1)
    words = [*shlex.split(serve, comments=True), "--listen", address]
    with subprocess.Popen(words, env=ENVIRONMENT, stdout=subprocess.PIPE) as provider:
        try:
            assert b"Answering" in provider.stdout.readline()
            operator(ask.replace("127.0.0.1:8750", address))
        finally:
            provider.terminate()
    assert labels() == in_the_clear


def test_python_plays_both_sides(in_the_clear):
    assert follow("threats.md#in-python", Path()).split() == in_the_clear


def test_a_provider_trains_on_encrypted_rows(flows, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    narrow = " Flow Duration", " Fwd Header Length", " Label"
    pl.read_csv(flows, infer_schema=False).select(narrow).write_csv("flows.csv")
    assert "1 epoch" in both_sides("threats.md#training")
    operator("cellward threats classify training/classifier flows.csv --out labels.csv")
    assert accuracy(labels()) > 0.97
