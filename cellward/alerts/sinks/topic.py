"""One Kafka record for each event, keyed by its subject so that a subject's stay in order."""

import json
from typing import TYPE_CHECKING

from cellward.alerts.courier import Refused, Sink
from cellward.alerts.records import Event, Notice
from cellward.alerts.settings import KafkaSink
from cellward.alerts.sinks.disclosure import Disclosure

if TYPE_CHECKING:
    from kafka import KafkaProducer


class Topic(Sink):
    batch = 500

    def __init__(self, settings: KafkaSink, disclosure: Disclosure) -> None:
        self._settings, self._disclosure = settings, disclosure
        self._producer: KafkaProducer | None = None

    def send(self, events: list[Event]) -> None:
        from kafka.errors import MessageSizeTooLargeError

        brokers = self._settings.brokers
        # Connecting waits for the broker, so it must not happen while the edge starts.
        self._producer = self._producer or brokers.producer()
        with brokers.explained():
            try:
                receipts = [
                    self._producer.send(
                        self._settings.topic,
                        key=_key(event).encode(),
                        value=json.dumps(self._disclosure.message(event)).encode(),
                    )
                    for event in self._disclosure.events(events)
                ]
                for receipt in receipts:
                    receipt.get(brokers.timeout_seconds)
            except MessageSizeTooLargeError:
                raise Refused("The event is larger than the topic allows.") from None
            except Exception:
                self.close()  # Or its queue would send what the outbox sends again.
                raise

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close(timeout=1)


def _key(event: Event) -> str:
    return event.subject.kind if isinstance(event.subject, Notice) else event.subject.id
