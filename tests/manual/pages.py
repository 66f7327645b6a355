"""The manual, as sections whose commands a test can run. A section is named `page.md#anchor`."""

import os
import re
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from cellward.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


def sections():
    """The (language, text) of each fenced block, by the heading that it stands under."""
    found = {}
    for page in PAGES:
        parts = re.finditer(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        for heading, language, text in (part.groups() for part in parts):
            if heading:
                anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                blocks = found.setdefault(f"{page.name}#{anchor}", [])
            else:
                blocks.append((language, text))
    return found


def commands(section):
    """A section's shell commands, one by one, for a test that must act between them."""
    script = "".join(text for language, text in sections()[section] if language == "sh")
    return script.replace("\\\n", " ").splitlines()


def shell(script, folder, **options):
    """Run lines of the manual as a user would, and return what they print."""
    return _run(["sh", "-ec", script], folder, **options)


def follow(section, folder, **options):
    """Run a section's shell and Python blocks in order, and return what they print."""
    programs = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    blocks = [block for block in sections()[section] if block[0] in programs]
    assert blocks, section
    return "".join(_run([*programs[kind], text], folder, **options) for kind, text in blocks)


def _run(command, folder, env=None, **options):
    environment = ENVIRONMENT | (env or {})
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def quickly(section, **flags):
    """Run a section's `cellward` lines in this process and folder, and return what they print.

    The flags given under a command's name come last, so they can make its job smaller.
    """
    spy = 'cellward() { printf "%s\\0" "$@"; echo; }'
    printed = ""
    for line in shell("\n".join([spy, *commands(section)]), Path()).splitlines():
        words = line.split("\0")[:-1]
        done = CliRunner().invoke(app, words + flags.get(words[0], "").split())
        assert done.exit_code == 0, f"{words}\n{done.output}\n{done.exception!r}"
        printed += done.stdout
    return printed
