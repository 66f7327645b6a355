"""Wall time for ten edges on MP-SPDZ: Cellward's checked sum against a plain one by ExternalIO.

Compiling is not timed for either. The baseline's clients run side by side.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.federation import SIZE
from benchmarks.federation.updates import UPDATE, error_of, secure_mean
from cellward.errors import CellwardError
from cellward.federation.kit import Kit
from cellward.mpc.confinement import loopback_network
from cellward.mpc.embedded import embedded_federation
from cellward.mpc.encoding import decode, encode
from cellward.mpc.installation import Installation
from cellward.mpc.mpspdz import MpSpdzEngine, MpSpdzSettings
from cellward.mpc.service import TrusteeSettings
from cellward.studies.loopback import LoopbackFederation

_EDGES, _CHUNK, _PORT = 10, 2048, 14000
_HERE = Path(__file__).parent


def measure() -> tuple[dict[str, float], dict[str, Any]]:
    with ExitStack() as stack:
        try:
            installation = Installation.find()
            launcher = stack.enter_context(loopback_network())
        except CellwardError as error:
            return {}, {"skipped": str(error)}
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        own = _cellward(scratch / "kits", launcher)
        theirs = _external_io(scratch, installation, launcher)
    details = {"cellward_seconds": round(own, 3), "external_io_seconds": round(theirs, 3)}
    return {"mpspdz_vs_external_io": theirs / own}, details


def _cellward(folder: Path, launcher: tuple[str, ...]) -> float:
    """The median of three rounds, from the edges' encoding to the opened sum."""
    federation = LoopbackFederation(folder, ["edge"])
    engines = []
    for member in federation.roster.of("trustee"):
        trustee = TrusteeSettings.read(federation.settings(member.name))
        engines.append(MpSpdzEngine(MpSpdzSettings(launcher=launcher), Kit(trustee), trustee.state))
    parties = embedded_federation([f"edge-{n}" for n in range(_EDGES)], engines=engines)
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        error_of(secure_mean(*parties, engine="mpspdz"))
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[1]


def _external_io(folder: Path, installation: Installation, launcher: tuple[str, ...]) -> float:
    home, chunks = installation.compiler.parent, -(-SIZE // _CHUNK)
    arguments = [str(number) for number in (_EDGES, chunks, _CHUNK, _PORT)]
    shutil.copy(_HERE / "external_io.mpc", folder)
    for step in (
        ["bash", str(home / "Scripts" / "setup-ssl.sh"), "3"],
        ["bash", str(home / "Scripts" / "setup-clients.sh"), str(_EDGES)],
        [sys.executable, str(installation.compiler), "-R", "64", "external_io.mpc", *arguments],
    ):
        subprocess.run(step, cwd=folder, check=True, capture_output=True)
    np.pad(encode(UPDATE, 1), (0, chunks * _CHUNK - SIZE)).tofile(folder / "values")

    program = "-".join(["external_io", *arguments])
    commands = [[str(installation.party), "-p", str(seat), program] for seat in range(3)]
    client = [sys.executable, str(_HERE / "external_client.py")]
    commands += [[*client, str(edge), str(_CHUNK), str(_PORT)] for edge in range(_EDGES)]
    environment = os.environ | {"PYTHONPATH": str(home / "ExternalIO")}
    quiet = subprocess.DEVNULL
    with ExitStack() as stack:
        start, processes = time.perf_counter(), []
        for command in commands:
            process = subprocess.Popen(
                [*launcher, *command], cwd=folder, env=environment, stdout=quiet, stderr=quiet
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            process.wait(timeout=600)
        seconds = time.perf_counter() - start
    total = np.fromfile(folder / "Player-Data" / "Binary-Output-P0-0", np.uint64)[:SIZE]
    error_of(decode(total, 1) / np.float32(_EDGES))
    return seconds
