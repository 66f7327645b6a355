"""The faults, in waves. Each comes amid traffic and a training, and ends when all has recovered."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import cycle
from unittest.mock import patch

from cellward.edge.live.health import ROWS
from cellward.edge.recovery import LEDGER
from cellward.federation import authority, provision
from cellward.federation.keys import REQUEST, Request
from cellward.privacy.ledger import Ledger
from servers.faults.links import State
from servers.faults.stack import PARTIES, SPARE, TRUSTEES, Stack
from servers.live import EDGES
from servers.replica import eventually

PROCESSES = (*PARTIES, SPARE, "kafka", "influxdb", "dashboard", "replay")
LINKS = ("aggregator", *TRUSTEES, "kafka", "influxdb", "webhook")
PATIENCE_SECONDS = 300

_AT_ONCE = 4
_FAULT_SECONDS = 6
_CERTIFICATE_LIFE = timedelta(seconds=20)


@dataclass(frozen=True)
class Wave:
    kills: dict[str, float] = field(default_factory=dict)
    """Seconds into the wave at which each process is killed."""
    link: tuple[str, State] | None = None
    disk: str | None = None
    certificate: str | None = None

    def __str__(self) -> str:
        if self.disk:
            return f"fill the disk of {self.disk}"
        if self.certificate:
            return f"let the certificate of {self.certificate} expire"
        link = f"; the link to {self.link[0]} is {self.link[1]}" if self.link else ""
        return f"kill {', '.join(self.kills)}{link}"


def schedule(seed: int, kills: int) -> list[Wave]:
    """At least `kills`. No process or link fails again before all others have."""
    chance = random.Random(seed)
    states: tuple[State, ...] = ("cut", "stalled")
    links = [(name, state) for state in states for name in chance.sample(LINKS, len(LINKS))]
    victims: list[str] = []
    while len(victims) < kills:
        victims += chance.sample(PROCESSES, len(PROCESSES))
    waves = [
        Wave({name: chance.uniform(0, _FAULT_SECONDS) for name in victims[at:][:_AT_ONCE]}, link)
        for at, link in zip(range(0, kills, _AT_ONCE), cycle(links))
    ]
    others = [Wave(disk=name) for name in (*map(chance.choice, (EDGES, TRUSTEES)), "aggregator")]
    for wave in (*others, Wave(certificate=chance.choice(EDGES[1:]))):
        waves.insert(chance.randrange(len(waves)), wave)
    return waves


class Weather:
    """Inflicts waves. As a supervisor would, it restarts a replay that gave up."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.done: Counter[str] = Counter()
        self._paid = dict.fromkeys(EDGES, 0)

    def inflict(self, wave: Wave, part: int) -> None:
        south, state = self.stack.children["south"], self.stack.federation.state("south")
        before = south.count(ROWS, state)
        self.stack.play(part)
        eventually(lambda: south.count(ROWS, state) > before, "the first rows")
        if wave.disk:
            self._fill(wave.disk)
        if wave.certificate:
            self._expire(wave.certificate)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            kills = pool.map(self._kill, wave.kills, wave.kills.values())
            if wave.link:
                self._break(*wave.link)
            self.done.update(f"kills of {name}" for name in kills)
        self.recover()

    def recover(self) -> None:
        """Until the part is played, every service is well, and a round has summed all edges."""
        stack, deadline = self.stack, time.monotonic() + PATIENCE_SECONDS
        seen = len(stack.happened("aggregator", "summed"))
        while trouble := self._trouble(seen):
            if time.monotonic() > deadline:
                raise TimeoutError(f"No recovery in {PATIENCE_SECONDS} s. {trouble}")
            time.sleep(0.5)
        for edge, before in self._paid.items():
            self._paid[edge] = paid_steps(stack, edge)
            assert self._paid[edge] > before, f"The ledger of {edge} has not grown."

    def _trouble(self, seen: int) -> str | None:
        stack = self.stack
        for name, child in stack.children.items():
            assert child.process.poll() is None, f"{name} ended by itself: see {child.log}."
        for player in stack.players.values():
            if player.process.poll():
                self.done["replays that gave up and began their part again"] += 1
                player.start()
        if any(player.process.poll() != 0 for player in stack.players.values()):
            return "A replay has not ended."
        for name, child in stack.children.items():
            if trouble := child.trouble():
                return f"{name}: {trouble}"
        assert not stack.happened("aggregator", "published"), "The training ended too soon."
        rounds = stack.happened("aggregator", "summed")[seen:]
        return None if any(one["edges"] == list(EDGES) for one in rounds) else "No full round."

    def _kill(self, name: str, delay: float) -> str:
        stack = self.stack
        time.sleep(delay)
        player = stack.players[EDGES[self.done["kills of replay"] % len(EDGES)]]
        process = (stack.children | stack.servers | {"replay": player})[name]
        process.kill()
        time.sleep(1)
        process.start()
        return name

    def _break(self, name: str, state: State) -> None:
        self.stack.links[name].become(state)
        time.sleep(_FAULT_SECONDS)
        self.stack.links[name].become("whole")
        self.done[f"links {state}"] += 1

    def _fill(self, name: str) -> None:
        """The party must live through it, say that it is unwell, and recover unaided."""
        with self.stack.disks[name].full():
            eventually(self.stack.children[name].trouble, f"{name} to report its disk")
            time.sleep(2 * _FAULT_SECONDS)
        self.done["disks filled"] += 1

    def _expire(self, name: str) -> None:
        stack, edge = self.stack, self.stack.children[name]
        kits = stack.federation.folder
        request = Request.load(kits / name / REQUEST)
        with patch.object(authority, "_PARTY_LIFE", _CERTIFICATE_LIFE):
            provision.sign(kits, request)
        self._kill(name, 0)
        time.sleep(_CERTIFICATE_LIFE.total_seconds())
        eventually(lambda: "expired" in (edge.trouble() or ""), f"{name} to name the cause")
        seen = len(stack.happened("aggregator", "summed"))
        later = eventually(lambda: stack.happened("aggregator", "summed")[seen + 1 :], "a round")
        assert name not in later[0]["edges"], "An expired certificate was let in."
        provision.sign(kits, request)
        self._kill(name, 0)
        self.done["certificates expired and renewed"] += 1


def paid_steps(stack: Stack, edge: str) -> int:
    return sum(plan.steps for plan in Ledger(stack.federation.state(edge) / LEDGER).plans())
