"""The listening end of a link: TLS, the caller's place on the roster, and a limit on size."""

import asyncio
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from cellward.errors import CellwardError
from cellward.federation.address import listen
from cellward.federation.dialling import MAX_BODY_BYTES
from cellward.federation.kit import Kit
from cellward.federation.roster import Role, RosterFile


class _KnowsCaller(H11Protocol):
    """Uvicorn does not pass the client's certificate on to the application by itself."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        tls = transport.get_extra_info("ssl_object")
        self.app_state = self.app_state | {
            "certificate": tls.getpeercert(binary_form=True),
            "expiry": ssl.cert_time_to_seconds(tls.getpeercert()["notAfter"]),
        }


class _Gate:
    """Checks every request, so that revocation and expiry also end a connection that is open."""

    def __init__(self, app: ASGIApp, roster: RosterFile, callers: Role) -> None:
        self._app, self._roster, self._callers = app, roster, callers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._answerer(scope)(scope, receive, send)
        except asyncio.CancelledError:
            await refusal(HTTPStatus.SERVICE_UNAVAILABLE, "It is stopping.")(scope, receive, send)

    def _answerer(self, scope: Scope) -> ASGIApp:
        try:
            caller = self._roster.holder(scope["state"]["certificate"])
        except CellwardError:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The server's roster is damaged.")
        if caller is None or caller.role != self._callers:
            return refusal(
                HTTPStatus.FORBIDDEN,
                f"The server's roster lists no {self._callers} with this certificate: "
                "it was revoked, or that roster is out of date.",
            )
        if time.time() > scope["state"]["expiry"]:
            return refusal(
                HTTPStatus.FORBIDDEN,
                "The caller's certificate has expired: renew it with `cellward provision sign`.",
            )
        headers = Headers(scope=scope)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        scope["state"]["caller"] = caller
        return self._app


def refusal(status: HTTPStatus, reason: str) -> PlainTextResponse:
    return PlainTextResponse(reason, status)


def http_server(app: ASGIApp, tls: ssl.SSLContext | None, **options: Any) -> uvicorn.Server:
    """Uvicorn that logs only errors, does not name itself, and believes no proxy's headers."""
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_context_factory=(lambda *_: tls) if tls else None,
        **options,
    )
    return uvicorn.Server(config)


@contextmanager
def serving(app: ASGIApp, kit: Kit, address: str, callers: Role) -> Iterator[None]:
    """Serve `app` from a thread, to the members of one role. `request.state.caller` names them."""
    server = http_server(
        _Gate(app, kit.roster, callers),
        kit.serving(),
        http=_KnowsCaller,
        ws="none",
        lifespan="off",
        timeout_keep_alive=75,
    )
    with listen(address) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = server.force_exit = True
            thread.join(timeout=1)  # It would wait for the polls that are being held.
