"""A network with nothing but loopback, for MP-SPDZ parties that share one Linux machine."""

import fcntl
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cellward.errors import CellwardError

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@contextmanager
def loopback_network() -> Iterator[tuple[str, ...]]:
    """Yield the launcher that runs a command inside a new network namespace."""
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__]
    problem = CellwardError(
        "MP-SPDZ listens on every interface, and `unshare --map-root-user --net` cannot confine "
        "it here: allow user namespaces, or use the embedded engine."
    )
    try:
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except FileNotFoundError:
        raise problem from None
    with holder:
        if not holder.stdout or not holder.stdout.readline():
            raise problem
        yield "nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"


def _hold() -> None:
    """Bring loopback up, and keep the namespace alive until the parent lets go."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _hold()
