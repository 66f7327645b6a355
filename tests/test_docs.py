"""The manual's links lead somewhere, its commands parse, and its walk-throughs run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from cellward.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), (name, anchor)


def test_every_command_and_flag_exists():
    checked = 0
    for page in PAGES:
        script = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
        for line in re.findall(r"^\s*cellward (.*)", script, re.MULTILINE):
            words, command = shlex.split(line, comments=True), typer.main.get_command(app)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            flags = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= flags, (page.name, line)
            checked += 1
    assert checked > 30


def test_the_walk_through_of_a_study_runs(tmp_path):
    page = ROOT / "docs" / "studies.md"
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in (
        ["sh", "-ec", *blocks(page, "sh")],
        [sys.executable, "-c", *blocks(page, "python")],
    ):
        subprocess.run(command, cwd=tmp_path, env=os.environ | path, check=True)
    assert (tmp_path / "incidents.jsonl").stat().st_size
    assert (tmp_path / "run-2" / "report.html").exists()
