"""The gate, in front of a stand-in that only says who is looking. No socket is opened."""

import getpass
import stat

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from cellward import CellwardError
from cellward.dashboards.analysts import set_password
from cellward.dashboards.gate import ANALYST, Gate
from cellward.dashboards.server import Access

PASSWORD = "correct horse battery"
STREAM = "ws://localhost/stream"


def client(analysts=None):
    async def stream(socket):
        await socket.accept()
        async for _ in socket.iter_text():
            await socket.send_text(socket.headers[ANALYST])
        await socket.send({"type": "websocket.close"})

    page = Route("/{path:path}", lambda request: PlainTextResponse(request.headers[ANALYST]))
    app = Starlette(routes=[WebSocketRoute("/stream", stream), page])
    return TestClient(Gate(app, analysts), "http://localhost")


@pytest.fixture
def analysts(tmp_path):
    set_password(tmp_path / "analysts.json", "ada", PASSWORD)
    return tmp_path / "analysts.json"


def test_on_loopback_the_name_is_the_users_whatever_a_request_claims():
    answer = client().get("/", headers={ANALYST: "somebody else"})
    assert answer.text == getpass.getuser()
    assert "default-src 'self'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    "headers", [{"host": "other.invalid"}, {"origin": "http://localhost:1"}, {"origin": "http://["}]
)
def test_a_page_of_another_site_gets_nothing(headers):
    assert client().get("/", headers=headers).status_code == 403
    with pytest.raises(WebSocketDisconnect), client().websocket_connect(STREAM, headers=headers):
        pass


def test_nothing_is_served_before_a_login_or_after_a_logout(analysts):
    browser = client(analysts)
    for name, password in (("ada", "wrong"), ("bob", PASSWORD)):
        assert browser.post("/login", data={"name": name, "password": password}).status_code == 401
    assert browser.post("/login", data={"name": "a" * 5000}).status_code == 400
    assert browser.get("/media/export.csv", headers={ANALYST: "ada"}).status_code == 401
    with pytest.raises(WebSocketDisconnect), browser.websocket_connect(STREAM):
        pass
    assert browser.post("/login", data={"name": "ada", "password": PASSWORD}).text == "ada"
    assert browser.get("/logout").status_code == 401


@pytest.mark.parametrize("password", [None, "another long password"])
def test_a_removal_or_a_new_password_ends_an_open_page(analysts, password):
    browser = client(analysts)
    browser.post("/login", data={"name": "ada", "password": PASSWORD})
    with browser.websocket_connect(STREAM) as socket:
        socket.send_text("click")
        assert socket.receive_text() == "ada"
        set_password(analysts, "ada", password)
        socket.send_text("click")
        with pytest.raises(WebSocketDisconnect):
            socket.receive_text()


def test_passwords_are_long_and_kept_as_private_hashes(analysts):
    with pytest.raises(CellwardError, match="at least 12"):
        set_password(analysts, "bob", "short")
    assert PASSWORD not in analysts.read_text()
    assert stat.S_IMODE(analysts.stat().st_mode) == 0o600


@pytest.mark.parametrize("given", [{}, {"analysts": "a"}, {"certificate": "c", "key": "k"}])
def test_beyond_loopback_both_a_login_and_tls_are_demanded(given):
    assert Access.checked(**given).host == "127.0.0.1"
    with pytest.raises(CellwardError, match="needs a login and TLS"):
        Access.checked(host="0.0.0.0", **given)
