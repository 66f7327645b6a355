"""Where a service listens, written as HOST:PORT."""

import socket
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from cellward.errors import CellwardError


def host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    if not parts.hostname or parts.port is None:
        raise ValueError("write an address as HOST:PORT")
    return parts.hostname, parts.port


def _checked(address: str) -> str:
    host_and_port(address)
    return address


Address = Annotated[str, Field(pattern=r"^[A-Za-z0-9.:_\[\]-]+$"), AfterValidator(_checked)]


def listen(address: str) -> socket.socket:
    """A listening socket, or an error that says why there is none."""
    host, port = host_and_port(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CellwardError(
            f"Cannot listen on {address} ({error.strerror}): free it or choose another address."
        ) from None
    # Connections inherit this. Without it every small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
