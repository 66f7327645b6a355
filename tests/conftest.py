import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

import cellward
from cellward.privacy import noise

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


class SeededNoise:
    """The product has no seed, so each test and fixture that trains in this process gets one."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef):
        noise.os = self._source(fixturedef.argname)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item):
        noise.os = os if item.get_closest_marker("real_noise") else self._source(item.name)

    def _source(self, name):
        return SimpleNamespace(urandom=np.random.default_rng(list(name.encode())).bytes)


def pytest_configure(config):
    # A conftest's own hooks are not called for fixtures that last the whole run.
    config.pluginmanager.register(SeededNoise())


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real telemetry beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real telemetry is not at ../shared/data")
    return folder


def _running(server):
    if not server.pid:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing(f"{server.name} is not running: `make servers` installs and starts it")
    return server


@pytest.fixture(scope="session")
def kafka():
    """The real broker that `make servers` started."""
    from servers.broker import Broker

    return _running(Broker.shared())


@pytest.fixture(scope="session")
def influxdb():
    """The real InfluxDB that `make servers` started."""
    from servers.database import Database

    return _running(Database.shared())


@pytest.fixture(scope="session")
def make_table():
    """Synthetic telemetry: steady KPIs; the first `attackers` flood in rows 60 to 139."""

    def make(subscribers=60, rows=200, attackers=0, seed=0):
        chance = np.random.default_rng(seed)
        owner, step = np.divmod(np.arange(subscribers * rows), rows)
        attack = (owner < attackers) & (step >= 60) & (step < 140)
        return pl.DataFrame(
            {
                "time": 1_700_000_000 + 5 * step,
                "imsi": [f"{number:015}" for number in owner],
                "cell": (owner + step // 100) % 3,
                "up": chance.lognormal(7, 0.4, len(step)).round() * np.where(attack, 1e4, 1),
                "down": chance.lognormal(9, 0.4, len(step)).round(),
                "retries": chance.poisson(np.where(attack, 300, 1)),
                "label": attack.astype(int),
            }
        )

    return make


@pytest.fixture(scope="session")
def benign_csv(make_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "benign.csv"
    make_table().write_csv(path)
    return path


@pytest.fixture(scope="session")
def attacked_csv(make_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "attacked.csv"
    make_table(attackers=4, seed=1).write_csv(path)
    return path


@pytest.fixture(scope="session")
def trained(benign_csv, tmp_path_factory):
    """A private run on `benign_csv` with a window of 12. Copy it before changing it."""
    return cellward.train(benign_csv, tmp_path_factory.mktemp("runs") / "run", window=12)
