import pytest

from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry


@pytest.fixture
def read(tmp_path):
    """Write text to a file and read it, under a mapping or with column flags."""

    def read(text, mapping=None, name="table.csv", **flags):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_telemetry([path], mapping or Columns(**flags))

    return read
