import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Mirror(HTTPServer):
    """A file server on loopback, with the faults that real ones have."""

    body = b"_time,imeisv,attack\n" + b"".join(b"%d,%d,0\n" % (n, n * n) for n in range(20_000))
    tag = '"first"'
    status = 200
    cut_after = None
    honours_range = honours_if_range = tells_length = True
    compresses = False
    misplaces = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/files"
        self.ranges = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        if self.path.startswith("/moved/"):
            return self.answer(302, {"Location": self.path.replace("/moved/", "/files/")}, b"")
        wanted = self.headers["Range"]
        mirror.ranges.append(wanted)
        body, headers = mirror.body, {"ETag": mirror.tag} if mirror.tag else {}
        stale = mirror.honours_if_range and self.headers["If-Range"] not in (mirror.tag, None)
        if mirror.compresses:
            return self.answer(200, {"Content-Encoding": "gzip"}, gzip.compress(body))
        if not wanted or stale or not mirror.honours_range or mirror.status != 200:
            return self.answer(mirror.status, headers, body)
        first = int(wanted.removeprefix("bytes=").removesuffix("-")) - mirror.misplaces
        if first >= len(body):
            return self.answer(416, headers | {"Content-Range": f"bytes */{len(body)}"}, b"")
        headers["Content-Range"] = f"bytes {first}-{len(body) - 1}/{len(body)}"
        return self.answer(206, headers, body[first:])

    def answer(self, status, headers, body):
        self.send_response(status)
        if self.server.tells_length:
            self.send_header("Content-Length", len(body))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: self.server.cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
