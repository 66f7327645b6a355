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


def with_token():
    browser = client()
    browser.get("/", params={"token": browser.app.token})
    return browser


@pytest.mark.parametrize("given", ["", "?token=", "?token=0123", "?token=%C3%A9"])
def test_without_the_token_another_local_user_gets_nothing(given):
    browser = client()
    browser.cookies["cellward"] = "0123"
    for path in ("/", "/media/export.csv", "/_stcore/health"):
        answer = browser.get(path + given, headers={ANALYST: "ada"})
        assert answer.status_code == 401
        assert browser.app.token not in answer.text
    with pytest.raises(WebSocketDisconnect), browser.websocket_connect(STREAM + given):
        pass


def test_the_token_opens_the_page_that_was_asked_for_and_leaves_its_url():
    browser = client()
    answer = browser.get("/incident", params={"id": "7", "token": browser.app.token})
    assert (answer.status_code, answer.url) == (200, "http://localhost/incident?id=7")
    with browser.websocket_connect(STREAM) as socket:
        socket.send_text("click")
        assert socket.receive_text() == getpass.getuser()


def test_the_token_does_not_replace_an_analysts_login(analysts):
    browser = client(analysts)
    browser.cookies["cellward"] = browser.app.token
    assert browser.get("/", params={"token": browser.app.token}).status_code == 401


def test_one_browser_stays_in_two_dashboards_of_one_machine():
    first, second = client(), client()
    first.get("http://localhost:8501/", params={"token": first.app.token})
    second.cookies = first.cookies
    second.get("http://localhost:8502/", params={"token": second.app.token})
    first.cookies = second.cookies
    assert first.get("http://localhost:8501/").status_code == 200


def test_with_the_token_the_name_is_the_users_whatever_a_request_claims():
    answer = with_token().get("/", headers={ANALYST: "somebody else"})
    assert answer.text == getpass.getuser()
    assert "default-src 'self'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    "headers", [{"host": "other.invalid"}, {"origin": "http://localhost:1"}, {"origin": "http://["}]
)
def test_a_page_of_another_site_gets_nothing(headers):
    browser = with_token()
    assert browser.get("/", headers=headers).status_code == 403
    with pytest.raises(WebSocketDisconnect), browser.websocket_connect(STREAM, headers=headers):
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
