"""What other users of the machine can read, under a umask that hides nothing."""

import os
import socket
import stat
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cellward
from cellward.cli.main import app
from servers.replica import Replica, eventually


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def readable(folder):
    """The files that a user outside the owner's account reaches from `folder`."""
    for path in folder.iterdir():
        if path.stat().st_mode & 0o077:
            yield from readable(path) if path.is_dir() else [path]


def test_of_all_that_commands_write_only_the_model_is_for_others(make_table, tmp_path, monkeypatch):
    make_table(24, 70).write_csv(tmp_path / "calm.csv")
    make_table(24, 100, attackers=4, seed=1).write_csv(tmp_path / "today.csv")
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    for command in (
        "generate --out made.csv --subscribers 3 --minutes 1",
        "train ../calm.csv --out run --window 6 --rounds 2",
        "threats train run ../today.csv",
        "score run ../today.csv --out scores.csv --incidents incidents.jsonl",
        "evaluate run ../today.csv",
        "tune ../calm.csv --validate ../today.csv --out preset.json --trials 1",
        "anonymize ../today.csv --out masked.csv --key key",
        "threats fit ../today.csv --out table --features up,down --steps 5",
        "threats classify table ../today.csv --out labels.csv --clip",
    ):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
    shared = set(map(str, readable(Path()))) - {"run/threats/privacy.json"}  # It states the ε.
    assert shared == {"run/model/model.json", "run/model/model.safetensors"}


def test_a_file_that_others_could_read_is_private_once_replaced(trained, attacked_csv, tmp_path):
    (tmp_path / "scores.csv").touch(0o666)
    cellward.score(trained, attacked_csv, tmp_path / "scores.csv")
    assert stat.S_IMODE((tmp_path / "scores.csv").stat().st_mode) == 0o600


@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_an_edge_hides_its_state_in_a_folder_that_it_found_open(trained, tmp_path, mode):
    (state := tmp_path / "state").mkdir(mode)
    silent = socket.create_server(("127.0.0.1", 0))
    live = {"source": f"kafka://127.0.0.1:{silent.getsockname()[1]}/ue", "run": str(trained.folder)}
    with silent, Replica(tmp_path, live=live):
        eventually((state / "alerts.lock").exists, "the edge's state")
        assert not list(readable(state))
    # A sticky folder, as /tmp, is for everybody and must stay so.
    assert stat.S_IMODE(state.stat().st_mode) == {0o755: 0o700, 0o1777: 0o1777}[mode]
