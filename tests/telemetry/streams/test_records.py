import json
import os
import subprocess
import sys
import time
from functools import partial

import pytest
from kafka import TopicPartition, codec
from kafka.record.default_records import DefaultRecordBatch

from cellward.telemetry.streams.places import stream_at
from cellward.telemetry.streams.records import Messages, batch_consumer, fetch
from cellward.telemetry.streams.unpacking import unpacked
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


CAPPED_READER = """
import json, resource, sys
from pathlib import Path
from cellward.telemetry.mapping import Columns
from cellward.telemetry.streams.history import read_streams

small, large = sys.argv[1:]
read_streams([small], Columns(features=("ul",)))
used = Path("/proc/self/status").read_text().partition("VmData:")[2].split()[0]
resource.setrlimit(resource.RLIMIT_DATA, (1024 * int(used) + (200 << 20),) * 2)
telemetry = read_streams([large], Columns(features=("ul",)))
print(json.dumps([telemetry.values[:, 0].tolist(), list(telemetry.notes.items())]))
"""


def record(n, padding=0):
    return b'{"epoch": %d, "imsi": "1", "ul": %d}' % (1_700_000_000 + n, n) + b" " * padding


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_batches_that_unpack_to_more_than_there_is_memory_are_read_or_refused(topic):
    small, large = (stream_at(f"{topic()}?compression=zstd") for _ in range(2))
    roomy = {"max_request_size": 1 << 30, "batch_size": 1 << 30, "linger_ms": 20_000}
    with large.producer(**roomy) as producer:

        def batch(values, to=large):
            sent = [producer.send(to.name, value) for value in values]
            producer.flush()
            assert all(one.succeeded() for one in sent)

        batch(map(record, range(9)), small)
        batch([record(0)])
        batch([record(1000, 1 << 20)] * 300)
        batch([record(1)])
        for n in range(2, 102, 4):  # All of these fit one fetch.
            batch([record(n + more, 3_000_000) for more in range(4)])
    alone = os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED_READER, str(small), str(large)]
    values, notes = json.loads(subprocess.check_output(command, env=alone))
    assert values == list(range(102))
    assert [count for note, count in notes if "batch of 300 message(s)" in note] == [1]


@pytest.mark.parametrize("name", ["none", "gzip", "snappy", "raw snappy", "lz4", "zstd"])
def test_unpacking_stops_at_its_limit(name):
    data = bytes(range(256)) * 1000
    pack = {"none": bytes, "raw snappy": partial(codec.snappy_encode, xerial_compatible=False)}
    packed = (pack.get(name) or getattr(codec, f"{name}_encode"))(data)
    number = getattr(DefaultRecordBatch, f"CODEC_{name.split()[-1].upper()}")
    assert unpacked(packed, number, len(data)) == data
    assert unpacked(packed, number, len(data) - 1) is None
