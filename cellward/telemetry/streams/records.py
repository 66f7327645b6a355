"""A fetch's messages without a Python object graph for each, which is most of a consumer's time.

This is the one file that reaches into kafka-python: its consumer hands over whole record batches,
after its own checksum and transaction handling, and compiled code splits them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from numpy.typing import NDArray

from cellward.arrays import Flags, Indices
from cellward.compiling import compiled
from cellward.telemetry.streams.brokers import Brokers
from cellward.telemetry.streams.decoding import Unread
from cellward.telemetry.streams.unpacking import unpacked

Bytes = NDArray[np.uint8]

LARGEST_BATCH = 16 << 20
"""Bytes, unpacked. A fetch also ends once it has unpacked that much."""
MOST_IN_BATCH = 100_000
"""Messages, likewise."""


@dataclass(frozen=True)
class Messages:
    """Every field has the shape (messages,)."""

    value: NDArray[np.object_]
    partition: Indices
    offset: Indices
    timestamp: Indices
    """The producer's or the broker's, in milliseconds since 1970."""

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, some: Flags | slice) -> "Messages":
        return Messages(*(column[some] for column in vars(self).values()))

    @staticmethod
    def joined(parts: Sequence["Messages"]) -> "Messages":
        none = Messages(np.empty(0, object), *np.empty((3, 0), np.int64))
        columns = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
        return Messages(*map(np.concatenate, columns))


def batch_consumer(brokers: Brokers, **options: Any) -> KafkaConsumer:
    """A consumer for `fetch`."""
    consumer = brokers.consumer(
        max_poll_records=20_000,
        fetch_max_bytes=4 << 20,
        # With sessions, a quiet partition's high-water mark stays unknown after a rebalance.
        enable_incremental_fetch_sessions=False,
        metrics_enabled=False,
        **options,
    )
    consumer._fetcher.PartitionRecords = _WholeBatches
    return consumer


def fetch(consumer: KafkaConsumer, seconds: float) -> dict[TopicPartition, Messages]:
    """Whole batches, so the first may begin before the offset that was sought."""
    if consumer._coordinator.rejoining:
        # The library forgets a rejoin for new partitions if it outlasts a poll, and then hangs.
        consumer._coordinator.request_rejoin()
    polled = consumer.poll(int(1000 * seconds))
    fetched, size, count = {}, 0, 0
    # The partition that is furthest behind goes first, so that none starves.
    for partition in sorted(polled, key=lambda each: polled[each][0].timestamp):
        batches: list[_Records] = []
        for batch in (record.value for record in polled[partition]):
            if size >= LARGEST_BATCH or count >= MOST_IN_BATCH:
                with suppress(ValueError):  # It has gone to another member meanwhile.
                    consumer.seek(partition, batch.base_offset)
                break
            batches.append(records := batch.records())
            # One that is refused has cost as much as the largest.
            size += LARGEST_BATCH if isinstance(records.data, Unread) else len(records.data)
            count += records.size
        if batches:
            fetched[partition] = _messages(partition, batches)
    return fetched


class _Records(NamedTuple):
    data: bytes
    size: int
    offset: int
    timestamp: int
    stamped_by_producer: bool


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    """Poses as one record, at the batch's last offset, whose value is the batch itself."""

    __slots__ = ()

    def __iter__(self) -> Iterator[DefaultRecord]:
        yield DefaultRecord(
            self.size_in_bytes, self.last_offset, self.max_timestamp, 0, None, self, []
        )

    def __len__(self) -> int:
        return int(self.size_in_bytes)

    def records(self) -> _Records:
        count, packed = self.records_count, bytes(self._buffer[self._pos :])
        data = unpacked(packed, self.compression_type, LARGEST_BATCH)
        if data is None or count > MOST_IN_BATCH:
            reason = (
                f"the batch of {count:,} message(s) that ends here has more than "
                f"{LARGEST_BATCH:,} bytes or {MOST_IN_BATCH:,} messages: send smaller ones."
            )
            return _Records(Unread(reason.encode()), 1, self.last_offset, self.max_timestamp, False)
        own = self.timestamp_type == self.CREATE_TIME
        time = self.first_timestamp if own else self.max_timestamp
        return _Records(data, count, self.base_offset, time, own)


class _Batches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> _Batch | None:
        batch = self._records.next_batch()
        if batch is not None:
            if batch.magic != 2:
                raise CorruptRecordError("the topic holds a format from before Kafka 0.11")
            batch.__class__ = _Batch
        return batch  # type: ignore[no-any-return]


class _WholeBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, offset: int, partition: TopicPartition, records: Any, **rest: Any) -> None:
        super().__init__(offset, partition, _Batches(records), **rest)


def _messages(partition: TopicPartition, batches: list[_Records]) -> Messages:
    """Only the last batch can be unread, since that ends a fetch."""
    *before, (data, _, offset, time, _) = batches
    if not isinstance(data, Unread):
        return _split(partition, batches)
    unread = Messages(np.array([data], object), *np.array([[partition.partition, offset, time]]).T)
    return Messages.joined([_split(partition, before), unread]) if before else unread


def _split(partition: TopicPartition, batches: list[_Records]) -> Messages:
    pieces, sizes, offsets, times, own = zip(*batches, strict=True)
    data = b"".join(pieces)
    try:
        time, offset, start, stop = _fields(np.frombuffer(data, np.uint8), sum(sizes))
    except IndexError:
        raise CorruptRecordError(f"a record batch of {partition} is cut short") from None
    values = (data[a:b] for a, b in zip(start.tolist(), stop.tolist(), strict=True))
    return Messages(
        np.fromiter(values, object, len(start)),
        np.full(len(start), partition.partition),
        np.repeat(offsets, sizes) + offset,
        np.repeat(times, sizes) + np.repeat(own, sizes) * time,
    )


@compiled(boundscheck=True)
def _fields(data: Bytes, records: int) -> Indices:
    """(4, records): time and offset within the batch, and where each value starts and stops."""
    fields, at = np.empty((4, records), np.int64), 0
    for record in range(records):
        length, body = _varint(data, at)
        fields[0, record], at = _varint(data, body + 1)
        fields[1, record], at = _varint(data, at)
        key, at = _varint(data, at)
        value, at = _varint(data, at + max(key, 0))
        fields[2, record], fields[3, record] = at, at + max(value, 0)
        at = body + length
    return fields


@compiled(boundscheck=True)
def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """A zigzag number, and the position after it."""
    number, shift = 0, 0
    while True:
        byte = np.int64(data[at])
        number |= int(byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), at
