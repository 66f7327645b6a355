"""`cellward edge` as a child process, watched through its monitor address."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import tomli_w
from prometheus_client.parser import text_string_to_metric_families

from cellward.federation.monitor import TOKEN
from cellward.privacy.secret import own_secret
from cellward.studies.loopback import free_addresses

Result = TypeVar("Result")


def eventually(condition: Callable[[], Result], what: str, seconds: float = 300) -> Result:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s in vain for {what}.")
        time.sleep(0.25)
    return result


def bearer(state: Path) -> dict[str, str]:
    """The header for all metrics of the edge with this state folder."""
    return {"authorization": f"Bearer {own_secret(state / TOKEN)}"}


class Replica:
    """Replicas with one `folder` share its state. Leaving the `with` block kills the process."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        (self.monitor,) = free_addresses(1)
        self.settings = folder / f"replica-{self.monitor.partition(':')[2]}.toml"
        self.log = self.settings.with_suffix(".log")
        fields = {"role": "edge", "name": "site"} | settings | {"monitor": self.monitor}
        self.settings.write_text(tomli_w.dumps(fields), encoding="utf-8")
        headers = bearer(folder / fields.get("state", "state"))
        self._http = httpx.Client(
            base_url=f"http://{self.monitor}", headers=headers, trust_env=False, timeout=60
        )
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "cellward", "edge", str(self.settings), "--tethered"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    def metrics(self) -> dict[str, float]:
        """By name, or by label where there is one. Empty until the replica answers."""
        if self.process.poll() is not None:
            raise RuntimeError(f"The edge has ended:\n{self.log.read_text()[-3000:]}")
        try:
            text = self._http.get("/metrics").text
        except httpx.ConnectError:
            return {}
        return {
            next(iter(sample.labels.values()), sample.name): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    def count(self, name: str) -> float:
        return self.metrics().get(name, 0)

    def trouble(self) -> str:
        return str(self._http.get("/health").json()["trouble"] or "")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._http.close()
