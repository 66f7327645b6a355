"""Synthetic records at rates that kafka-python's producer cannot reach."""

import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
from crc32c import crc32c
from kafka.record.util import encode_varint

from cellward.arrays import Indices
from cellward.federation.address import host_and_port

PARTITIONS = 4
RECORDS_IN_BATCH = 80
"""With the usual record that is 16 kB, the default batch of Kafka's producers."""
_TICK_SECONDS = 0.01


def _varint(number: int) -> bytes:
    found = bytearray()
    encode_varint(number, found.append)
    return bytes(found)


_VARINTS = [_varint(number) for number in range(4096)]


class Load:
    """Subscribers take turns. Each repeats the rows of one device in `recording`."""

    def __init__(self, address: str, topic: str, recording: pl.DataFrame, subscribers: int) -> None:
        self._socket = socket.create_connection(host_and_port(address))
        self._answers, self._topic = self._socket.makefile("rb"), topic.encode()
        self._recording = recording.sort("imeisv", "_time")
        self._lengths = self._recording["imeisv"].rle().struct["len"].to_numpy().astype(np.int64)
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self.subscribers, self.sent = subscribers, 0
        self.stay: int | None = None
        """The turns after which a subscriber leaves and a new one comes."""

    def lines(self, count: int, times: Indices) -> tuple[Indices, list[bytes]]:
        """The next records' (count,) subscribers and their text, at (count,) µs since 1970."""
        turn, place = np.divmod(np.arange(self.sent, self.sent + count), self.subscribers)
        generation = (turn + place % self.stay) // self.stay if self.stay else 0
        who = place + self.subscribers * generation
        device = place % len(self._firsts)
        rows = self._recording[self._firsts[device] + (turn + place) % self._lengths[device]]
        rows = rows.with_columns(
            _time=pl.Series(times).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ"),
            imeisv=pl.Series(who).cast(pl.String).str.zfill(16),
        )
        self.sent += count
        return who, rows.write_ndjson().encode().splitlines()

    def send(self, times: Indices) -> None:
        who, lines = self.lines(len(times), times)
        waiting: list[list[tuple[int, bytes]]] = [[] for _ in range(PARTITIONS)]
        for subscriber, line in zip(who.tolist(), lines, strict=True):
            waiting[subscriber % PARTITIONS].append((subscriber, line))
        for start in range(0, max(map(len, waiting)), RECORDS_IN_BATCH):
            some = [records[start : start + RECORDS_IN_BATCH] for records in waiting]
            self._produce({n: _batch(records) for n, records in enumerate(some) if records})

    def send_turns(self, turns: int, start: float) -> None:
        """As fast as possible, with times that run on from `start`, five seconds to a turn."""
        for done in range(0, total := turns * self.subscribers, 20_000):
            numbers = np.arange(done, min(done + 20_000, total))
            self.send(((start + 5 * numbers / self.subscribers) * 1e6).astype(np.int64))

    @contextmanager
    def flowing(self, rate: float) -> Iterator[None]:
        """Meanwhile send `rate` records a second, each stamped when it is made."""
        stopping = threading.Event()

        def flow() -> None:
            began, before = time.monotonic(), self.sent
            while not stopping.wait(_TICK_SECONDS):
                due = int((time.monotonic() - began) * rate) - (self.sent - before)
                if count := min(due, int(rate * 3 * _TICK_SECONDS), self.subscribers):
                    self.send(np.full(count, time.time_ns() // 1000))

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def _produce(self, batches: dict[int, bytes]) -> None:
        """One Produce request of version 3, which waits for the leader."""
        name = self._topic
        head = struct.pack(
            f">hhihhhiih{len(name)}si", 0, 3, 0, 0, -1, 1, 60_000, 1, len(name), name, len(batches)
        )
        body = b"".join(struct.pack(">ii", n, len(batch)) + batch for n, batch in batches.items())
        self._socket.sendall(struct.pack(">i", len(head) + len(body)) + head + body)
        answer = self._answers.read(int.from_bytes(self._answers.read(4)))
        for _, error, _, _ in struct.iter_unpack(">ihqq", answer[14 + len(name) : -4]):
            if error:
                raise RuntimeError(f"the broker refused records with error {error}")


def _batch(records: list[tuple[int, bytes]]) -> bytes:
    """A record batch of format 2, keyed by subscriber."""
    bodies = [
        b"\0\0%b %016d%b%b\0" % (_VARINTS[number], subscriber, _VARINTS[len(line)], line)
        for number, (subscriber, line) in enumerate(records)
    ]
    now, count = time.time_ns() // 10**6, len(records)
    checked = struct.pack(">hiqqqhii", 0, count - 1, now, now, -1, -1, -1, count)
    checked += b"".join(_VARINTS[len(body)] + body for body in bodies)
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
