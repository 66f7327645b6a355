"""A provisioned federation whose parties are child processes on this machine's loopback."""

import secrets
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import tomli_w

from cellward.federation.audit import AUDIT_LOG, entries
from cellward.federation.kit import read_toml
from cellward.federation.provision import Layout, provision

# Below the ports that the kernel gives to outgoing connections, which could take one meanwhile.
_PORTS = range(20000, 32000)


def free_addresses(count: int) -> list[str]:
    ports: set[int] = set()
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := secrets.choice(_PORTS))):
            ports.add(port)
    return [f"127.0.0.1:{port}" for port in ports]


class LoopbackFederation:
    """Its kits are in `folder`. Leaving the `with` block stops what was started."""

    def __init__(self, folder: Path, edges: Sequence[str]) -> None:
        addresses = free_addresses(8 + len(edges))
        layout = Layout.checked(edges=edges, aggregator=addresses[0], trustees=addresses[1:4])
        self.folder = folder
        self.roster = provision(folder, layout)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        for member, monitor in zip(self.roster.members, addresses[4:], strict=True):
            self.configure(member.name, monitor=monitor)

    def settings(self, name: str) -> Path:
        return next((self.folder / name).glob("*.toml"))

    def state(self, name: str) -> Path:
        return self.folder / name / "state"

    def log(self, name: str) -> Path:
        return self.folder / name / "service.log"

    def configure(self, name: str, **settings: object) -> None:
        """Replace top-level keys or whole tables of a party's settings."""
        path = self.settings(name)
        path.write_text(tomli_w.dumps(read_toml(path) | settings), encoding="utf-8")

    def events(self, name: str) -> list[dict[str, Any]]:
        path = self.state(name) / AUDIT_LOG
        return list(entries(path)) if path.exists() else []

    def start(self, name: str) -> None:
        path = self.settings(name)
        command = [sys.executable, "-m", "cellward", path.stem, str(path), "--tethered"]
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            with process:
                process.kill()  # A service is built to lose nothing by this.
