import time

import polars as pl
import pytest

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.streams.history import probe, read_streams
from cellward.telemetry.streams.places import stream_at
from cellward.telemetry.streams.replay import Playback, recorded, replay


def play(rows, url, **playback):
    return replay([rows], Columns(), stream_at(url), Playback(**{"speed": 0} | playback))


@pytest.mark.parametrize("way", ["by row", "by column", "influxdb"])
def test_a_replayed_file_reads_back_the_same(rows, topic, measurement, tmp_path, way):
    url = measurement if way == "influxdb" else topic(3)
    rows.write_csv(file := tmp_path / "rows.csv")
    assert play(next(recorded(file, Columns())), url, by_column=way == "by column") == rows.height
    assert read_streams([url], Columns()).frame().equals(read_frame(rows, Columns()).frame())


def test_a_file_with_its_own_format_of_times_is_played_by_them(tmp_path):
    (file := tmp_path / "rows.csv").write_text(
        "when,imsi,ul\n02/03/2025 10:00,1,2\n01/03/2025 10:00,1,1\n"
    )
    (table,) = recorded(file, Columns(time="when", time_format="%d/%m/%Y %H:%M"))
    assert [(time.month, time.day) for time in table["when"]] == [(3, 1), (3, 2)]


def test_a_bad_message_in_the_history_is_counted_and_skipped(rows, topic):
    place = stream_at(url := topic())
    with place.producer() as producer:
        producer.send(place.name, b"{oops").get(60)
    play(rows[:100], url)
    telemetry = read_streams([url], Columns())
    assert len(telemetry.time) == 100
    assert [count for note, count in telemetry.notes.items() if "not JSON" in note] == [1]


def test_paging_loses_no_point_of_a_crowded_time_and_keeps_to_the_range(measurement):
    """The server's row limit is 1,000."""
    people = pl.DataFrame({"imsi": [f"ue{n}" for n in range(1500)], "ul": 1.0})
    days = pl.DataFrame({"time": [1, 2, 9, 30]}).select(pl.datetime(2025, 1, "time").alias("time"))
    play(days.join(people, how="cross").sort("time"), measurement)
    assert len(read_streams([measurement], Columns()).time) == 6000
    some = f"{measurement}?since=2025-01-02&until=2025-01-30T00:00+00:00"
    assert len(read_streams([some], Columns()).time) == 3000


def test_an_identifier_stays_text_in_a_point(measurement):
    names = ['a b,c=d"e', "é", "x ul=9 1\nother,imsi=y", "z\\"]
    play(pl.select(time=pl.datetime(2025, 1, 1), imsi=pl.Series(names), ul=1), measurement)
    found = read_streams([measurement], Columns()).subscribers
    assert set(found) == {*names[:2], "x ul=9 1%0Aother,imsi=y", "z%5C"}


def test_replay_keeps_the_pace_and_can_shift_to_the_present(rows, topic):
    url, began = topic(), time.time()
    play(rows[:120], url, speed=100, now=True)
    times = read_streams([url], Columns()).time / 1e6
    assert began <= times.min() <= time.time()
    assert time.time() - began >= (times.max() - times.min()) / 100 - 0.05 > 0.3


@pytest.mark.parametrize("kind", ["kafka", "influxdb"])
def test_a_probe_tells_columns_that_the_stream_lacks(rows, topic, measurement, kind):
    url, mapping = topic(2) if kind == "kafka" else measurement, read_frame(rows, Columns()).mapping
    play(rows, url)
    place = stream_at(url)
    assert probe(place, mapping).endswith(" rows and 0 bad messages")
    assert probe(place, mapping.changed(features=("dl_tx", "typo"))).endswith("no value of typo")
    with pytest.raises(CellwardError, match="none of the features"):
        probe(place, mapping.changed(features=("typo",)))
    with pytest.raises(CellwardError, match="no usable row"):
        probe(place, mapping.changed(entity="typo"))


def test_what_is_not_there_is_named(rows, kafka, influxdb, topic):
    with pytest.raises(CellwardError, match="no topic"):
        probe(stream_at(f"kafka://{kafka.address()}/absent"), read_frame(rows, Columns()).mapping)
    with pytest.raises(CellwardError, match="is empty"):
        read_streams([topic()], Columns())
    with pytest.raises(CellwardError, match="database not found"):
        read_streams([f"influxdb://{influxdb.address()}/absent/ue"], Columns())


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("kafka://host/topic", "HOST:PORT"),
        ("kafka://me:secret@host:1/topic", "no password"),
        ("kafka://host:1/topic?password=secret", "password"),
        ('influxdb://host:1/db/a" OR "b', "name"),
        ("influxdb://host:1/db/ue?token_file=secret", "in the clear"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url, reason):
    with pytest.raises(CellwardError, match=reason) as refusal:
        stream_at(url)
    assert "secret@" not in str(refusal.value)
    assert "=secret" not in str(refusal.value)
