"""A synthetic 5G network, as rows in NCSRD's layout."""

import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from cellward.arrays import Flags, Indices
from cellward.datasets.attacks import Attackers
from cellward.datasets.habits import Habits
from cellward.datasets.layout import COLUMNS, DECIMALS, device_columns, spell_time
from cellward.datasets.population import Population, populate
from cellward.datasets.radio import Kpis, consequences, measure
from cellward.datasets.scenario import ATTACKS, POLL, Scenario
from cellward.datasets.spells import Counter, Spells
from cellward.errors import CellwardError
from cellward.files import whole_file

__all__ = ["ATTACKS", "Scenario", "network_chunks", "write_network"]

_CHUNK_ROWS = 65_536
_SIGNALLING = {"ul": 3, "dl": 20}
"""Bytes a second on the IMS bearer."""


def network_chunks(scenario: Scenario) -> Iterator[pl.DataFrame]:
    """The rows in order of time, whole polls at a time. `_time` is a UTC datetime."""
    people = populate(scenario.subscribers, scenario.cells, scenario.seed)
    chance, fading = scenario.chance("ordinary"), scenario.chance("radio")
    habits, sessions = Habits(scenario, people, chance), _Sessions(people, chance)
    attackers = Attackers(scenario, people)
    fixed = {"internet_bearer": people.internet_bearer, "malicious": attackers.malicious}
    devices = device_columns(pl.DataFrame(fixed), scenario.seed)
    step = max(1, _CHUNK_ROWS // scenario.subscribers)
    for first in range(0, scenario.polls, step):
        poll = np.arange(first, min(first + step, scenario.polls))[:, None]
        millisecond = poll * round(POLL * 1000) + chance.integers(40, size=poll.shape)
        minute = millisecond / 60_000
        demand = habits.advance(poll, minute)
        kpis = measure(demand, people, fading)
        number = attackers.strike(kpis, minute)
        present, session = sessions.advance(kpis, demand.handover)
        grids = session | {
            "_time": 1000 * (round(scenario.start.timestamp() * 1000) + millisecond),
            "cell": demand.cell + 1,
            "cell_id": demand.cell + 1,
            "attack": np.sign(number),
            "attack_number": number,
        }
        columns = {
            name: np.broadcast_to(grid, present.shape)[present] for name, grid in grids.items()
        }
        readings = {
            name: grid[present].round(DECIMALS[name])
            if name in DECIMALS
            else grid[present].round().astype(np.int64)
            for name, grid in (kpis | consequences(kpis)).items()
        }
        rows = pl.DataFrame(columns | readings).hstack(devices[np.nonzero(present)[1]])
        yield rows.with_columns(pl.col("_time").cast(pl.Datetime("us", "UTC"))).select(COLUMNS)


def write_network(
    scenario: Scenario, path: Path, progress: Callable[[int], object] = lambda rows: None
) -> int:
    """Write .csv, .csv.gz or .parquet and count the rows. `progress` hears the count so far."""
    name = path.name.lower()
    if not name.endswith((".csv", ".csv.gz", ".parquet")):
        raise CellwardError(f"{path} names no known format: end it in .csv, .csv.gz or .parquet.")
    count = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal count
        for chunk in network_chunks(scenario):
            yield chunk
            count += len(chunk)
            progress(count)

    with whole_file(path, private=True) as draft:
        if name.endswith(".parquet"):
            _write_parquet(counted(), draft)
        else:
            packed = name.endswith(".gz")
            with gzip.GzipFile(draft, "wb", 1, mtime=0) if packed else draft.open("wb") as file:
                for position, chunk in enumerate(counted()):
                    file.write(spell_time(chunk).write_csv(include_header=not position).encode())
    return count


def _write_parquet(chunks: Iterator[pl.DataFrame], path: Path) -> None:
    # Polars cannot append to a Parquet file, and while it pulls from Python no SIGTERM is heard.
    with TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for position, chunk in enumerate(chunks):
            parts.append(Path(folder, f"{position}.parquet"))
            chunk.write_parquet(parts[-1], compression="lz4", statistics=False)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)


class _Sessions:
    """What the core knows of each device: presence, temporary identifiers and byte counters."""

    def __init__(self, people: Population, chance: np.random.Generator) -> None:
        count = len(people.kind)
        self._internet_bearer = people.internet_bearer
        self._coverage = Spells(chance, count, 0.7)
        self._registration = Spells(chance, count, 360)
        self._connection = Spells(chance, count, 360)
        age = chance.exponential(6 * 3600, count)
        self._counters = {
            (bearer, way): Counter(age * np.where(people.internet_bearer == bearer, 2e4, rate))
            for bearer in (0, 1)
            for way, rate in _SIGNALLING.items()
        }

    def advance(self, kpis: Kpis, handover: Flags) -> tuple[Flags, dict[str, Indices]]:
        """Which rows are reported, and their columns; all (polls, subscribers)."""
        (coverage, _, _), changes = self._coverage.advance(len(handover))
        # A quarter of the gaps are restarts of the device, which then registers anew.
        restarts = changes & (coverage < 0.0025)
        (tmsi, amf, _), resets = self._registration.advance(len(handover), restarts)
        (rnti, ran, _), _ = self._connection.advance(len(handover), resets | handover)
        columns = {
            "5g_tmsi": (tmsi * 2**32).astype(np.int64),
            "amf_ue_id": (amf * 2**31).astype(np.int64),
            "ran_ue_id": (ran * 2**31).astype(np.int64),
            "rnti": 17_921 + (rnti * 47_000).astype(np.int64),
        }
        for (bearer, way), counter in self._counters.items():
            rate = np.where(
                self._internet_bearer == bearer, kpis[f"{way}_bitrate"] / 8, _SIGNALLING[way]
            )
            columns[f"bearer_{bearer}_{way}_total_bytes"] = counter.advance(rate * POLL, resets)
        return coverage >= 0.01, columns
