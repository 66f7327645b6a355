import pytest

from cellward.studies.audit.bench import Bench
from cellward.telemetry.reading import read_telemetry


@pytest.fixture(scope="session")
def bench(trained, benign_csv, attacked_csv):
    tables = (read_telemetry([path], trained.record.mapping) for path in (attacked_csv, benign_csv))
    return Bench.of(trained, *tables, effort=0.25)
