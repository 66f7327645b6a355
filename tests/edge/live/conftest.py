from contextlib import ExitStack
from types import SimpleNamespace

import polars as pl
import pytest

import cellward
from cellward.alerts.incidents import Incident
from cellward.alerts.store import STORE, IncidentStore
from cellward.datasets.generator import Scenario, write_network
from cellward.telemetry.mapping import Columns
from cellward.telemetry.streams.places import stream_at
from cellward.telemetry.streams.replay import Playback, replay
from servers.replica import Replica, eventually


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """Synthetic rows with attacks, a run, and what `score` makes of them."""
    folder = tmp_path_factory.mktemp("network")
    attacks = {"attacks": ("syn", "udp", "dns"), "attacker_share": 0.3, "attack_minutes": 6}
    write_network(Scenario(subscribers=24, minutes=24, **attacks), file := folder / "rows.parquet")
    run = cellward.train(file, folder / "run", private=False, rounds=8, false_alarm_rate=0.1)
    scores = cellward.score(run, file)
    assert len(scores.incidents) >= 5
    rows = pl.read_parquet(file)
    return SimpleNamespace(
        run=run,
        rows=rows,
        parts=lambda count: list(rows.iter_slices(-(-rows.height // count))),
        scores=scores,
        incidents={incident.id: incident for incident in scores.incidents},
    )


class Site:
    def __init__(self, folder, network, stack):
        self.folder, self.state, self._network, self._stack = (
            folder,
            folder / "state",
            network,
            stack,
        )

    def replica(self, source, **live):
        usual = {"checkpoint_seconds": 0.2, "lateness_seconds": 1, "session_seconds": 6}
        live = usual | {"source": source, "run": str(self._network.run.folder)} | live
        # Topics differ from test to test, and so must the groups.
        return self._stack.enter_context(Replica(self.folder, name=self.name, live=live))

    @property
    def name(self):
        return f"site-{abs(hash(self.folder)):x}"

    def play(self, rows, url, **playback):
        replay([rows], Columns(), stream_at(url), Playback(**{"speed": 0} | playback))

    @property
    def store(self):
        return IncidentStore(self.state / STORE)

    def incidents(self):
        stored = self.store.incidents().incidents
        fields = set(Incident.model_fields)
        return {one.id: Incident(**one.model_dump(include=fields)) for one in stored}

    def assert_incidents_equal_those_of_score(self):
        expected = self._network.incidents
        try:
            eventually(lambda: self.incidents() == expected, "the incidents")
        finally:
            assert self.incidents() == expected


@pytest.fixture
def site(tmp_path, network):
    with ExitStack() as stack:
        yield Site(tmp_path, network, stack)
    for log in tmp_path.glob("*.log"):
        assert "Traceback" not in log.read_text(), log.read_text()
