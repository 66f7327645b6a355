"""For the operator's pages: services that stay in the foreground, and stand-ins for programs."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

from servers.replica import eventually
from tests.manual.pages import ENVIRONMENT, sections


def toml_of(section):
    (text,) = (text for language, text in sections()[section] if language == "toml")
    return text


def replaced(text, changes):
    """The manual's text with the reader's own names and addresses."""
    for theirs, ours in changes.items():
        text = text.replace(theirs, ours)
    return text


def stand_in(program, folder):
    """An environment in which `program` only notes its arguments, and a reader of those."""
    (place := folder / "stand-ins").mkdir(exist_ok=True)
    calls, script = place / f"{program}.calls", place / program
    script.write_text(
        f"#!{sys.executable}\nimport json, sys\n"
        f"print(json.dumps(sys.argv[1:]), file=open({str(calls)!r}, 'a'))\n"
    )
    script.chmod(0o755)
    path = {"PATH": f"{place}{os.pathsep}{ENVIRONMENT['PATH']}"}
    return path, lambda: list(map(json.loads, calls.read_text().splitlines()))


class Services(ExitStack):
    """Leaving the `with` block kills them."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes = folder, {}

    def start(self, name, line):
        log = self.enter_context((self.folder / f"{name}.log").open("ab"))
        words = shlex.split(line, comments=True)
        process = subprocess.Popen(words, cwd=self.folder, env=ENVIRONMENT, stdout=log, stderr=log)
        self.processes[name] = self.enter_context(process)
        self.callback(process.kill)

    def stop(self, name):
        """Gives the exit status."""
        process = self.processes.pop(name)
        process.terminate()
        return process.wait(120)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def until(self, condition, what):
        def met():
            for name, process in self.processes.items():
                assert process.poll() is None, self.log(name)
            return condition()

        return eventually(met, what)
