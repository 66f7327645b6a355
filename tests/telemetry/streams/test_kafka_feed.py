import json
from collections import Counter
from contextlib import ExitStack, closing

import numpy as np
import pytest
from kafka import TopicPartition

from cellward.telemetry.mapping import Columns
from cellward.telemetry.streams.feed import Assigned
from cellward.telemetry.streams.kafka_feed import SKIPPED, KafkaFeed
from cellward.telemetry.streams.places import stream_at
from servers.replica import eventually
from tests.telemetry.messages import read_messages

T = 1_700_000_000


def message(n, padding=0):
    return json.dumps({"epoch": T + n, "imsi": "1", "ul": n, "pad": "x" * padding}).encode()


MAPPING = read_messages([message(0), message(1)], Columns(features=("ul",))).mapping


class Reader:
    def __init__(self, feed, positions):
        self.feed, self.positions, self.lanes, self.values = feed, positions, None, []

    def read(self):
        for _ in range(3):
            news = self.feed.poll()
            if isinstance(news, Assigned):
                self.lanes = news.lanes
                self.feed.seek(self.feed.positions() or self.positions)
            elif news:
                self.values += news.rows["feature 0"].sort().to_list()
        return self


@pytest.fixture
def reader():
    with ExitStack() as stack:

        def start(place, positions=None, notes=None):
            feed = KafkaFeed(
                place,
                MAPPING,
                Counter() if notes is None else notes,
                group=place.name,
                keyed=False,
                session_seconds=10,
            )
            return Reader(stack.enter_context(closing(feed)), positions or {})

        yield start


def test_a_backlog_without_keys_comes_in_the_order_of_writing(topic, reader):
    place = stream_at(f"{topic(3)}?compression=none")
    with place.producer() as producer:
        for n in range(1500):  # A fetch reaches twenty times as far in one partition as in another.
            value = message(n, 8000 if n % 2 else 400)
            producer.send(place.name, value, partition=n % 2, timestamp_ms=1000 * T + n // 3)
    one = reader(place)
    eventually(lambda: len(one.read().values) >= 1500, "the messages")
    assert np.array_equal(one.values, range(1500))
    assert one.feed.positions() == {0: {"0": 750, "1": 750, "2": 0}}
    assert one.feed.drained()


def test_a_position_inside_a_batch_repeats_nothing(topic, reader):
    place = stream_at(topic())
    with place.producer(linger_ms=1000) as producer:
        for n in range(10):
            producer.send(place.name, message(n))
    one = reader(place, {0: {"0": 6}})
    eventually(lambda: 9 in one.read().values, "the messages")
    assert one.values == [6, 7, 8, 9]


def test_messages_that_retention_took_from_under_the_reader_are_counted(topic, reader):
    place, notes = stream_at(topic()), Counter()
    one = reader(place, notes=notes)
    eventually(lambda: one.read().lanes, "the assignment")
    with place.producer() as producer:
        for n in range(10):
            producer.send(place.name, message(n)).get(60)
    with place.admin() as admin:
        admin.delete_records({TopicPartition(place.name, 0): 7})
    eventually(lambda: 9 in one.read().values, "the messages")
    assert one.values[-3:] == [7, 8, 9]
    assert 0 < notes[SKIPPED] == 10 - len(one.values)


def test_without_keys_one_member_reads_and_the_other_stands_by(topic, reader):
    place = stream_at(topic(4))
    members = reader(place), reader(place)

    def lanes():
        return sorted(str(member.read().lanes) for member in members)

    eventually(lambda: lanes() == ["[0]", "[]"], "the assignment")
    assert sorted(len(member.feed.positions().get(0, ())) for member in members) == [0, 4]
