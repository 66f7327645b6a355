from collections import Counter
from contextlib import closing

import polars as pl
import pytest

from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.streams import influx_feed
from cellward.telemetry.streams.feed import Batch
from cellward.telemetry.streams.influx_client import TIME, Influx
from cellward.telemetry.streams.places import stream_at
from servers.replica import eventually

T = 1_700_000_000


def points(seconds, people):
    times = pl.DataFrame({TIME: [(T + second) * 10**9 for second in seconds]})
    return times.join(pl.DataFrame({"imsi": list(people), "ul": 1.0}), how="cross")


@pytest.mark.parametrize("page", [3, 7, 1000])
def test_each_point_comes_once_across_pages_gaps_and_late_writes(measurement, monkeypatch, page):
    monkeypatch.setattr(influx_feed, "_PAGE_POINTS", page)
    monkeypatch.setattr(influx_feed, "_REST_SECONDS", 0.05)
    place, taken = stream_at(measurement), []
    history, late = points([0, 1, 2, 3, 9000, 9001, 9002], "abcde"), points([9001], "z")
    mapping = read_frame(history, Columns(max_gap=3)).mapping
    feed = influx_feed.InfluxFeed(place, mapping, Counter(), lateness=2, leading=lambda: True)

    def drained():
        while isinstance(news := feed.poll(), Batch):
            taken.extend(news.rows.select(pl.col("time") * 1000, "entity").rows())
        return feed.drained()

    with closing(feed), closing(Influx(place)) as influx:
        influx.write(pl.concat([history, points([9500], "w")]), ["imsi"])
        eventually(drained, "the history")
        influx.write(late, ["imsi"])
        eventually(lambda: drained() and len(taken) > history.height, "the late point")
    assert sorted(taken) == sorted(pl.concat([history, late]).select(TIME, "imsi").rows())
