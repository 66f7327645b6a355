"""Debian's Alertmanager, unpacked rather than installed. A test starts one of its own."""

import httpx

from servers.process import HOME, Server

PROGRAM = HOME / "alertmanager" / "usr" / "bin" / "prometheus-alertmanager"


class Alertmanager(Server):
    name = "alertmanager"
    listeners = ("plain",)

    def alerts(self) -> list[dict[str, object]]:
        """Those that fire."""
        answer = httpx.get(f"http://{self.address()}/api/v2/alerts", trust_env=False)
        return list(answer.raise_for_status().json())

    def prepare(self) -> None:
        settings = "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"
        (self.folder / "alertmanager.yml").write_text(settings)

    def command(self) -> list[str]:
        # Debian's build reads its templates from /usr/share, so it gets a view of its own there.
        mounted = 'mount --bind "$0" /usr/share && exec "$@"'
        return [
            *("unshare", "--map-root-user", "--mount", "sh", "-c", mounted),
            str(PROGRAM.parents[1] / "share"),
            str(PROGRAM),
            f"--config.file={self.folder / 'alertmanager.yml'}",
            f"--storage.path={self.folder / 'data'}",
            f"--web.listen-address={self.address()}",
            "--cluster.listen-address=",
        ]

    def answers(self) -> bool:
        try:
            self.alerts()
        except httpx.HTTPError:
            return False
        return True
