"""Commands in a process that can import only what an install with certain extras would have."""

import json
import subprocess
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cellward.cli.main import _EXTRAS

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PROGRAM = """
import json, os, sys
absent, modules, commands = json.loads(sys.argv[1])

def hiding(finder):
    find = finder.find_spec
    finder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os._exit(os.write(2, f"{event} {arguments}".encode()) and 9)

from importlib.machinery import PathFinder
hiding(PathFinder)
sys.addaudithook(watch)
list(map(__import__, modules))
from cellward.cli.main import run
for sys.argv[1:] in commands:
    try:
        run()
    except SystemExit as end:
        if end.code:
            raise
"""


@cache
def providers():
    return packages_distributions()


def absent_modules(requirements):
    """Those that are installed here, but that `requirements` do not bring."""
    seen, waiting = set(), [(text, "") for text in requirements]
    while waiting:
        text, asked = waiting.pop()
        wanted = Requirement(text)
        if wanted.marker and not wanted.marker.evaluate({"extra": asked}):
            continue
        name = canonicalize_name(wanted.name)
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = EXTRAS.get(extra) if name == "cellward" else requires(name)
                waiting += [(need, extra) for need in needs or ()]
    present = {"cellward", *(name for name, _ in seen)}
    return [m for m, names in providers().items() if not present & {*map(canonicalize_name, names)}]


def run(requirements, *commands, modules=()):
    plan = json.dumps([absent_modules(requirements), modules, commands], default=str)
    return subprocess.run([sys.executable, "-c", PROGRAM, plan], capture_output=True, text=True)


def test_a_plain_install_studies_files_and_contacts_nobody(benign_csv, attacked_csv, tmp_path):
    done = run(
        PROJECT["dependencies"],
        ["train", benign_csv, "--out", tmp_path / "run", "--window", "12", "--rounds", "3"],
        ["score", tmp_path / "run", attacked_csv, "--out", tmp_path / "scores.csv"],
        ["evaluate", tmp_path / "run", attacked_csv],
        modules=["cellward.studies.demonstration"],
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "scores.csv").exists()


def listed(role):
    """What the role's image installs with dependencies."""
    for line in (ROOT / "deploy" / "requirements" / f"{role}.txt").read_text().splitlines():
        if line.startswith("-r "):
            yield from listed(Path(line[3:]).stem)
        elif not line.startswith("#"):
            yield line


def test_the_trustees_list_alone_serves_and_provisions(tmp_path):
    assert {"torch", "polars", "flwr"} <= set(absent_modules(listed("trustee")))
    done = run(
        listed("trustee"),
        ["provision", "new", tmp_path / "kits"],
        ["doctor", tmp_path / "kits" / "trustee-1" / "trustee.toml"],
        modules=["cellward.mpc.service", "cellward.dashboards.analysts"],
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("role", "modules"),
    [
        ("aggregator", "aggregator.service aggregator.doctor cli.terminal"),
        (
            "edge",
            "edge.live.service edge.doctor studies.run threats.encrypted.client "
            "telemetry.streams.replay datasets.generator",
        ),
    ],
)
def test_an_images_list_brings_what_its_role_imports_and_no_pytorch(role, modules):
    absent = absent_modules(listed(role))
    assert "torch" in absent
    assert not set(absent_modules([*PROJECT["dependencies"], *EXTRAS[role], "tenseal"])) - {*absent}
    done = run(listed(role), modules=[f"cellward.{name}" for name in modules.split()])
    assert done.returncode == 0, done.stderr


def test_the_dashboards_extra_brings_what_it_imports():
    modules = ["cellward.dashboards.server", "cellward.dashboards.app"]
    done = run([*PROJECT["dependencies"], *EXTRAS["dashboard"]], modules=modules)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("role", ["aggregator", "trustee", "edge", "dashboard"])
def test_a_missing_extra_is_named_in_one_line(role):
    done = run(PROJECT["dependencies"], [role, "absent.toml"])
    assert done.returncode == 1
    assert done.stderr.endswith(f"pip install '.[{role}]'\n")
    assert done.stderr.count("\n") == 1


def test_an_extra_that_is_named_brings_the_missing_library():
    for extra in {extra for extras in _EXTRAS.values() for extra in extras}:
        promised = {module for module, extras in _EXTRAS.items() if extra in extras}
        assert not promised & set(absent_modules(EXTRAS[extra])), extra
