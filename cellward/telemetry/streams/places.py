"""A topic or a measurement, written as a URL whose query holds the connection's settings."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from cellward.errors import CellwardError
from cellward.settings import Settings
from cellward.telemetry.streams.brokers import Brokers

if TYPE_CHECKING:
    from kafka import KafkaConsumer, TopicPartition

_FORMS = {
    "kafka": "kafka://HOST:PORT/TOPIC",
    "influxdb": "influxdb://HOST:PORT/DATABASE/MEASUREMENT",
}
_FILES = ("authority", "certificate", "key", "password_file", "token_file")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
_Identifier = Annotated[str, Field(pattern=r"^\w[\w .:@/+-]*$")]
"""Holds nothing that could end a quoted name in a query."""
_Moment = Annotated[
    datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))
]


class Topic(Brokers):
    name: TopicName

    def partitions(self, consumer: "KafkaConsumer") -> list["TopicPartition"]:
        from kafka import TopicPartition

        if not (numbers := consumer.partitions_for_topic(self.name)):
            raise CellwardError(f"There is no topic {self}: check its name and your rights.")
        return [TopicPartition(self.name, number) for number in sorted(numbers)]

    def __str__(self) -> str:
        return f"kafka://{','.join(self.servers)}/{self.name}"


class Measurement(Settings):
    server: str
    database: _Identifier
    name: _Identifier
    retention_policy: _Identifier | None = None
    tls: bool = False
    authority: Path | None = None
    token_file: Path | None = None
    user: str | None = None
    password_file: Path | None = None
    since: _Moment = datetime(1970, 1, 1, tzinfo=UTC)
    until: _Moment = datetime(2200, 1, 1, tzinfo=UTC)
    timeout_seconds: float = Field(default=30, gt=0)

    @model_validator(mode="after")
    def _credentials_fit(self) -> Self:
        if (self.user is None) != (self.password_file is None) or (self.user and self.token_file):
            raise ValueError("give token_file, or user and password_file")
        exposed = not self.encrypted and urlsplit(f"//{self.server}").hostname not in _LOOPBACK
        if exposed and (self.token_file or self.password_file):
            raise ValueError("the secret would travel in the clear: add tls=true")
        return self

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.authority)

    def __str__(self) -> str:
        return f"influxdb://{self.server}/{self.database}/{self.name}"


Stream = Topic | Measurement


def is_stream(place: object) -> bool:
    return isinstance(place, str) and place.startswith(tuple(f"{kind}://" for kind in _FORMS))


def stream_at(url: str, folder: Path = Path()) -> Stream:
    """Files that `url` names are relative to `folder`. No error repeats it: it may be secret."""
    if not is_stream(url):
        raise CellwardError(f"Write a stream as {' or '.join(_FORMS.values())}.")
    scheme, _, rest = url.partition("://")
    address, _, query = rest.partition("?")
    servers, *names = address.split("/")
    if "@" in servers:
        raise CellwardError("A URL must hold no password: add ?user=NAME&password_file=FILE.")
    ports = [server.rpartition(":")[2] for server in servers.split(",")]
    ported = ":" in servers and all(port.isdecimal() and int(port) < 2**16 for port in ports)
    if not ported or len(names) != (1 if scheme == "kafka" else 2):
        raise CellwardError(f"Write the stream as {_FORMS[scheme]}.")
    # A plus sign stands in times and file names, and never for a space.
    options: dict[str, Any] = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    options |= {key: folder / Path(options[key]).expanduser() for key in _FILES if key in options}
    options["name"] = unquote(names[-1])
    if scheme == "kafka":
        return Topic.checked(**options | {"servers": servers.split(",")})
    return Measurement.checked(**options | {"server": servers, "database": unquote(names[0])})
