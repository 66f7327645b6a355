"""Writes to a topic, and returns only when the broker has it all."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from kafka.errors import KafkaError

from cellward.telemetry.streams.places import Topic


class Letter(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: list[tuple[str, bytes]] | None = None


class KafkaWriter:
    def __init__(self, topic: Topic, partitions: int = 1) -> None:
        """Makes the topic if it is absent and the broker allows that."""
        self._topic = topic
        with topic.admin() as admin, suppress(KafkaError):
            wanted = {topic.name: {"num_partitions": partitions, "replication_factor": -1}}
            admin.create_topics(wanted, wait_for_metadata=True)
        self._producer = topic.producer(batch_size=256 << 10, linger_ms=5, metrics_enabled=False)

    def write(self, letters: Iterable[Letter]) -> None:
        name, patience = self._topic.name, self._topic.timeout_seconds
        with self._topic.explained():
            sent = [self._producer.send(name, *letter) for letter in letters]
            self._producer.flush(patience)
            for future in sent:
                future.get(patience)

    def close(self) -> None:
        self._producer.close(timeout=1)
