"""Debian's InfluxDB 1, unpacked rather than installed, so that no system service starts."""

import uuid

import httpx

from servers.process import HOME, Server

SETTINGS = """\
reporting-enabled = false
bind-address = "{backup}"
[meta]
dir = "{folder}/meta"
[data]
dir = "{folder}/data"
wal-dir = "{folder}/wal"
query-log-enabled = false
max-values-per-tag = 0
[monitor]
store-enabled = false
[http]
bind-address = "{plain}"
log-enabled = false
pprof-enabled = false
max-row-limit = 1000  # Low on purpose: a client that does not ask for chunks loses rows.
[logging]
level = "warn"
"""


class Database(Server):
    name = "influxdb"
    listeners = ("plain", "backup")

    def database(self) -> str:
        """Make a database with a new name."""
        name = f"db_{uuid.uuid4().hex[:12]}"
        self.ask(f"CREATE DATABASE {name}")
        return name

    def ask(self, statement: str, database: str = "") -> httpx.Response:
        return httpx.post(
            f"http://{self.address()}/query",
            data={"q": statement, "db": database},
            timeout=60,
            trust_env=False,
        ).raise_for_status()

    def prepare(self) -> None:
        addresses = {name: self.address(name) for name in self.listeners}
        (self.folder / "influxdb.conf").write_text(SETTINGS.format(folder=self.folder, **addresses))

    def command(self) -> list[str]:
        program = HOME / "influxdb" / "usr" / "bin" / "influxd"
        return [str(program), "run", "-config", str(self.folder / "influxdb.conf")]

    def answers(self) -> bool:
        try:
            self.ask("SHOW DATABASES")
        except httpx.HTTPError:
            return False
        return True
