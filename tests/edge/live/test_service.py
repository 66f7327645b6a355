"""Real edges, as processes, on the real broker and database."""

import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from kafka import TopicPartition

from cellward.edge.keeper import CURRENT
from cellward.edge.live.health import ROWS
from cellward.edge.live.leader import SILENT
from cellward.edge.live.tracker import LATE, WINDOWS
from cellward.errors import CellwardError
from cellward.files import whole_file
from cellward.telemetry.mapping import Columns
from cellward.telemetry.streams.history import read_streams
from cellward.telemetry.streams.places import stream_at
from servers.broker import Broker
from servers.database import Database
from servers.replica import eventually


def committed(url, group):
    topic = stream_at(url)
    with topic.consumer(group_id=group) as consumer:
        numbers = consumer.partitions_for_topic(topic.name)
        return sum(consumer.committed(TopicPartition(topic.name, n)) or 0 for n in numbers)


def stored_rows(url, columns):
    try:
        return read_streams([url], columns)
    except CellwardError:  # Nothing has been written yet.
        return None


def assert_copied(url, network):
    wanted = network.scores.telemetry

    def complete():
        found = stored_rows(url, wanted.mapping)
        return found if found and len(found.time) >= len(wanted.time) else None

    copy = eventually(complete, "the copy")
    assert copy.subscribers == wanted.subscribers
    assert np.array_equal(copy.time, wanted.time)
    assert np.array_equal(copy.values, wanted.values)


def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(site, network, kafka, influxdb):
    source = f"kafka://{kafka.address()}/{kafka.topic(3)}"
    database = f"influxdb://{influxdb.address()}/{influxdb.database()}"
    outputs = {"copy_to": f"{database}/copy", "scores_to": f"{database}/scores"}
    edge, chance = (
        site.replica(source, keyed=True, dead_letter_bodies=True, **outputs),
        random.Random(0),
    )
    bad = [b"{not json", b'{"imeisv": "7", "_time": "soon"}', b'["' + b"x" * 5_000_000 + b'"]']
    topic = stream_at(source)
    with topic.producer(max_request_size=10**7) as producer:
        for message in bad:
            producer.send(topic.name, message).get(60)
    *parts, last = network.parts(3)
    for part in parts:
        taken = eventually(lambda: (found := edge.metrics()).get("cellward_lanes") and found, "it")
        with ThreadPoolExecutor() as pool:
            playing = pool.submit(site.play, part, source, speed=250)
            eventually(lambda: edge.count(ROWS) > taken.get(ROWS, 0), "rows")  # noqa: B023
            time.sleep(chance.random())
            edge.kill()
            edge.start()
            playing.result()
    site.play(last, source)

    site.assert_incidents_equal_those_of_score()
    messages = network.rows.height + len(bad)
    eventually(lambda: committed(source, f"cellward-{site.name}") == messages, "the commits")
    assert_copied(outputs["copy_to"], network)
    columns, expected = Columns(features=("score",)), network.scores.values

    def scores():
        found = stored_rows(outputs["scores_to"], columns)
        return found and np.array_equal(found.values[:, 0], expected)

    eventually(scores, "the scores")
    with topic.consumer(consumer_timeout_ms=120_000) as consumer:
        consumer.assign([TopicPartition(f"{topic.name}.dead-letters", 0)])
        letters = {}
        while len(letters) < len(bad):
            letter = next(consumer)
            letters[letter.value[:9]] = dict(letter.headers)["reason"].decode()
    for message, reason in zip(bad, ["not JSON", "is not a time", "more than"], strict=True):
        assert reason in letters[message[:9]]
    doctor = [sys.executable, "-m", "cellward", "doctor", edge.settings]
    assert b" rows and " in subprocess.run(doctor, check=True, capture_output=True).stdout
    edge.process.send_signal(signal.SIGTERM)
    assert edge.process.wait(120) == 0


def test_replicas_share_the_subscribers_and_take_over_from_each_other(site, network, kafka):
    source = f"kafka://{kafka.address()}/{kafka.topic(4)}"
    alone, together, orphaned, after = network.parts(4)
    first = site.replica(source, keyed=True)
    site.play(alone, source)
    eventually(lambda: first.count(ROWS) >= alone.height, "the first replica")
    second = site.replica(source, keyed=True)
    eventually(lambda: first.count("cellward_lanes") == second.count("cellward_lanes") == 2, "both")
    site.play(together, source)
    eventually(lambda: first.count(WINDOWS) and second.count(WINDOWS), "both to score")
    shares = lambda: [one.count("cellward_subscribers") for one in (first, second)]  # noqa: E731
    eventually(lambda: sum(shares()) == 24 and all(shares()), "each to have its share")

    site.play(orphaned, source)
    first.kill()  # It was also the leader.
    eventually(lambda: second.count("cellward_lanes") == 4, "the takeover")
    site.play(after, source)
    site.assert_incidents_equal_those_of_score()


@pytest.fixture
def own_servers(kafka, influxdb, tmp_path):
    servers = Broker(tmp_path / "kafka"), Database(tmp_path / "influxdb")
    try:
        for server in servers:
            server.start()
        yield servers
    finally:
        for server in servers:
            server.kill()


def test_outages_of_broker_and_database_lose_nothing_and_raise_a_notice(site, network, own_servers):
    broker, database = own_servers
    source = f"kafka://{broker.address()}/{broker.topic()}"
    copy = f"influxdb://{database.address()}/made_on_first_use/copy"
    before, during, after = network.parts(3)
    edge = site.replica(source, copy_to=copy, silence_seconds=2)
    site.play(before, source, by_column=True)
    eventually(lambda: edge.count(ROWS) >= before.height, "the first rows")

    database.kill()
    site.play(during, source, by_column=True)
    eventually(lambda: edge.count(ROWS) >= before.height + during.height, "detection to go on")
    eventually(lambda: "InfluxDB" in edge.trouble(), "the trouble to show")
    broker.kill()
    eventually(lambda: "Kafka at" in edge.trouble(), "that trouble too")

    def silent():
        return SILENT in [notice.kind for notice in site.store.status().notices]

    eventually(silent, "the notice")
    broker.start()
    database.start()
    site.play(after[:-240], source, by_column=True)
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(site.play, after[-240:], source, by_column=True, speed=10)
        eventually(lambda: not silent(), "the notice to end")
        playing.result()
    site.assert_incidents_equal_those_of_score()
    assert_copied(copy, network)


def test_influxdb_is_followed_through_late_points_a_wild_time_and_a_kill(site, network, influxdb):
    source = f"influxdb://{influxdb.address()}/{influxdb.database()}/ue"
    edge, rows = site.replica(source, lateness_seconds=120), network.rows
    wild = rows[:1].with_columns(pl.col("_time") + pl.duration(days=30))
    site.play(wild, source)
    attacker = next(iter(network.incidents.values()))
    pause = attacker.raised
    earlier, later = rows.filter(pl.col("_time") <= pause), rows.filter(pl.col("_time") > pause)
    late = earlier.filter(imeisv=attacker.entity)[-2]
    site.play(earlier.join(late, ["imeisv", "_time"], "anti").sort("_time"), source)
    eventually(lambda: edge.count(ROWS) == earlier.height - 1, "the punctual points")
    site.play(pl.concat([late, later[:700]]), source)
    eventually(lambda: edge.count(ROWS) == earlier.height + 700, "the late point")
    assert edge.count(LATE) == 0
    edge.kill()
    site.replica(source)  # With a lateness of a second, which the last rows must wait out.
    site.play(later[700:], source)
    site.assert_incidents_equal_those_of_score()


def test_a_new_model_and_an_analysts_threshold_take_over_between_two_rows(
    site, network, kafka, influxdb
):
    source = f"kafka://{kafka.address()}/{kafka.topic(2)}"
    written = f"influxdb://{influxdb.address()}/{influxdb.database()}/scores"
    edge, (before, after) = site.replica(source, keyed=True, scores_to=written), network.parts(2)
    site.play(before, source)
    eventually(lambda: edge.count(ROWS) == before.height, "the first half")
    old, telemetry, ends = network.run.model, network.scores.telemetry, network.scores.ends
    new, folder = replace(old, weights=old.weights * np.float32(0.9)), site.state / "models" / "new"
    new.save(folder / "model")
    network.run.threshold.save(folder / "threshold.json")
    with whole_file(site.state / CURRENT) as draft:
        draft.write_text('{"version": 1, "digest": "new"}')
    site.store.apply_threshold(-1e9, new.digest, "analyst")

    def swapped():
        return [(one.model, one.threshold) for one in site.store.status().replicas]

    eventually(lambda: swapped() == [(new.digest, -1e9)], "the swap")
    site.play(after, source)

    def complete():
        found = stored_rows(written, Columns(features=("score", "alert")))
        return found if found and len(found.time) == len(ends) else None

    score, alert = eventually(complete, "every window's score").values.T
    cut = after["_time"].dt.epoch("us").min()
    early, late = telemetry.time[ends] < cut, telemetry.time[ends] > cut
    assert np.array_equal(score[early], network.scores.values[early])
    assert np.array_equal(score[late], new.score(telemetry.values, ends[late]))
    assert alert[late].all()
    assert edge.count(WINDOWS) == len(ends)


def test_an_edge_that_lost_its_incidents_says_so_and_goes_on_detecting(site, network, kafka):
    source = f"kafka://{kafka.address()}/{kafka.topic()}"
    edge = site.replica(source)
    eventually(lambda: edge.count("cellward_lanes"), "the start")
    edge.kill()
    for file in site.state.glob("incidents.sqlite*"):
        file.unlink()
    edge.start()
    site.play(network.rows, source)
    site.assert_incidents_equal_those_of_score()
    assert "incidents.sqlite was deleted" in edge.trouble()
    assert "incidents.sqlite lost" in [notice.kind for notice in site.store.status().notices]
