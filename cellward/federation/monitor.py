"""A service's /health and /metrics. An edge tells what follows from its data only for a token."""

import hmac
import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, Metric
from prometheus_client import generate_latest as exposition
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cellward.federation.address import host_and_port, listen
from cellward.federation.kit import PartySettings
from cellward.privacy.secret import own_secret

TOKEN = "monitor.token"
_PUBLIC = (
    "cellward_healthy",
    "cellward_certificate_expiry_seconds",
    "cellward_round",
    "cellward_epsilon",
    "cellward_epsilon_year",
    "cellward_epsilon_period",
    "cellward_yearly_cap_left_ratio",
)
"""The metrics of an edge that follow from no subscriber's data. Any new one is private."""


class Monitored(Protocol):
    registry: CollectorRegistry

    @property
    def trouble(self) -> str | None: ...

    @property
    def public_trouble(self) -> str | None:
        """The same, without words that may quote data."""


class _PublicMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("cellward_metrics_withheld", "1 for a caller with no token.", 1)
        yield from (metric for metric in self._registry.collect() if metric.name in _PUBLIC)


@contextmanager
def monitoring(settings: PartySettings, service: Monitored) -> Iterator[None]:
    """Answer /health and /metrics meanwhile, if the settings have an address."""
    with ExitStack() as stack:
        if settings.monitor:
            healthy = Gauge("cellward_healthy", "1 if /health says so.", registry=service.registry)
            healthy.set_function(lambda: not service.trouble)
            token = None
            if settings.role == "edge" or settings.monitor_token_file:
                token = own_secret(settings.monitor_token_file or settings.state / TOKEN)
            server = stack.enter_context(_server(settings.monitor, service, token))
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            stack.callback(server.shutdown)
        yield


def _server(address: str, service: Monitored, token: str | None) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            shown = self.headers.get("Authorization", "").encode()
            trusted = token is None or hmac.compare_digest(shown, f"Bearer {token}".encode())
            if shown and not trusted:
                self.send_error(HTTPStatus.UNAUTHORIZED, f"This is not the token in {TOKEN}.")
            elif self.path.partition("?")[0] == "/metrics":
                metrics = service.registry if trusted else _PublicMetrics(service.registry)
                self._answer(HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, exposition(metrics))
            elif self.path == "/health":
                trouble = service.trouble if trusted else service.public_trouble
                status = HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK
                body = json.dumps({"healthy": not trouble, "trouble": trouble}).encode()
                self._answer(status, "application/json", body)
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def log_message(self, *_: object) -> None:
            """Requests are not logged."""

        def _answer(self, status: HTTPStatus, kind: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(host_and_port(address), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listen(address)
    return server
