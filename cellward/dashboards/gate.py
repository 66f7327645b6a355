"""What every request passes before Streamlit sees it: host, origin and login."""

import asyncio
import os
import pwd
import secrets
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from cellward.alerts.settings import is_loopback
from cellward.dashboards.analysts import Analysts
from cellward.dashboards.markup import TEMPLATES
from cellward.errors import CellwardError

ANALYST = "x-cellward-analyst"
"""The header in which the gate, and nobody else, tells a page who is looking."""
LOGIN_SECONDS = 12 * 3600
_LONGEST_FORM = 2048
_MOST_WAITING = 8
_HEADERS = {
    # The browser itself then refuses to load from, or send to, any other place.
    "content-security-policy": "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'self'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Gate:
    """Admits those in the file `analysts`, or else whoever has `token`, under the user's name."""

    def __init__(self, app: ASGIApp, analysts: Path | None) -> None:
        self._app, self._analysts = app, analysts
        self.token = secrets.token_hex(24)
        self._logins: dict[str, tuple[str, str, float]] = {}
        """By token: the name, its password's hash at the time, and when the login ends."""
        self._checking, self._waiting = asyncio.Lock(), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def while_admitted() -> Message:
            message = await receive()
            gone = message["type"] == "websocket.receive" and self._name(connection) is None
            return {"type": "websocket.disconnect", "code": 1008} if gone else message

        answer = (
            self._refusal(connection)
            or self._token_login(connection)
            or await self._login_pages(connection, receive)
        )
        if answer is None and (name := self._name(connection)) is not None:
            MutableHeaders(scope=scope)[ANALYST] = quote(name)
            return await self._app(scope, while_admitted, marked)
        if scope["type"] == "websocket":
            return await WebSocketClose(1008)(scope, receive, send)
        return await (answer or self._form(HTTPStatus.UNAUTHORIZED))(scope, receive, marked)

    def _refusal(self, connection: HTTPConnection) -> Response | None:
        """Another site's page must get nothing, even under a name that resolves to this machine.

        Streamlit would also answer a foreign origin by asking the internet for its own address.
        """
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname or "")
            same = origin is None or urlsplit(origin).netloc == host
        except ValueError:
            local = same = False
        if same and (local or self._analysts):
            return None
        reason = "Open the dashboard at the address that it printed. A proxy needs --analysts."
        return PlainTextResponse(reason, HTTPStatus.FORBIDDEN)

    def _name(self, connection: HTTPConnection) -> str | None:
        cookie = connection.cookies.get(_cookie_name(connection), "")
        if self._analysts is None:
            return _local_user() if self._is_token(cookie) else None
        name, hashed, until = self._logins.get(cookie, ("", "", 0))
        valid = time.monotonic() < until and self._known().passwords.get(name) == hashed
        return name if valid else None

    def _is_token(self, text: str) -> bool:
        return text.isascii() and secrets.compare_digest(text, self.token)

    def _token_login(self, connection: HTTPConnection) -> Response | None:
        """Move the token from the URL into a cookie, so that a page's URL can be shared."""
        if self._analysts or (given := connection.query_params.get("token")) is None:
            return None
        if not self._is_token(given.strip()):
            return self._form(
                HTTPStatus.UNAUTHORIZED, "The token is wrong: each start has its own."
            )
        return _admitted(connection, self.token, str(connection.url.remove_query_params("token")))

    def _known(self) -> Analysts:
        """Read each time, so that a removal holds at once. A damaged file admits nobody."""
        assert self._analysts is not None
        try:
            return Analysts.load(self._analysts)
        except (CellwardError, OSError):
            return Analysts()

    async def _login_pages(self, connection: HTTPConnection, receive: Receive) -> Response | None:
        if self._analysts is None or connection.scope["type"] != "http":
            return None
        request = Request(connection.scope, receive)
        if request.url.path == "/logout":
            self._logins.pop(request.cookies.get(_cookie_name(request), ""), None)
            return RedirectResponse("/", HTTPStatus.SEE_OTHER)
        if request.url.path != "/login" or request.method != "POST":
            return None
        length = request.headers.get("content-length", "")
        sized = length.isdecimal() and "transfer-encoding" not in request.headers
        if not sized or int(length) > _LONGEST_FORM:
            return self._form(HTTPStatus.BAD_REQUEST, "That name or password is too long.")
        form = dict(parse_qsl((await request.body()).decode("latin-1")))
        return await self._log_in(request, form.get("name", ""), form.get("password", ""))

    async def _log_in(self, request: Request, name: str, password: str) -> Response:
        if self._waiting >= _MOST_WAITING:
            return self._form(
                HTTPStatus.TOO_MANY_REQUESTS, "Too many attempts: try again in a minute."
            )
        self._waiting += 1
        try:
            async with self._checking:
                known = self._known()
                if not await run_in_threadpool(known.admits, name, password):
                    await asyncio.sleep(1)  # One guess a second, for everybody together.
                    return self._form(HTTPStatus.UNAUTHORIZED, "The name or the password is wrong.")
        finally:
            self._waiting -= 1
        now, token = time.monotonic(), secrets.token_hex(16)
        self._logins = {key: login for key, login in self._logins.items() if now < login[2]}
        self._logins[token] = name, known.passwords[name], now + LOGIN_SECONDS
        return _admitted(request, token, "/")

    def _form(self, status: HTTPStatus, trouble: str = "") -> Response:
        page = TEMPLATES.get_template("login.html")
        return HTMLResponse(page.render(trouble=trouble, by_token=not self._analysts), status)


def _admitted(connection: HTTPConnection, token: str, target: str) -> Response:
    """Set the cookie, and send the browser on to `target`."""
    answer = RedirectResponse(target, HTTPStatus.SEE_OTHER)
    tls = connection.headers.get("origin", str(connection.url)).startswith("https:")
    answer.set_cookie(_cookie_name(connection), token, secure=tls, httponly=True, samesite="lax")
    return answer


def _cookie_name(connection: HTTPConnection) -> str:
    """Cookies ignore ports, so under one name two dashboards would end each other's logins."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"cellward-{port}" if port.isdecimal() else "cellward"


def _local_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        return f"user {os.getuid()}"
