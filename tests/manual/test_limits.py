"""docs/limits.md. The fault run takes ten minutes, so it is only started as far as its options."""

import shlex
import subprocess
import sys

from tests.manual.pages import ROOT, commands, shell


def test_make_faults_hands_its_options_to_a_program_that_knows_them():
    (line,) = commands("limits.md#the-fault-run")
    planned = shell(line.partition("# or: ")[2].replace("make", "make -n"), ROOT)
    (words,) = (shlex.split(one) for one in planned.splitlines() if "servers.faults" in one)
    assert words[-6:] == ["--seed", "7", "--kills", "200", "--minutes", "90"]
    command = [sys.executable, *words[1:], "--kills", "0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stderr.endswith("--kills must be 1 or more\n")
