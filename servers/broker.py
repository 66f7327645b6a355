"""Apache Kafka in KRaft mode, with a plain, a SASL over TLS and a mutual TLS listener."""

import secrets
import subprocess
import uuid
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from servers.process import HOME, HOST, Server

USER = "cellward"
PROTOCOLS = {"plain": "PLAINTEXT", "sasl": "SASL_SSL", "mutual": "SSL", "controller": "PLAINTEXT"}
JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", str(HOME / "kafka" / "*")]


class Broker(Server):
    name = "kafka"
    listeners = tuple(PROTOCOLS)

    @property
    def certificate(self) -> Path:
        """Self-signed: the authority, the broker's certificate and a client's in one."""
        return self.folder / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"

    @property
    def password_file(self) -> Path:
        """The password of `USER`, for PLAIN and SCRAM-SHA-512."""
        return self.folder / "password"

    def topic(self, partitions: int = 1) -> str:
        """Make a topic with a new name."""
        name = f"topic-{uuid.uuid4().hex[:12]}"
        with KafkaAdminClient(bootstrap_servers=self.address()) as admin:
            wanted = {name: {"num_partitions": partitions, "replication_factor": 1}}
            admin.create_topics(wanted, wait_for_metadata=True)
        return name

    def drop(self, *topics: str) -> None:
        with KafkaAdminClient(bootstrap_servers=self.address()) as admin:
            admin.delete_topics(list(topics))

    def prepare(self) -> None:
        password = secrets.token_hex(16)
        self.password_file.write_text(password)
        certify = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365"]
        certify += ["-subj", "/CN=broker", "-addext", f"subjectAltName=IP:{HOST}"]
        certify += ["-keyout", str(self.key), "-out", str(self.certificate)]
        subprocess.run(certify, check=True, capture_output=True)
        keystore = self.folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())

        login = "org.apache.kafka.common.security.{}LoginModule required {};"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self.folder / "data",
            "listeners": ",".join(f"{each.upper()}://{self.address(each)}" for each in PROTOCOLS),
            "listener.security.protocol.map": ",".join(
                f"{name.upper()}:{protocol}" for name, protocol in PROTOCOLS.items()
            ),
            "inter.broker.listener.name": "PLAIN",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.address('controller')}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": login.format(
                "plain.Plain", f'user_{USER}="{password}"'
            ),
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": login.format("scram.Scram", ""),
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.retention.hours": 2,
            "log.segment.bytes": 128 << 20,
        }
        path = self.folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        scram = f"SCRAM-SHA-512=[name={USER},password={password}]"
        storage = ["kafka.tools.StorageTool", "format", "-c", str(path), "-t", "cellward" * 2]
        subprocess.run([*JAVA, *storage, "--add-scram", scram], check=True, capture_output=True)

    def command(self) -> list[str]:
        return [*JAVA, "kafka.Kafka", str(self.folder / "server.properties")]

    def answers(self) -> bool:
        try:
            with KafkaAdminClient(
                bootstrap_servers=self.address(), bootstrap_timeout_ms=2000
            ) as admin:
                return bool(admin.describe_cluster()["brokers"])
        except KafkaError:
            return False
