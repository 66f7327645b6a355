"""A topic followed by one member of a consumer group."""

import time
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode
from cellward.telemetry.streams.feed import Assigned, Batch, DeadLetter, Position
from cellward.telemetry.streams.places import Topic
from cellward.telemetry.streams.records import Messages, batch_consumer, fetch

SKIPPED = "messages that the broker deleted before they were read"

_FETCH_BYTES = 1 << 20
_FETCH_SECONDS = 0.06
"""A fetch waits this long for that much, because a batch costs the same few milliseconds."""
_MOST_HELD_BYTES = 32 << 20
_PATIENCE_MS = 5000
_DEAD_BYTES = 256 << 10
"""What a dead letter keeps of its message."""


class _AllToOne(RangePartitionAssignor):  # type: ignore[misc]
    """One member reads every partition, and the others stand by."""

    name = "cellward-all-to-one"

    @classmethod
    def assign(cls, cluster: Any, members: list[Any]) -> Any:
        reader = min(members, key=lambda member: member.member_id)
        shares = super().assign(cluster, [reader])
        empty = type(shares[reader.member_id])(cls.version, [], b"")
        return {member.member_id: empty for member in members} | shares


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Only counts: the library calls it on the thread that sends the heartbeats."""

    count = 0

    def on_partitions_revoked(self, revoked: object) -> None:
        pass

    def on_partitions_assigned(self, assigned: object) -> None:
        self.count += 1


class KafkaFeed:
    """A `Feed`. If messages are `keyed` by subscriber, each partition is a lane.

    Otherwise the topic is one lane, whose partitions are merged in the order of writing.
    """

    def __init__(
        self,
        topic: Topic,
        mapping: Mapping,
        notes: Counter[str],
        *,
        group: str,
        keyed: bool,
        session_seconds: float,
    ) -> None:
        self._topic, self._mapping, self._notes, self._keyed = topic, mapping, notes, keyed
        self._consumer = batch_consumer(
            topic,
            group_id=group,
            auto_offset_reset="none",  # `seek` decides, so that a loss is counted.
            partition_assignment_strategy=[RangePartitionAssignor if keyed else _AllToOne],
            session_timeout_ms=int(1000 * session_seconds),
            heartbeat_interval_ms=int(100 * session_seconds),
            metadata_max_age_ms=int(1000 * session_seconds),
            fetch_min_bytes=_FETCH_BYTES,
            fetch_max_wait_ms=int(1000 * _FETCH_SECONDS),
        )
        self._rebalances, self._handled = _Rebalances(), 0
        self._answered = time.monotonic()
        self._partitions: list[TopicPartition] = []
        self._uncommitted: dict[TopicPartition, OffsetAndMetadata] = {}
        self._next: dict[int, int] = {}
        self._held: dict[TopicPartition, Messages] = {}

    def poll(self) -> Batch | Assigned | None:
        if not self._consumer.subscription():
            with self._topic.explained():
                self._topic.partitions(self._consumer)  # Says so if there is no such topic.
                self._consumer.subscribe([self._topic.name], listener=self._rebalances)
        # After a failure the consumer may be past records that never got here, so it seeks anew.
        handled, self._handled = self._handled, -1
        with self._topic.explained():
            try:
                fetched = fetch(self._consumer, 0.25)
            except (NoOffsetForPartitionError, OffsetOutOfRangeError):
                fetched, handled = {}, -1
            if handled != (count := self._rebalances.count):
                self._handled = count
                self._partitions = sorted(self._consumer.assignment())
                return Assigned(sorted({self._lane(each.partition) for each in self._partitions}))
            for partition, messages in fetched.items():
                fresh = messages[messages.offset >= self._next.get(partition.partition, 0)]
                self._held[partition] = Messages.joined([self._held[partition], fresh])
            messages, self._handled = self._release(), handled
        if not len(messages):
            self._commit()
            self._check_on_broker()
            return None
        self._answered = time.monotonic()
        rows, refused = decode(messages.value.tolist(), self._mapping, self._notes)
        lane = messages.partition[rows[POSITION].to_numpy()] * self._keyed
        dead = [
            DeadLetter(
                messages.value[index][:_DEAD_BYTES],
                reason,
                int(messages.partition[index]),
                int(messages.offset[index]),
            )
            for index, reason in sorted(refused.items())
        ]
        return Batch(rows.drop(POSITION).with_columns(lane=pl.Series(lane, dtype=pl.Int32)), dead)

    def seek(self, positions: dict[int, Position]) -> None:
        stored = {int(key): at for lane in positions.values() for key, at in lane.items()}
        self._held = dict.fromkeys(self._partitions, Messages.joined([]))
        self._next, self._uncommitted = {}, {}
        if not self._partitions:
            return
        try:
            with self._topic.explained():
                firsts = self._consumer.beginning_offsets(self._partitions, _PATIENCE_MS)
                ends = self._consumer.end_offsets(self._partitions, _PATIENCE_MS)
                for partition in self._partitions:
                    wanted = stored.get(partition.partition)
                    if wanted is None:
                        wanted = self._consumer.committed(partition, timeout_ms=_PATIENCE_MS)
                    at = self._within(wanted, firsts[partition], ends[partition])
                    self._consumer.seek(partition, at)
                    self._next[partition.partition] = at
                self._consumer.resume(*self._partitions)
        except (CellwardError, ValueError) as error:  # The latter: it is rebalanced again.
            self._handled, self._next = -1, stored
            raise CellwardError(str(error)) from None

    def positions(self) -> dict[int, Position]:
        lanes: dict[int, Position] = {}
        for partition, offset in self._next.items():
            lanes.setdefault(self._lane(partition), {})[str(partition)] = offset
        return lanes

    def acknowledge(self, positions: dict[int, Position]) -> None:
        """A failed commit loses nothing: the checkpoint holds the offsets that count."""
        self._uncommitted = {
            TopicPartition(self._topic.name, int(partition)): OffsetAndMetadata(offset, "", -1)
            for lane in positions.values()
            for partition, offset in lane.items()
        }
        self._commit()

    def backlog(self) -> int | None:
        try:
            waiting = [self._unfetched(each) for each in self._partitions]
        except KafkaError:
            return None
        if None in waiting:
            return None
        return sum(filter(None, waiting)) + sum(map(len, self._held.values()))

    def drained(self) -> bool:
        try:
            ends = self._consumer.end_offsets(self._partitions, 1000)
            return all((self._consumer.position(each, 0) or 0) >= ends[each] for each in ends)
        except KafkaError:
            return False

    def close(self) -> None:
        self._consumer.close(timeout_ms=2000)

    def _commit(self) -> None:
        if self._uncommitted:
            with suppress(KafkaError):
                self._consumer.commit(self._uncommitted, timeout_ms=500)
                self._uncommitted = {}

    def _check_on_broker(self) -> None:
        """The library retries in silence, so an outage would look like a quiet topic."""
        if time.monotonic() - self._answered > _PATIENCE_MS / 1000:
            with self._topic.explained():
                partitions = self._partitions or self._topic.partitions(self._consumer)
                self._consumer.end_offsets(partitions, _PATIENCE_MS)
            self._answered = time.monotonic()

    def _lane(self, partition: int) -> int:
        return partition * self._keyed

    def _within(self, wanted: int | None, first: int, end: int) -> int:
        if wanted is None or wanted > end:  # The latter: the topic was made anew.
            return first
        self._notes[SKIPPED] += max(first - wanted, 0)
        return max(wanted, first)

    def _unfetched(self, partition: TopicPartition) -> int | None:
        end = self._consumer.highwater(partition)
        at = self._consumer.position(partition, 0)
        return None if end is None or at is None else max(int(end - at), 0)

    def _release(self) -> Messages:
        """What can no longer be overtaken by another partition of its lane."""
        frontier = np.inf if self._keyed or len(self._held) < 2 else self._frontier()
        released = []
        for partition, held in self._held.items():
            early = int(np.searchsorted(np.maximum.accumulate(held.timestamp), frontier))
            if early:
                released.append(held[:early])
                self._next[partition.partition] = int(held.offset[early - 1]) + 1
                self._held[partition] = held[early:]
        return Messages.joined(released)

    def _frontier(self) -> float:
        """The timestamp before which nothing is left to fetch. Partitions far ahead are paused."""
        reached = {
            partition: float(held.timestamp.max(initial=-1))
            for partition, held in self._held.items()
            if self._unfetched(partition) != 0
        }
        frontier = min(reached.values(), default=np.inf)
        for partition, held in self._held.items():
            full = sum(map(len, held.value)) > _MOST_HELD_BYTES / len(self._held)
            if full and reached.get(partition) == frontier:
                frontier += 1  # It is all of one millisecond, or led by a wild timestamp.
            (self._consumer.pause if full else self._consumer.resume)(partition)
        return frontier
