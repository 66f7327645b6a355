"""One measurement, through /query and /write: the two paths that InfluxDB 1, 2 and 3 share."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from http import HTTPStatus
from typing import Any

import polars as pl
from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException
from pydantic_core import from_json
from urllib3.exceptions import HTTPError

from cellward.errors import CellwardError
from cellward.files import read_whole
from cellward.telemetry.streams.places import Measurement

TIME = "time"
"""The column of nanoseconds since 1970. Arguments that are times have that unit too."""

_LINES_AT_ONCE = 5_000
# Line protocol cannot hold a line break, and versions disagree on what a backslash means.
_ESCAPES = {",": r"\,", "=": r"\=", " ": r"\ "} | {c: f"%{ord(c):02X}" for c in "\\\n\r\t\0"}


class PointsRefused(CellwardError):
    """The server took the points that it could, and would refuse the others again."""


def nanoseconds(time: datetime) -> int:
    return min(max(round(time.timestamp() * 1e6) * 1000, 0), 2**63 - 2)


def with_time_as(points: pl.DataFrame, name: str | None) -> pl.DataFrame:
    """InfluxDB has one name for the time, and a mapping may know it by another."""
    time = points[TIME].cast(pl.Datetime("ns", "UTC")).alias(name or TIME)
    return points.drop(TIME).with_columns(time)


class Influx:
    def __init__(self, place: Measurement) -> None:
        self.place = place
        secret_file = place.token_file or place.password_file
        try:
            secret = read_whole(secret_file).decode().strip() if secret_file else ""
            context = (
                ssl.create_default_context(cafile=place.authority) if place.encrypted else None
            )
        except OSError as error:
            raise CellwardError(f"A file that {place} needs cannot be read: {error}") from None
        self._client: Any = InfluxDBClient(
            f"{'https' if place.encrypted else 'http'}://{place.server}",
            token=f"{place.user}:{secret}" if place.user else secret,
            auth_basic=bool(place.user),
            ssl_context=context,
            timeout=1000 * place.timeout_seconds,
        )

    def points(self, start: int, stop: int, clause: str = "") -> Iterator[pl.DataFrame]:
        """Tags and fields from `start` to just before `stop`, some thousand points at a time."""
        span = f"time >= {start} AND time < {stop}"
        query = f'SELECT * FROM "{self.place.name}" WHERE {span} {clause}'
        partial = False
        with self._explained():
            # Without chunks, a server's row limit would cut the answer short.
            response = self._call("GET", "/query", {"q": query, "epoch": "ns", "chunked": "true"})
            for line in filter(bytes.strip, response):
                answer = from_json(line)
                for result in answer.get("results", [answer]):
                    if "error" in result:  # It comes with the status 200.
                        raise CellwardError(f"{self.place} cannot be read: {result['error']}.")
                    partial = result.get("partial", False)
                    yield from map(_table, result.get("series", ()))
        if partial:
            raise CellwardError(f"{self.place} broke off its answer: try again.")

    def first(self, start: int, stop: int, *, backwards: bool = False) -> int | None:
        """The time of the first point from `start` to just before `stop`, or of the last."""
        if start >= stop:
            return None
        found = list(self.points(start, stop, "ORDER BY time DESC " * backwards + "LIMIT 1"))
        return int(found[0][TIME][0]) if found else None

    def write(self, points: pl.DataFrame, tags: Sequence[str]) -> None:
        """Other columns than `TIME` and `tags` must be floats: a field's type can never change."""
        for some in _lines(self.place.name, points, tags).iter_slices(_LINES_AT_ONCE):
            body = some.to_series().str.join("\n").item().encode()
            with self._explained():
                try:
                    self._call("POST", "/write", {"precision": "ns"}, body).read()
                except ApiException as error:
                    if error.status != HTTPStatus.NOT_FOUND:
                        raise
                    with suppress(ApiException):  # Only version 1 makes a database this way.
                        create = f'CREATE DATABASE "{self.place.database}"'
                        self._call("POST", "/query", {"q": create}, b"").read()
                    self._call("POST", "/write", {"precision": "ns"}, body).read()

    def close(self) -> None:
        self._client.close()

    def _call(
        self, method: str, path: str, query: dict[str, str], body: bytes | None = None
    ) -> Any:
        where = {"db": self.place.database, "rp": self.place.retention_policy}
        return self._client.api_client.call_api(
            path,
            method,
            query_params=[pair for pair in (where | query).items() if pair[1] is not None],
            header_params={"Accept": "application/json", "Content-Type": "text/plain"},
            body=body,
            _preload_content=False,
            _return_http_data_only=True,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ApiException as error:
            said = " ".join(str(error.message if error.status else error.reason).split())[:300]
            final = error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
            kind = PointsRefused if final else CellwardError
            raise kind(f"{self.place} answered {error.status}: {said}") from None
        except (HTTPError, OSError, ValueError) as error:
            raise CellwardError(
                f"{self.place} failed ({str(error)[:200]}): check that InfluxDB runs there."
            ) from None


def _table(series: dict[str, Any]) -> pl.DataFrame:
    """Not strict, because the float 1 arrives as an integer."""
    columns = zip(series["columns"], zip(*series["values"], strict=True), strict=True)
    return pl.DataFrame([pl.Series(name, values, strict=False) for name, values in columns])


def _lines(measurement: str, points: pl.DataFrame, tags: Sequence[str]) -> pl.DataFrame:
    def column(name: str) -> pl.Expr:
        return pl.nth(points.get_column_index(name))

    def pair(name: str, value: pl.Expr) -> pl.Expr:
        return pl.lit(name.translate(str.maketrans(_ESCAPES)) + "=") + value

    tagged = (
        pair(name, column(name).cast(pl.String).replace("", None).str.replace_many(_ESCAPES))
        for name in tags
    )
    fields = (
        pair(name, pl.when(column(name).is_finite()).then(column(name).cast(pl.String)))
        for name in points.columns
        if name not in (TIME, *tags)
    )
    key = pl.lit(measurement.replace(" ", r"\ "))
    parts = points.select(
        key=pl.concat_str(key, *tagged, separator=",", ignore_nulls=True),
        fields=pl.concat_str(*fields, separator=",", ignore_nulls=True),
        time=column(TIME),
    )
    # A point needs a field, and a row without values still counts in a window.
    parts = parts.with_columns(pl.col("fields").replace("", "empty=1"))
    return parts.select(pl.concat_str(pl.all(), separator=" "))
