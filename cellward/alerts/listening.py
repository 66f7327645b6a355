"""Serves an application over HTTP/1.1 and HTTP/2, within limits of size and rate."""

import asyncio
import logging
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from hypercorn.asyncio import serve
from hypercorn.config import Config
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cellward.alerts.calling import tls_context
from cellward.alerts.settings import Tls
from cellward.errors import CellwardError
from cellward.federation.address import listen

MAX_BODY_BYTES = 1 << 20
REQUESTS_PER_SECOND = 100
BURST = 200
_BODY_SECONDS = 10
_DISCARD_SECONDS = 2

Guard = Callable[[Request], JSONResponse | None]
"""Returns the refusal, if there is one, before a byte of the body is read."""


def problem(status: int, detail: str, cause: str | None = None) -> JSONResponse:
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(status)
    body |= {"cause": cause} if cause else {}
    return JSONResponse(body, status, headers, "application/problem+json")


def application() -> FastAPI:
    """An application whose every error is one line in application/problem+json."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.exception_handler(CellwardError)
    def refused(_: Request, error: CellwardError) -> JSONResponse:
        return problem(getattr(error, "status", 400), str(error), getattr(error, "cause", None))

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])).encode(errors="replace").decode()[:200]
        return problem(400, f"{where}: {first['msg']}", "INVALID_MSG_FORMAT")

    @app.exception_handler(HTTPException)
    def unknown(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, error.detail)

    @app.exception_handler(Exception)
    def failed(_: Request, error: Exception) -> JSONResponse:
        return problem(500, "The edge failed at this request: see its log.", "SYSTEM_FAILURE")

    return app


class Gate:
    """Only callers who pass the guard use up the rate, so strangers cannot lock them out."""

    def __init__(
        self,
        app: ASGIApp,
        guard: Guard,
        clock: Callable[[], float] = time.monotonic,
        *,
        largest: int = MAX_BODY_BYTES,
        seconds: int = _BODY_SECONDS,
    ) -> None:
        """A body may have `largest` bytes, and take `seconds` to arrive."""
        self._limits = largest, seconds
        self._app, self._guard, self._clock = app, guard, clock
        self._allowance, self._counted = float(BURST), clock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        incoming = _Incoming(receive)
        outcome = (
            self._guard(Request(scope)) or self._throttle() or await incoming.body(*self._limits)
        )
        if isinstance(outcome, JSONResponse):
            head = {"status": outcome.status_code, "headers": outcome.raw_headers}
            await send({"type": "http.response.start", **head})
            await send({"type": "http.response.body", "body": outcome.body, "more_body": True})
            # Hypercorn drops a whole HTTP/2 connection if data arrives for a finished answer.
            await incoming.discard()
            await send({"type": "http.response.body"})
            return
        unread: list[Message] = [{"type": "http.request", "body": outcome}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, again, send)

    def _throttle(self) -> JSONResponse | None:
        now = self._clock()
        self._allowance = min(self._allowance + (now - self._counted) * REQUESTS_PER_SECOND, BURST)
        self._counted = now
        if self._allowance < 1:
            return problem(429, f"Send at most {REQUESTS_PER_SECOND} requests a second.")
        self._allowance -= 1
        return None


class _Incoming:
    def __init__(self, receive: Receive) -> None:
        self._receive, self._more, self._whole = receive, True, False

    async def body(self, largest: int, seconds: int) -> bytes | JSONResponse:
        body = bytearray()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._more:
                    body += await self._chunk()
                    if len(body) > largest:
                        return problem(413, f"Send at most {largest:,} bytes at a time.")
        if self._whole:
            return bytes(body)
        return problem(408, f"Send the whole request within {seconds} s.")

    async def discard(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                while self._more:
                    await self._chunk()

    async def _chunk(self) -> bytes:
        message = await self._receive()
        self._more = message.get("more_body", False)
        self._whole = message["type"] == "http.request" and not self._more
        return bytes(message.get("body", b""))


class _Config(Config):
    errorlog = logging.getLogger("cellward.http")
    include_server_header = False
    graceful_timeout = 0.5
    keep_alive_timeout = 75
    keep_alive_max_requests = 2**30  # At this limit Hypercorn would fail a request in flight.
    ssl_handshake_timeout = 10
    context: ssl.SSLContext | None = None

    @property
    def ssl_enabled(self) -> bool:
        return self.context is not None

    def create_ssl_context(self) -> ssl.SSLContext | None:
        return self.context


@contextmanager
def listening(app: ASGIApp, address: str, tls: Tls) -> Iterator[None]:
    """Serve from a thread. With an authority in `tls`, a caller must show a certificate."""
    config = _Config()
    logging.getLogger("cellward.http").setLevel(logging.WARNING)
    if tls.certificate:
        config.context = tls_context(tls, ssl.Purpose.CLIENT_AUTH)
        config.context.set_alpn_protocols(config.alpn_protocols)
    config.bind = [f"fd://{listen(address).detach()}"]
    stop = threading.Event()

    async def stopped() -> None:
        while not stop.is_set():
            await asyncio.sleep(0.05)

    server = serve(app, config, shutdown_trigger=stopped, mode="asgi")  # type: ignore[arg-type]
    thread = threading.Thread(target=asyncio.run, args=(server,), name=address, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)
