"""A server that lives in a folder and outlasts the command that started it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

HOME = Path(__file__).parents[1] / "build" / "servers"
HOST = "127.0.0.1"
PATIENCE_SECONDS = 180


class Server(ABC):
    """Its folder holds its ports, data, log and process id, so any process can find or end it."""

    name: str
    listeners: tuple[str, ...]

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def shared(cls) -> Self:
        """The one that `make servers` starts."""
        return cls(HOME / "run" / cls.name)

    @abstractmethod
    def prepare(self) -> None:
        """Write the settings into a new folder."""

    @abstractmethod
    def command(self) -> list[str]:
        """The command line, which must name the folder: see `pid`."""

    @abstractmethod
    def answers(self) -> bool: ...

    def address(self, listener: str = "plain") -> str:
        return f"{HOST}:{json.loads((self.folder / 'ports.json').read_text())[listener]}"

    @property
    def pid(self) -> int | None:
        """The live process. An id that has since passed to another program does not count."""
        with contextlib.suppress(FileNotFoundError):
            pid = (self.folder / "pid").read_text()
            shown = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True)
            if bytes(self.folder) in shown.stdout:
                return int(pid)
        return None

    def launch(self) -> None:
        """Start it, on its old ports and data if it has any, without waiting."""
        if self.pid:
            return
        if not self.folder.exists():
            self.folder.mkdir(parents=True)
            (self.folder / "ports.json").write_text(json.dumps(_free_ports(self.listeners)))
            self.prepare()
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.folder / "pid").write_text(str(process.pid))

    def start(self) -> None:
        self.launch()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.answers():
            if not self.pid or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} did not start: see {self.folder / 'log'}")
            time.sleep(0.2)

    def kill(self) -> None:
        if pid := self.pid:
            os.kill(pid, signal.SIGKILL)
        while self.pid:
            time.sleep(0.05)


def _free_ports(names: tuple[str, ...]) -> dict[str, int]:
    with contextlib.ExitStack() as held:
        sockets = {name: held.enter_context(socket.create_server((HOST, 0))) for name in names}
        return {name: each.getsockname()[1] for name, each in sockets.items()}
