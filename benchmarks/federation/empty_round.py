"""Wall time of a round without training, on three edges: Cellward's services against stock Flower.

Both send a model down and get as many values back. Only Cellward's round also has TLS, the
ledger, noise, the secure sum through three trustee processes, the audit logs, and replies that are
padded to their default time.
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from benchmarks.federation import SIZE
from cellward.federation.address import host_and_port
from cellward.studies.loopback import LoopbackFederation, free_addresses

_EDGES = ("a", "b", "c")
_STOCK_ROUNDS, _OWN_ROUNDS = 4, 20
_PATIENCE_SECONDS = 300


def measure() -> tuple[dict[str, float], dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        # The first round of each also loads the app or compiles the kernels.
        own = statistics.median(_cellward(Path(scratch, "kits"))[1:])
        stock = statistics.median(_stock(Path(scratch))[1:])
    details = {"cellward_seconds": round(own, 3), "stock_seconds": round(stock, 3)}
    return {"round_vs_stock_flower": stock / own}, details


def _cellward(folder: Path) -> list[float]:
    """Each edge has a single row, so there is no window to train on."""
    features = [f"kpi_{number}" for number in range(8)]
    with LoopbackFederation(folder, _EDGES) as federation:
        for edge in _EDGES:
            row = pl.DataFrame({name: [1] for name in ("imsi", *features)})
            row.write_csv(folder / edge / "row.csv")
            data = {"files": ["row.csv"], "columns": {"features": features}}
            federation.configure(edge, data=data)
        training = {"features": features, "preset": "privateer", "recipe": {"rounds": _OWN_ROUNDS}}
        federation.configure("aggregator", training=training)
        for member in federation.roster.members:
            federation.start(member.name)
        _await(lambda: any(e["event"] == "published" for e in federation.events("aggregator")))
        summed = [e for e in federation.events("aggregator") if e["event"] == "summed"]
    ends = [datetime.fromisoformat(event["time"]) for event in summed]
    return [(end - start).total_seconds() for start, end in pairwise(ends)]


def _stock(folder: Path) -> list[float]:
    link, *nodes = free_addresses(1 + len(_EDGES))
    out = folder / "seconds.json"
    _write_app(folder / "app", out)
    connection = {"default": "bench", "bench": {"address": link, "insecure": True}}
    (folder / "config.toml").write_text(tomli_w.dumps({"superlink": connection}))
    search = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"FLWR_HOME": str(folder), "PATH": search}

    def listening(address: str) -> list[str]:
        return ["--insecure", "--host", "127.0.0.1", "--port", address.rpartition(":")[2]]

    def answers() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(host_and_port(link)) == 0

    with ExitStack() as stack:
        hub = ["flower-superlink", *listening(link), "--disable-runtime-dependency-installation"]
        stack.enter_context(_running(hub, environment))
        _await(answers)
        for address in nodes:
            node = ["flower-supernode", *listening(address), "--superlink", link]
            stack.enter_context(_running(node, environment))
        submit = ["flwr", "run", str(folder / "app"), "bench"]
        subprocess.run(submit, env=environment, check=True, stdout=sys.stderr)
        _await(out.exists)
    seconds: list[float] = json.loads(out.read_text())
    return seconds


def _write_app(folder: Path, out: Path) -> None:
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("stock_app.py"), folder)
    app = {
        "publisher": "cellward",
        "components": {"serverapp": "stock_app:server", "clientapp": "stock_app:client"},
        "config": {"edges": len(_EDGES), "rounds": _STOCK_ROUNDS, "size": SIZE, "out": str(out)},
    }
    project = {"name": "stock-app", "version": "1.0.0", "description": "An empty round"}
    (folder / "pyproject.toml").write_text(
        tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})
    )


@contextmanager
def _running(command: list[str], environment: dict[str, str]) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    tethered = ["setpriv", "--pdeathsig", "TERM", *command]
    with subprocess.Popen(tethered, env=environment, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.terminate()


def _await(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The federation made no progress.")
        time.sleep(0.5)
