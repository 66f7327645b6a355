import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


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
