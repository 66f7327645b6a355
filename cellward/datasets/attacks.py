"""Who attacks when, and what that does to their rows."""

from dataclasses import dataclass

import numpy as np

from cellward.arrays import Doubles, Indices
from cellward.datasets.floods import FLOODS
from cellward.datasets.population import Population
from cellward.datasets.radio import Kpis
from cellward.datasets.scenario import ATTACKS, Attack, Scenario

# Low and slow: a few hundred connections, each kept open by a small packet now and then.
# No capture shows one, so this is an assumption. It comes on top of the device's own traffic.
_TRICKLE = {"ul_bitrate": 12e3, "dl_bitrate": 6e3, "ul_tx": 45, "dl_tx": 25}


@dataclass(frozen=True)
class _Squad:
    kind: Attack
    members: Indices
    """From the worst link to the best."""
    starts: Doubles
    """(members,) minutes."""


class Attackers:
    def __init__(self, scenario: Scenario, people: Population) -> None:
        self._scenario = scenario
        self._chance = chance = scenario.chance("attacks")
        kinds = len(scenario.attacks)
        count = max(kinds, round(scenario.attacker_share * scenario.subscribers))
        recruits = chance.permutation(scenario.subscribers)[:count]
        handicap = 0.55 * people.path_loss + people.cell_interference[people.home]
        handicap -= 1.75 * people.uplink_bias + 1.2 * people.downlink_bias
        self.malicious = np.zeros(scenario.subscribers, np.int64)
        self.malicious[recruits] = kinds > 0
        self._squads = []
        for position, kind in enumerate(scenario.attacks):
            members = recruits[position::kinds]
            start = chance.uniform(0.3, 0.8) * (scenario.minutes - scenario.attack_length)
            if scenario.attack_at is not None:
                start = scenario.attack_at
            # The order reaches the devices of a botnet over a little while.
            delay = chance.uniform(0, min(0.3, scenario.attack_length / 20), len(members))
            self._squads.append(
                _Squad(kind, members[np.argsort(-handicap[members])], start + delay)
            )

    def strike(self, kpis: Kpis, minute: Doubles) -> Indices:
        """Change `kpis` at `minute` (polls, 1); give `attack_number` (polls, subscribers)."""
        number = np.zeros((len(minute), self._scenario.subscribers), np.int64)
        for squad in self._squads:
            progress = (minute - squad.starts) / self._scenario.attack_length
            poll, member = np.nonzero((progress >= 0) & (progress < 1))
            rows = poll, squad.members[member]
            number[rows] = ATTACKS.index(squad.kind) + 1
            strength = 1000 ** (progress[poll, member] - 1) if self._scenario.ramp else 1
            rank = (member + 0.5) / len(squad.members)
            usual = {name: values[rows] for name, values in kpis.items()}
            full = (
                self._flood(squad.kind, rank) if squad.kind in FLOODS else self._slow(usual, rank)
            )
            for name, values in full.items():
                kpis[name][rows] += strength * (values - usual[name])
        return number

    def _flood(self, kind: Attack, rank: Doubles) -> Kpis:
        """Each attacker stays near its own quantile of the real flood."""
        moment = self._chance.normal(rank, 0.03)
        return {
            name: _quantile(figures, self._chance.normal(moment, 0.03))
            for name, figures in FLOODS[kind].items()
        }

    def _slow(self, usual: Kpis, rank: Doubles) -> Kpis:
        size = (0.5 + rank) * self._chance.lognormal(0, 0.2, len(rank))
        full = {name: usual[name] + size * amount for name, amount in _TRICKLE.items()}
        for way in ("ul", "dl"):
            retries = self._chance.poisson(0.08 * size * _TRICKLE[f"{way}_tx"])
            full[f"{way}_retx"] = usual[f"{way}_retx"] + retries
        return full


def _quantile(figures: tuple[float, ...], rank: Doubles) -> Doubles:
    rank = 1 - np.abs(1 - np.abs(rank))
    # The real extremes are rare outliers, so the outer quarters keep close to the quartiles.
    inner = rank.clip(0.25, 0.75)
    outer = 4 * (rank - inner)
    return np.asarray(np.interp(inner + outer**5 / 4, np.linspace(0, 1, 5), figures))
