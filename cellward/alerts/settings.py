"""The [alerts] section of an edge's settings."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import Field, HttpUrl, model_validator

from cellward.alerts.records import Label, Rules, Severity, WatchList
from cellward.federation.address import Address, host_and_port
from cellward.federation.binding import Name
from cellward.settings import Located, Settings
from cellward.telemetry.streams.brokers import Brokers

ExceptionId = Literal[
    "UNEXPECTED_UE_LOCATION",
    "UNEXPECTED_LONG_LIVE_FLOW",
    "UNEXPECTED_LARGE_RATE_FLOW",
    "UNEXPECTED_WAKEUP",
    "SUSPICION_OF_DDOS_ATTACK",
    "WRONG_DESTINATION_ADDRESS",
    "TOO_FREQUENT_SERVICE_ACCESS",
    "UNEXPECTED_RADIO_LINK_FAILURES",
    "PING_PONG_ACROSS_CELLS",
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class Tls(Settings):
    authority: Located | None = None
    """Whose certificates the other end may show."""
    certificate: Located | None = None
    key: Located | None = None

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("give certificate and key together")
        return self


class Dialling(Tls):
    server_name: Label | None = None
    """The name in the server's certificate, where that is not the host that is called."""
    timeout_seconds: float = Field(default=10, gt=0, le=300)


class SinkSettings(Settings):
    name: Name
    """Its place in the outbox is kept under this name."""
    identities: Literal["pseudonym", "raw"] = "pseudonym"
    least_severity: Severity = "low"


class HttpSink(SinkSettings, Dialling):
    kind: Literal["webhook", "alertmanager", "stix"]
    url: HttpUrl
    authorization_file: Located | None = None
    """Holds the whole value of the Authorization header."""
    cleartext: bool = False

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.url.username or self.url.password:
            raise ValueError("put credentials into authorization_file, not into the url")
        exposed = self.url.scheme == "http" and not is_loopback(self.url.host or "")
        if exposed and not self.cleartext:
            raise ValueError("use https, or set cleartext = true on a network that you trust")
        return self


class KafkaSink(SinkSettings):
    kind: Literal["kafka"]
    brokers: Brokers
    topic: str = Field(default="cellward-incidents", pattern=r"^[A-Za-z0-9._-]{1,249}$")


class WatchListFile(WatchList):
    file: Located | None = None
    """More subscribers, one a line. It is read again when it changes."""


class ApiSettings(Tls):
    address: Address
    token_file: Located | None = None
    """By default api.token beside the store, made on first use."""
    read_token_file: Located | None = None
    """A second token, which may change nothing."""

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not self.certificate and (
            self.authority or not is_loopback(host_and_port(self.address)[0])
        ):
            raise ValueError("beyond loopback, or with an authority, give certificate and key")
        return self


class NnwdafSettings(Dialling):
    address: Address
    authority: Located
    certificate: Located
    key: Located
    callbacks: tuple[Address, ...] = ()
    """The only places to which notifications go."""
    supis: Located | None = None
    """CSV with the columns entity and supi. It is read again when it changes."""
    imsis: bool = False
    """The telemetry's identifiers are IMSIs, and may be sent as SUPIs."""
    population: int | None = Field(default=None, ge=1)
    """The nominal number of subscribers, for `ratio`. The true number stays at the edge."""
    exception: ExceptionId = "SUSPICION_OF_DDOS_ATTACK"
    exceptions: dict[str, ExceptionId] = Field(
        default={"benign surge": "UNEXPECTED_LARGE_RATE_FLOW"}
    )
    """By threat label, where it is not `exception`."""


class AlertSettings(Settings):
    rules: Rules = Rules()
    sinks: tuple[Annotated[HttpSink | KafkaSink, Field(discriminator="kind")], ...] = ()
    watch_lists: tuple[WatchListFile, ...] = ()
    api: ApiSettings | None = None
    nnwdaf: NnwdafSettings | None = None
    pseudonym_key_file: Located | None = None
    """By default pseudonym.key beside the store, made on first use."""
    rotate_days: float = Field(default=1, ge=0, le=3650)
    """How long a subscriber keeps a pseudonym; 0 for ever."""

    @model_validator(mode="after")
    def _rotates_hourly_at_most(self) -> Self:
        if 0 < self.rotate_days < 1 / 24:
            raise ValueError("rotate_days must be an hour or more, or 0 for never")
        return self

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for group in (self.sinks, self.watch_lists):
            if len({one.name for one in group}) < len(group):
                raise ValueError("give each sink, and each watch-list, a name of its own")
        return self
