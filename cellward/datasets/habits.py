"""What ordinary subscribers do: where they go and how much they want to send."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellward.arrays import Doubles, Flags, Indices
from cellward.datasets.population import KINDS, Population
from cellward.datasets.scenario import Scenario
from cellward.datasets.spells import Spells, bell


class Activity(NamedTuple):
    minutes: float
    """Mean length of a spell."""
    uplink: float
    """Median bit/s in a poll with traffic."""
    downlink: float
    spread: float
    """Log-normal σ between spells."""
    jitter: float
    """Log-normal σ between polls."""
    filled: float
    """Share of a spell's polls that carry traffic."""
    rhythm: float
    """How far the time of day moves the duty, as a share of it."""
    crowd: float
    """The least duty within a flash crowd."""
    duty: tuple[float, ...]
    """Share of the time, for each of `KINDS`."""


# Live video and uploads are sized after the benign class of NCSRD-DS-5GDDoS, whose busiest quarter
# sends over 10 Mbit/s and receives over 3 Mbit/s. The other figures are assumptions.
ACTIVITIES = {
    "streaming": Activity(12, 90e3, 4e6, 0.5, 0.35, 0.85, 0.5, 0.6, (0.6, 0.08, 0.05, 0, 0, 0)),
    "browsing": Activity(3, 60e3, 700e3, 0.5, 1.1, 0.45, 0.5, 0.8, (0.15, 0.55, 0.2, 0, 0, 0)),
    "upload": Activity(4, 13e6, 260e3, 0.55, 0.25, 0.97, 0.3, 0.3, (0.02, 0.03, 0.5, 0, 0, 0)),
    "live video": Activity(40, 15e6, 3.2e6, 0.35, 0.08, 1, 0.05, 0, (0.02, 0, 0.05, 0.92, 0, 0)),
    "call": Activity(3, 45e3, 45e3, 0.3, 0.15, 1, 0.5, 0.1, (0.03, 0.06, 0.03, 0, 0, 0)),
    "sync": Activity(0.3, 25e3, 60e3, 1, 0.6, 0.9, 0.2, 0, (0.05, 0.05, 0.05, 0.01, 0.01, 0.02)),
}
KEEP_ALIVE = (2500, 4600)
"""Uplink and downlink bit/s of a device at rest."""


@dataclass(frozen=True)
class Demand:
    """All (polls, subscribers)."""

    cell: Indices
    handover: Flags
    path_loss: Doubles
    """dB."""
    uplink: Doubles
    """bit/s that the subscriber would send on a perfect link."""
    downlink: Doubles


class Habits:
    def __init__(self, scenario: Scenario, people: Population, chance: np.random.Generator) -> None:
        self._scenario, self._people, self._chance = scenario, people, chance
        count = scenario.subscribers
        self._spells = {name: Spells(chance, count, a.minutes) for name, a in ACTIVITIES.items()}
        self._trips = Spells(chance, count, 8)
        self._shadows = Spells(chance, count, 1.5)
        self._last_cell: Indices | None = None

        self._venue = chance.choice(people.home)
        self._guests = people.phone & (people.home == self._venue)
        self._guests |= people.mobile & (chance.random(count) < 0.3)
        length = min(30, scenario.minutes / 4)
        opening = chance.uniform(0.1, 0.9) * (scenario.minutes - length)
        self._arrival = opening + length * chance.uniform(0, 0.2, count)
        self._departure = opening + length * chance.uniform(0.8, 1, count)

        self._report_period = 6 * 2 ** (np.arange(count) % 4)
        self._report_phase = chance.integers(48, size=count)

    def advance(self, poll: Indices, minute: Doubles) -> Demand:
        """`poll` numbers the next polls and `minute` times them; both are (polls, 1)."""
        scenario = self._scenario
        crowd = (self._arrival <= minute) & (minute < self._departure)
        crowd &= self._guests & scenario.flash_crowd
        cell, path_loss = self._whereabouts(crowd)
        before = cell[:1] if self._last_cell is None else self._last_cell
        self._last_cell = cell[-1:]
        uplink, downlink = self._traffic(poll, minute, crowd)
        if scenario.shift_at is not None:
            shifted = minute >= scenario.shift_at
            path_loss += scenario.shift_loss * shifted
            uplink *= scenario.shift_traffic**shifted
            downlink *= scenario.shift_traffic**shifted
        return Demand(cell, np.diff(cell, axis=0, prepend=before) != 0, path_loss, uplink, downlink)

    def _whereabouts(self, crowd: Flags) -> tuple[Indices, Doubles]:
        people = self._people
        (leaves, side, spot), _ = self._trips.advance(len(crowd))
        (shadow, _, _), _ = self._shadows.advance(len(crowd))
        away = people.mobile & (leaves < 0.5)
        neighbour = (people.home + np.where(side < 0.5, 1, -1)) % self._scenario.cells
        cell = np.where(crowd, self._venue, np.where(away, neighbour, people.home))
        elsewhere = people.cell_path_loss[cell] + 9 * bell(spot)
        path_loss = np.where(cell == people.home, people.path_loss, elsewhere)
        path_loss += np.where(people.mobile, 3, 0.8) * bell(shadow)
        return cell, (path_loss + self._chance.normal(0, 0.4, cell.shape)).clip(45, 105)

    def _traffic(self, poll: Indices, minute: Doubles, crowd: Flags) -> tuple[Doubles, Doubles]:
        people, chance, start = self._people, self._chance, self._scenario.start
        hour = start.hour + (start.minute + minute) / 60
        daylight = np.cos((hour - people.cell_peak) * np.pi / 12)[:, people.home]
        uplink, downlink = (rate * chance.lognormal(0, 0.04, crowd.shape) for rate in KEEP_ALIVE)
        for name, activity in ACTIVITIES.items():
            (urge, level, balance), _ = self._spells[name].advance(len(poll))
            duty = np.array(activity.duty)[people.kind]
            duty = np.maximum(duty * (1 + activity.rhythm * daylight), activity.crowd * crowd)
            busy = (urge < duty) & (chance.random(crowd.shape) < activity.filled)
            size = chance.lognormal(activity.spread * bell(level[busy]), activity.jitter)
            tilt = chance.lognormal(0.12 * bell(balance[busy]), activity.jitter / 4)
            uplink[busy] += activity.uplink * size * tilt
            downlink[busy] += activity.downlink * size / tilt

        due = (poll + self._report_phase) % self._report_period == 0
        due &= people.kind == list(KINDS).index("sensor")
        report = chance.lognormal(np.log(30e3), 0.2, int(due.sum()))
        uplink[due] += report
        downlink[due] += report / 6
        return uplink * people.appetite, downlink * people.appetite
