import ssl
from contextlib import closing

import httpx
import polars as pl
import pytest

from cellward.errors import CellwardError
from cellward.telemetry.streams.influx_client import TIME, Influx, PointsRefused
from cellward.telemetry.streams.places import stream_at
from servers.database import Database

POINT = pl.DataFrame({TIME: [10**18], "imsi": "1", "ul": 2.5})


@pytest.fixture
def guarded(kafka, influxdb, tmp_path):
    """An InfluxDB with TLS and one user. It borrows the broker's certificate."""

    class Guarded(Database):
        def prepare(self):
            super().prepare()
            guards = "[http]\nauth-enabled = true\nhttps-enabled = true\n"
            guards += (
                f'https-certificate = "{kafka.certificate}"\nhttps-private-key = "{kafka.key}"'
            )
            settings = self.folder / "influxdb.conf"
            settings.write_text(settings.read_text().replace("[http]", guards))

        def answers(self):
            user = {"q": "CREATE USER edge WITH PASSWORD 'right' WITH ALL PRIVILEGES"}
            trust = ssl.create_default_context(cafile=kafka.certificate)
            try:
                url = f"https://{self.address()}/query"
                return httpx.post(url, data=user, verify=trust, trust_env=False, timeout=60)
            except httpx.ConnectError:
                return False

    server = Guarded(tmp_path / "influxdb")
    try:
        server.start()
        yield f"influxdb://{server.address()}/db/ue?user=edge"
    finally:
        server.kill()


def test_tls_and_a_password_are_both_checked(guarded, kafka, tmp_path):
    for word in ("right", "wrong"):
        (tmp_path / word).write_text(word + "\n")
    trusting = f"{guarded}&authority={kafka.certificate}"
    with closing(Influx(stream_at(f"{trusting}&password_file=right", tmp_path))) as influx:
        influx.write(POINT, ["imsi"])
        assert next(influx.points(0, 2 * 10**18)).equals(POINT)
    for url, reason in (
        (f"{trusting}&password_file=wrong", "401"),
        (f"{guarded}&tls=true&password_file=right", "CERTIFICATE_VERIFY_FAILED"),
    ):
        with pytest.raises(CellwardError, match=reason):
            Influx(stream_at(url, tmp_path)).first(0, 2 * 10**18)


def test_points_that_can_never_be_written_are_told_from_an_outage(measurement):
    place = stream_at(measurement)
    url, integer = f"http://{place.server}/write?db={place.database}", f"ue ul=1i {10**18}"
    httpx.post(url, content=integer, trust_env=False, timeout=60).raise_for_status()
    with closing(Influx(place)) as influx, pytest.raises(PointsRefused, match="conflict"):
        influx.write(POINT, ["imsi"])
