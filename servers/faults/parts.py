"""What the faults are done to: child processes, small disks, and a broker behind a link."""

import errno
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from cellward.studies.loopback import free_addresses
from servers.broker import Broker
from servers.faults.links import Link
from servers.replica import bearer

_DISK_BYTES = 128 << 20
_HTTP = httpx.Client(timeout=60, trust_env=False, headers={"connection": "close"})


class Child:
    """A `cellward` command, which is well while `url` answers with `status`."""

    def __init__(self, log: Path, *arguments: object, url: str = "", status: int = 200) -> None:
        self.log, self.url, self._status = log, url, status
        self._command = [sys.executable, "-m", "cellward", *map(str, arguments)]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def count(self, what: str, state: Path) -> float:
        """Of the stream of the edge with this `state` folder."""
        text = _HTTP.get(self.url.replace("/health", "/metrics"), headers=bearer(state)).text
        samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
        return sum(one.value for one in samples if one.labels.get("what") == what)

    def trouble(self) -> str | None:
        try:
            answer = _HTTP.get(self.url)
        except httpx.TransportError:
            return "It does not answer."
        return None if answer.status_code == self._status else answer.text


class LinkedBroker(Broker):
    """Tells its clients the address of a link, since they go where the broker sends them."""

    link: Link

    def prepare(self) -> None:
        super().prepare()
        self.link = Link(free_addresses(1)[0], self.address())
        told = {name: self.address(name) for name in self.listeners} | {"plain": self.link.front}
        listeners = ",".join(f"{name.upper()}://{address}" for name, address in told.items())
        with (self.folder / "server.properties").open("a") as settings:
            settings.write(f"advertised.listeners={listeners}\n")


class Disk:
    """A small file system in memory. Only this run's mount namespace sees it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        options = f"size={_DISK_BYTES},mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "disk", folder], check=True)

    @contextmanager
    def full(self) -> Iterator[None]:
        ballast = self.folder / "ballast"
        try:
            ballast.write_bytes(bytes(_DISK_BYTES + 1))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        try:
            yield
        finally:
            ballast.unlink()

    def keep(self) -> None:
        """Copy it to where it outlasts the run."""
        shutil.copytree(self.folder, self.folder.with_name("last-state"))
