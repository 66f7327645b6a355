import time

import pytest
from kafka import TopicPartition

from cellward.telemetry.streams.places import stream_at
from cellward.telemetry.streams.records import Messages, batch_consumer, fetch
from servers.replica import eventually


def both_ways(topic, count):
    """Offset, timestamp and value of each message: by whole batches, and by the library alone."""
    partition, parts = TopicPartition(topic.name, 0), []
    with batch_consumer(topic) as consumer:
        consumer.assign([partition])
        more = lambda: parts.extend(fetch(consumer, 0.2).values())  # noqa: E731
        eventually(lambda: more() or sum(map(len, parts)) >= count, "the messages")
    ours = Messages.joined(parts)
    with topic.consumer(consumer_timeout_ms=120_000) as consumer:
        consumer.assign([partition])
        theirs = [next(consumer) for _ in range(count)]
    return (
        list(zip(ours.offset, ours.timestamp, ours.value, strict=True)),
        [(one.offset, one.timestamp, one.value or b"") for one in theirs],
    )


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_batches_split_as_the_library_splits_them(topic, compression):
    place = stream_at(f"{topic()}?compression={compression}")
    with place.producer(linger_ms=20) as producer:
        for n in range(400):
            value = None if n % 51 == 3 else bytes([n % 256]) * (n * n % 700)
            key, headers = (None, []) if n % 3 else (b"k" * n, [("h", b"v")])
            producer.send(place.name, value, key, headers, timestamp_ms=17 * 10**11 + n * n % 9999)
    ours, theirs = both_ways(place, 400)
    assert ours == theirs


def test_an_aborted_transaction_stays_unread(topic):
    place = stream_at(topic())
    with place.producer(transactional_id=place.name, max_block_ms=120_000) as producer:
        producer.init_transactions()
        for value in (b"first", b"aborted", b"last"):
            producer.begin_transaction()
            producer.send(place.name, value).get(120)
            (producer.abort_transaction if value == b"aborted" else producer.commit_transaction)()
    ours, theirs = both_ways(place, 2)
    assert ours == theirs
    assert [value for *_, value in ours] == [b"first", b"last"]


def test_a_rejoin_that_outlasts_a_poll_is_finished(topic):
    place = stream_at(topic())
    options = {"group_id": place.name, "metadata_max_age_ms": 200, "heartbeat_interval_ms": 100}
    with batch_consumer(place, **options) as consumer:
        consumer.subscribe([place.name])
        eventually(lambda: fetch(consumer, 1) or consumer.assignment(), "the first assignment")
        with place.admin() as admin:
            admin.create_partitions({place.name: 2})

        def begun():
            fetch(consumer, 0)
            return consumer._coordinator.rejoining or len(consumer.assignment()) == 2

        eventually(begun, "the rejoin")
        time.sleep(1)  # It goes on in the background.
        eventually(lambda: fetch(consumer, 1) or len(consumer.assignment()) == 2, "its end")
