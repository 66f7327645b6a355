import polars as pl
import pytest

from cellward.datasets.generator import Scenario, network_chunks


@pytest.fixture(scope="session")
def rows():
    """Some 1,400 synthetic rows."""
    return pl.concat(network_chunks(Scenario(subscribers=12, minutes=10, attacks=("syn",))))


@pytest.fixture
def topic(kafka):
    return lambda partitions=1: f"kafka://{kafka.address()}/{kafka.topic(partitions)}"


@pytest.fixture
def measurement(influxdb):
    return f"influxdb://{influxdb.address()}/{influxdb.database()}/ue"
