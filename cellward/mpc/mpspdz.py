"""The engine that checks updates: each trustee runs its own MP-SPDZ party on round.mpc."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import Field

from cellward.arrays import Ring
from cellward.errors import CellwardError
from cellward.federation.address import Address
from cellward.federation.binding import SumEngine
from cellward.federation.kit import Kit
from cellward.mpc.encoding import NORM_BITS
from cellward.mpc.engine import Job
from cellward.mpc.installation import Installation, last_line, lay_out
from cellward.mpc.refusals import RoundAborted
from cellward.mpc.shares import WIRE
from cellward.mpc.weighting import LEAST_WEIGHT, ROUNDING
from cellward.settings import Located, Settings

_LONG, _SHORT = 32768, 4096
# A party that outlived its trustee would keep the port from the next one.
_DIES_WITH_TRUSTEE = ("setpriv", "--pdeathsig", "KILL")


class MpSpdzSettings(Settings):
    home: Located | None = None
    parties: tuple[Address, Address, Address] = (
        "127.0.0.1:8481",
        "127.0.0.1:8482",
        "127.0.0.1:8483",
    )
    """Where the three parties reach each other, in the order of the trustees on the roster."""
    launcher: tuple[str, ...] = ()
    """A command that puts the party into a network of its own, such as `ip netns exec NAME`."""
    private_network: bool = False
    """The operator's word that only the other trustees can reach this machine's party."""
    seconds: float = Field(default=100, gt=0)

    def installation(self) -> Installation:
        """MP-SPDZ, provided that it is safe and possible to run it."""
        if not self.launcher and not self.private_network:
            raise CellwardError(
                "An MP-SPDZ party listens on every interface and lets in callers without a "
                "certificate: set mpspdz.launcher, or firewall it and set mpspdz.private_network."
            )
        for program in (*self.launcher[:1], _DIES_WITH_TRUSTEE[0]):
            if not shutil.which(program):
                raise CellwardError(f"The mpspdz engine needs {program} on PATH: install it.")
        return Installation.find(self.home)


class MpSpdzEngine:
    """Semi-honest and with an honest majority: two trustees together could read an update."""

    name: SumEngine = "mpspdz"

    def __init__(self, settings: MpSpdzSettings, kit: Kit, folder: Path) -> None:
        installation = settings.installation()
        seat = kit.roster.current().of("trustee").index(kit.member)
        lay_out(folder, kit.folder, seat, settings.parties)
        constants = NORM_BITS, LEAST_WEIGHT, ROUNDING, _LONG, _SHORT
        self._command = [
            *settings.launcher,
            *_DIES_WITH_TRUSTEE,
            str(installation.party),
            *("-p", str(seat), "-ip", "hosts", "-o", "no_memory_output"),
            installation.compile(folder, [str(constant) for constant in constants]),
        ]
        self._folder = folder
        self._seconds = settings.seconds
        self._party: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()

    def run(self, job: Job) -> tuple[list[bool], Ring]:
        weighted = job.binding.summing.private_weights
        size = job.binding.size - weighted
        long, short = size // _LONG, -(-(size % _LONG) // _SHORT)
        padded = long * _LONG + short * _SHORT

        def header(divide: bool) -> Ring:
            counts = np.array([divide, weighted, job.updates, long, short], WIRE)
            return np.concatenate([np.frombuffer(job.agreement, WIRE), counts])

        def framed(share: Ring) -> Ring:
            frame = np.zeros(1 + padded, WIRE)
            frame[0] = share[-1] if weighted else 0
            frame[1 : 1 + size] = share[:size]
            return frame

        frames = (framed(job.share(update)) for update in range(job.updates))
        verdicts = (self._compute(chain([header(False)], frames), job.updates) == 1).tolist()
        total = job.total(update for update, good in enumerate(verdicts) if good)
        if job.binding.summing.weighting == "secret":
            total[:size] = self._compute([header(True), framed(total)], padded)[:size]
            total[size] = 0
        return verdicts, total

    def _compute(self, inputs: Iterable[Ring], outputs: int) -> Ring:
        """Run the party once. It is killed at the deadline, since a silent peer hangs it."""
        source, sink = os.pipe()
        feeder = threading.Thread(target=_feed, args=(sink, inputs), daemon=True)
        feeder.start()
        try:
            party = self._start(source)
        finally:
            os.close(source)
        try:
            answer, errors = party.communicate(timeout=self._seconds)
        except subprocess.TimeoutExpired:
            party.kill()
            party.communicate()
            raise RoundAborted(
                f"MP-SPDZ did not finish in {self._seconds:g} s: check the other trustees and "
                "mpspdz.parties, or raise mpspdz.seconds."
            ) from None
        finally:
            feeder.join()
        if party.returncode or len(answer) != outputs * WIRE.itemsize:
            reason = last_line(errors.decode(errors="replace"))
            raise RoundAborted(f"MP-SPDZ stopped with status {party.returncode}: {reason}")
        return np.frombuffer(answer, WIRE)

    def _start(self, source: int) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._party:  # That of an abandoned round may still hold the port.
                self._party.kill()
                self._party.wait()
            self._party = subprocess.Popen(
                self._command,
                cwd=self._folder,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            return self._party


def _feed(sink: int, inputs: Iterable[Ring]) -> None:
    with suppress(BrokenPipeError), os.fdopen(sink, "wb") as pipe:
        for words in inputs:
            pipe.write(words.data)
