"""What a workspace is opened on."""

from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from cellward.alerts.api.client import Client
from cellward.alerts.records import Label
from cellward.alerts.settings import Dialling
from cellward.errors import CellwardError
from cellward.privacy.secret import read_secret
from cellward.settings import Located, Settings
from cellward.telemetry.mapping import Columns


class Sources(Settings):
    run: Path | None = None
    data: tuple[str, ...] = ()
    """Files, or the URLs of streams."""
    columns: Columns = Columns()
    """A run brings its own, and takes only another label."""
    edges: tuple[str, ...] = ()
    aggregator: Path | None = None
    """Its state folder, which is only read."""
    comparison: Path | None = None
    audit: Path | None = None


class _Edge(Dialling):
    name: Label
    token_file: Located
    timeout_seconds: float = 3


def dial(urls: tuple[str, ...]) -> dict[str, Client]:
    """By name. A URL's query holds the connection's settings, as that of a stream does."""
    clients = {}
    for url in urls:
        address, _, query = url.partition("?")
        options = dict(parse_qsl(query.replace("+", "%2B")))
        if not address.startswith(("http://", "https://")) or "@" in address:
            raise CellwardError("Write an edge as https://HOST:PORT?token_file=FILE&name=NAME.")
        edge = _Edge.checked(**{"name": urlsplit(address).netloc} | options)
        if edge.name in clients:
            raise CellwardError(f"Two edges are called {edge.name}: give each its own name=.")
        clients[edge.name] = Client(address, read_secret(edge.token_file), edge)
    return clients
