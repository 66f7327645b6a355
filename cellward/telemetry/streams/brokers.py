"""How to reach a Kafka cluster: addresses, TLS, SASL and compression."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from cellward.errors import CellwardError
from cellward.files import read_whole
from cellward.settings import Located, Settings

if TYPE_CHECKING:
    from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer


class Brokers(Settings):
    servers: tuple[str, ...] = Field(min_length=1)
    """Bootstrap servers, as HOST:PORT."""
    tls: bool = False
    """Implied by `authority` or `certificate`. Alone, it trusts the system's authorities."""
    authority: Located | None = None
    certificate: Located | None = None
    key: Located | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    user: str | None = None
    password_file: Located | None = None
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"
    """For what is written. Every kind is read."""
    timeout_seconds: float = Field(default=30, gt=0)

    @model_validator(mode="after")
    def _credentials_fit(self) -> Self:
        if len({self.sasl is None, self.user is None, self.password_file is None}) > 1:
            raise ValueError("give sasl, user and password_file together")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        if self.sasl == "PLAIN" and not self.encrypted:
            raise ValueError("PLAIN would send the password in the clear: set tls or use SCRAM")
        return self

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.authority or self.certificate)

    def producer(self, **options: Any) -> "KafkaProducer":
        """An idempotent producer that waits for every replica. Check each `send`'s future."""
        from kafka import KafkaProducer

        defaults = {
            "compression_type": None if self.compression == "none" else self.compression,
            "max_block_ms": int(1000 * self.timeout_seconds),
        }
        with self.explained():
            return KafkaProducer(**self._client() | defaults | options)

    def consumer(self, **options: Any) -> "KafkaConsumer":
        """A consumer that starts at the oldest record and commits nothing by itself."""
        from kafka import KafkaConsumer

        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "allow_auto_create_topics": False,
            "isolation_level": "read_committed",
        }
        with self.explained():
            return KafkaConsumer(**self._client() | defaults | options)

    def admin(self) -> "KafkaAdminClient":
        from kafka import KafkaAdminClient

        with self.explained():
            return KafkaAdminClient(**self._client())

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the library's errors into `CellwardError`."""
        from kafka.errors import KafkaError

        try:
            yield
        except KafkaError as error:
            raise CellwardError(
                f"Kafka at {','.join(self.servers)} failed ({error}): "
                "check that it runs, and the TLS and SASL settings."
            ) from None

    def _client(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "bootstrap_servers": list(self.servers),
            "bootstrap_timeout_ms": int(1000 * self.timeout_seconds),
            "reconnect_backoff_max_ms": 2000,
            "client_id": "cellward",
            "security_protocol": ("SASL_" if self.sasl else "")
            + ("SSL" if self.encrypted else "PLAINTEXT"),
        }
        try:
            if self.encrypted:
                options["ssl_context"] = context = ssl.create_default_context(cafile=self.authority)
                if self.certificate:
                    context.load_cert_chain(self.certificate, self.key)
            if self.password_file:
                options["sasl_mechanism"] = self.sasl
                options["sasl_plain_username"] = self.user
                options["sasl_plain_password"] = read_whole(self.password_file).decode().strip()
        except OSError as error:
            raise CellwardError(
                f"Kafka's authority, certificate, key or password_file cannot be read: {error}"
            ) from None
        return options
