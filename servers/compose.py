"""The Compose file without an engine: `python -m servers.compose FOLDER`, as root.

Each service runs its own command in the files of its image `cellward-TARGET`, with its own user,
volumes and networks, inside namespaces that reach nothing else. The programs of `make servers`
stand in for the images of Kafka and InfluxDB.
"""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from servers.broker import JAVA
from servers.process import HOME
from servers.replica import eventually

FILE = Path(__file__).parents[1] / "deploy" / "compose.yaml"
_APART = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_INCIDENTS = """import sys
from cellward.alerts.records import Filter
from cellward.studies.workspace.sources import dial
counts = {name: edge.incidents(Filter()).total for name, edge in dial(sys.argv[1:]).items()}
print(counts) if all(counts.values()) else sys.exit(1)"""


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Stack:
    def __init__(self, folder: Path, held: ExitStack) -> None:
        self.folder = folder
        model = json.loads(_output("docker-compose", "-f", str(FILE), "config", "--format=json"))
        self.services: dict[str, Any] = model["services"]
        self._images: dict[str, tuple[Path, dict[str, Any]]] = {}
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        for target in {one["build"]["target"] for one in self.services.values() if "build" in one}:
            container = _output("buildah", "from", "--pull-never", f"cellward-{target}")
            held.callback(_output, "buildah", "rm", container)
            config = json.loads(_output("buildah", "inspect", container))["OCIv1"]["config"]
            self._images[target] = Path(_output("buildah", "mount", container)), config
        (folder / "password").write_text(secrets.token_hex(16))
        self._wire(list(model["networks"]))

    def up(self) -> None:
        needs = {name: one.get("depends_on", {}) for name, one in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            for other, need in needs[name].items():
                if need["condition"] != "service_started":
                    eventually(partial(self._is_well, other), other)
            with (self.folder / f"{name}.log").open("ab") as log:
                command = self._inside(name, self._command(name))
                self._running[name] = subprocess.Popen(command, stdout=log, stderr=log)
        for name in self.services:
            eventually(partial(self._is_well, name), name, 600)

    def kill(self) -> None:
        while self._running:
            with self._running.popitem()[1] as process:
                process.kill()

    def run(self, name: str, *command: str) -> str | None:
        """Like `docker compose exec`. None if the command fails."""
        done = subprocess.run(self._inside(name, list(command)), capture_output=True, text=True)
        if done.returncode:
            time.sleep(3)  # Callers ask again, which must not starve the services.
            return None
        return done.stdout.strip() or "ok"

    def _is_well(self, name: str) -> bool:
        check, status = self.services[name].get("healthcheck"), self._running[name].poll()
        if status or (check and status is not None):
            raise RuntimeError(f"{name} ended with {status}: see {self.folder / name}.log")
        return bool(self.run(name, *check["test"][1:])) if check else status == 0

    def _wire(self, networks: list[str]) -> None:
        _output("mount", "-t", "tmpfs", "tmpfs", "/run")
        hosts = dict.fromkeys(self.services, "127.0.0.1 localhost\n")
        for name in self.services:
            _output("ip", "netns", "add", name)
            _output("ip", "-n", name, "link", "set", "lo", "up")
        for number, network in enumerate(networks):
            _output(*f"ip link add bridge{number} up type bridge".split())
            members = [n for n, one in self.services.items() if network in one.get("networks", ())]
            for place, name in enumerate(members, 1):
                address, link = f"10.0.{number}.{place}", f"eth{number}"
                for command in (
                    f"link add {link}x{place} up master bridge{number} type veth "
                    f"peer name {link} netns {name}",
                    f"-n {name} address add {address}/24 dev {link}",
                    f"-n {name} link set {link} up",
                ):
                    _output("ip", *command.split())
                hosts |= {member: f"{hosts[member]}{address} {name}\n" for member in members}
        for name, text in hosts.items():
            (self.folder / f"{name}.hosts").write_text(text)

    def _command(self, name: str) -> list[str]:
        service = self.services[name]
        if "build" in service:
            _, image = self._images[service["build"]["target"]]
            entry = service["entrypoint"] or image["Entrypoint"]
            return [*entry, *(service["command"] or image["Cmd"])]
        if name != "kafka":
            return list(service["entrypoint"] or ["influxd"])
        # Its image writes KAFKA_A_B=x as a.b=x, and formats the storage before each start.
        given = self._environment(name)
        properties = self.folder / "kafka.properties"
        properties.write_text(
            "".join(
                f"{key.removeprefix('KAFKA_').lower().replace('_', '.')}={value}\n"
                for key, value in given.items()
                if key.startswith("KAFKA_") and not key.endswith("_OPTS")
            )
        )
        storage = ["kafka.tools.StorageTool", "format", "--ignore-formatted"]
        _output(*JAVA, *storage, "-c", str(properties), "-t", given["CLUSTER_ID"])
        return [*JAVA, "kafka.Kafka", str(properties)]

    def _environment(self, name: str) -> dict[str, str]:
        """Of a stand-in, which finds its volume at another path."""
        home = self.folder / "volumes" / name
        given = self.services[name].get("environment", {})
        return {
            "PATH": f"{HOME}/influxdb/usr/bin:{os.environ['PATH']}",
            "HOME": str(home),
            # InfluxDB would take the user's own home folder, whatever HOME says.
            **{f"INFLUXDB_{part}_DIR": str(home / part) for part in ("META", "DATA", "DATA_WAL")},
            **{key: text.replace(f"/var/lib/{name}", str(home)) for key, text in given.items()},
        }

    def _inside(self, name: str, command: list[str]) -> list[str]:
        service = self.services[name]
        if "build" in service:
            root, image = self._images[service["build"]["target"]]
            environment = dict(entry.split("=", 1) for entry in image["Env"])
            options = ["--ro-bind", str(root), "/", *self._mounts(service, root)]
            options += ["--dev", "/dev", "--chmod", "1777", "/dev/shm"]
            options += ["--perms", "1777", "--tmpfs", "/tmp"]
            options += ["--chdir", service.get("working_dir") or image.get("WorkingDir", "/")]
            user, group = service.get("user", image["User"]).split(":")
            powers = "".join(f",+{power.lower()}" for power in service.get("cap_add", ()))
            lowered = [f"--reuid={user}", f"--regid={group}", f"--bounding-set=-all{powers}"]
            command = ["setpriv", *lowered, "--inh-caps=-all", "--clear-groups", *command]
        else:
            environment, options = self._environment(name), ["--dev-bind", "/", "/"]
        options += ["--ro-bind", str(self.folder / f"{name}.hosts"), "/etc/hosts", "--clearenv"]
        options += [word for pair in environment.items() for word in ("--setenv", *pair)]
        sandbox = ["bwrap", "--die-with-parent", "--unshare-pid", *options, "--proc", "/proc"]
        return ["ip", "netns", "exec", name, *sandbox, *command]

    def _mounts(self, service: dict[str, Any], root: Path) -> list[str]:
        mounts = []
        for volume in service.get("volumes", ()):
            source, target = self.folder / "volumes" / volume["source"], volume["target"]
            (below := root / target[1:]).mkdir(parents=True, exist_ok=True)
            source.mkdir(parents=True, exist_ok=True)
            # As with an engine, an empty volume takes the owner of the image's folder.
            if (owner := below.stat()).st_uid and not any(source.iterdir()):
                os.chown(source, owner.st_uid, owner.st_gid)
            mounts += ["--ro-bind" if volume.get("read_only") else "--bind", str(source), target]
        for secret in service.get("secrets", ()):
            mounts += ["--tmpfs", "/run", "--ro-bind", str(self.folder / secret["source"])]
            mounts += [secret["target"]]
        (root / "etc" / "hosts").touch()
        return mounts


def rehearse(folder: Path) -> None:
    say = partial(print, flush=True)
    folder.mkdir(parents=True)
    with ExitStack() as held:
        stack = Stack(folder, held)
        held.callback(stack.kill)
        edges = [word[7:] for word in stack.services["dashboard"]["command"] if "--edge=" in word]
        for start in ("first start", "start after every process was killed"):
            stack.up()
            say(f"Every health check passes on the {start}.")
            found = eventually(
                lambda: stack.run("dashboard", "python", "-c", _INCIDENTS, *edges),
                "incidents",
                1200,
            )
            say(f"The dashboard reads these numbers of incidents: {found}")
            if not stack.run("dashboard", "python", "-c", "import cellward.detector.explain.deep"):
                raise RuntimeError("The dashboard cannot load PyTorch and Captum.")
            say(stack.run("edge-1", "cellward", "doctor", "/kit/edge.toml") or "The doctor failed.")
            say(stack.run("aggregator", "cellward", "models", "/kit/aggregator.toml"))
            stack.kill()


if __name__ == "__main__":
    if os.getpid() != 1:
        os.execvp(_APART[0], [*_APART, sys.executable, "-m", __spec__.name, *sys.argv[1:]])
    rehearse(Path(sys.argv[1]).resolve())
