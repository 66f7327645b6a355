"""The calling end of a link. It trusts one certificate and reads no answer of unbounded size."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from cellward.errors import CellwardError
from cellward.federation.binding import MAX_VALUES
from cellward.federation.kit import Kit
from cellward.federation.roster import Member

MAX_BODY_BYTES = 8 * MAX_VALUES + (1 << 20)
"""The largest share, and room for what goes with it."""


class LinkError(CellwardError):
    """A peer is out of reach, or turned a request down with an HTTP `status`."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def dial(kit: Kit, peer: Member, seconds: float) -> httpx.Client:
    """A client for `peer` that waits at most `seconds` for any sign of life."""

    def bounded(response: httpx.Response) -> None:
        headers = response.headers
        plain = "content-encoding" not in headers and "transfer-encoding" not in headers
        if not plain or "content-length" not in headers:
            raise LinkError(f"{peer.name} failed (HTTP {response.status_code}): see its log.")
        if int(headers["content-length"]) > MAX_BODY_BYTES:
            raise LinkError(f"{peer.name} sent an answer that is too large.")
        if not response.is_success:
            reason = printable(response.read()[:400].decode(errors="replace"))
            raise LinkError(f"{peer.name}: {reason}", response.status_code)

    return httpx.Client(
        base_url=f"https://{peer.address}",
        verify=kit.dialling(peer),
        timeout=seconds,
        trust_env=False,
        headers={"accept-encoding": "identity"},
        event_hooks={"response": [bounded]},
    )


@contextmanager
def reaching(peer: Member) -> Iterator[None]:
    """Turn a failure of the network into a `LinkError` that names the cure."""
    try:
        yield
    except httpx.TransportError as error:
        where = f"{peer.name} at {peer.address}"
        if isinstance(error, httpx.TimeoutException):
            problem = f"{where} does not answer in time: check the service and the firewall."
        elif "CERTIFICATE_VERIFY_FAILED" in str(error):
            problem = (
                f"{where} shows an expired certificate or not the one on the roster: "
                "compare rosters with it."
            )
        elif isinstance(error, httpx.ConnectError):
            problem = f"{where} is out of reach: start it, or mend its address in the roster."
        else:
            problem = (
                f"{where} hung up: it stopped, or this kit is expired or from another authority."
            )
        raise LinkError(problem) from None


def printable(text: str) -> str:
    """Another party's words, made fit for one line of a log or a terminal."""
    return "".join(c if c.isprintable() else " " for c in text[:400])
