from collections import Counter

import numpy as np
import polars as pl
import pytest

from cellward.alerts.drift import discount_drift
from cellward.alerts.incidents import find_incidents
from cellward.detector.architecture import Architecture
from cellward.detector.model import Model
from cellward.detector.threshold import Aim, fit_threshold
from cellward.edge.live.detector import Detector
from cellward.edge.live.tracker import CROWDED_OUT, LATE, WINDOWS, Tracker
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.streams.decoding import decode_points
from cellward.telemetry.windows import window_ends

WINDOW, GAP, LATENESS, START = 6, 15, 30, 1_700_000_000


def traffic(seed, subscribers=12, steps=150):
    """Spells of loud traffic, with gaps, empty values, counter resets and rival rows."""
    chance = np.random.default_rng(seed)
    shape = subscribers, steps
    loud = (chance.random(shape) < 0.04).cumsum(1) % 2 == 1
    pauses = chance.choice([5, 10, 40, 2000], shape, p=[0.93, 0.04, 0.02, 0.01])
    rate = np.where(loud, 1e6, 1) * chance.uniform(1, 9, shape)
    table = pl.DataFrame(
        {
            "imsi": np.repeat([f"ue{n}" for n in range(subscribers)], steps),
            "time": (START + pauses.cumsum(1)).ravel(),
            "cell": chance.choice(["a", "b"], rate.size),
            "rate": np.where(chance.random(shape) < 0.03, np.nan, rate).ravel(),
            "total": np.where(chance.random(shape) < 0.3, np.nan, rate.cumsum(1) % 5e7).ravel(),
        },
        nan_to_null=True,
    )
    rivals = table.sample(fraction=0.03, seed=seed).with_columns(pl.col("rate") * 3, total=None)
    return pl.concat([table, rivals, table.sample(fraction=0.03, seed=seed + 1)]).sort("time")


class Twins:
    """What a file of `table` gives, and a tracker to compare with it."""

    def __init__(self, table, counters=(), factors=None, **options):
        columns = Columns(features=("rate", "total"), counters=counters, max_gap=GAP)
        self.telemetry = telemetry = read_frame(table, columns)
        self.mapping, self.notes, self.options = telemetry.mapping, Counter(), options
        architecture = Architecture(features=2, window=WINDOW, encoder=(4,), decoder=(4,))
        model = Model(columns.features, architecture, architecture.initial_weights(0))
        self.ends = window_ends(telemetry, WINDOW)
        scores = model.score(telemetry.values, self.ends)
        threshold = fit_threshold(scores, scores[:0], Aim(false_alarm_rate=0.5))
        if factors:
            threshold = threshold.changed(factors=factors)
            scores = threshold.levelled(scores, telemetry.cells, telemetry.cell[self.ends])
        self.detector = Detector(model, threshold)
        found = find_incidents(telemetry, self.ends, scores, threshold.value, WINDOW)
        self.expected = {incident.id: incident for incident in found}
        self.tracker, self.found, self.stored = self.fresh(), {}, []

    def fresh(self):
        options = {"lateness": LATENESS, "most_subscribers": 100} | self.options
        return Tracker(self.mapping, self.detector, self.notes, **options)

    def feed(self, table, size, restart=False):
        for points in table.iter_slices(size):
            rows = decode_points(points, self.mapping, Counter()).rows.with_columns(lane=0)
            self.tracker.take(rows := self.tracker.named(rows), len(self.stored))
            self.stored.append(rows.with_columns(segment=len(self.stored)))
            self.collect()
            if restart:
                roll, self.tracker = self.tracker.roll.table(), self.fresh()
                self.tracker.restore(roll, [pl.concat(self.stored[roll["segment"].min() :])])

    def collect(self):
        findings = self.tracker.findings()
        self.found |= {one.id: one for one in findings.ongoing + findings.closed}
        return findings

    def finish(self):
        self.tracker.settle()
        self.collect()
        assert len(self.expected) > 3
        return self.found


def test_a_threshold_for_each_cell_finds_the_incidents_of_a_file():
    table = traffic(0)
    twins = Twins(table, factors={"a": 1.3, "b": 0.7})
    twins.feed(table, 200)
    assert twins.finish() == twins.expected != Twins(table).expected


def delayed(table, seed):
    delay = np.random.default_rng(seed).choice([0, LATENESS], table.height, p=[0.8, 0.2])
    return table[np.argsort(table["time"].to_numpy() + delay, kind="stable")]


@pytest.mark.parametrize("counters", [(), ("total",)])
@pytest.mark.parametrize(
    ("seed", "size", "restart"), [(0, 13, False), (1, 61, True), (2, 9999, False)]
)
def test_late_and_repeated_rows_give_the_incidents_of_a_file(seed, size, restart, counters):
    table = traffic(seed)
    twins = Twins(table, counters)
    twins.feed(delayed(table, seed), size, restart)
    assert twins.finish() == twins.expected
    assert twins.notes[LATE] == 0


def test_rows_in_order_are_scored_once_and_at_once():
    table = traffic(3).unique(["imsi", "time"], maintain_order=True)
    twins = Twins(table)
    twins.feed(table, 50)
    assert twins.notes[WINDOWS] == len(twins.ends)


def test_wild_times_harm_no_other_row_however_many_come():
    table = traffic(4, subscribers=2, steps=1200)
    wild = np.zeros(table.height, np.int64)
    wild[50::70], wild[85::140] = 10**9, -(10**9)
    table = table.with_columns(pl.col("time") + pl.Series(wild))
    twins = Twins(table)
    twins.feed(table, 11)
    assert twins.finish() == twins.expected
    assert twins.notes[LATE] == np.count_nonzero(wild < 0)


def test_a_row_beyond_the_lateness_is_counted_and_changes_nothing():
    table = traffic(5)
    twins = Twins(table)
    twins.feed(pl.concat([table, table[:40].with_columns(pl.col("time") + 1)]), table.height)
    assert twins.finish() == twins.expected
    assert twins.notes[LATE] == 40


def test_subscribers_that_left_are_let_go_and_their_incidents_closed_unchanged():
    table = traffic(6)
    twins = Twins(table)
    for points in table.iter_slices(20):
        twins.tracker.listened += 1000
        twins.feed(points, 20)
        twins.tracker.sweep({0: points["time"].min() * 10**6})
    twins.tracker.listened += 1000
    twins.tracker.sweep({0: (table["time"].max() + 10**4) * 10**6})
    closed = twins.collect()
    assert not twins.tracker.roll.slot
    assert not closed.ongoing
    assert twins.finish() == twins.expected


def test_neither_a_wild_clock_nor_an_outage_alone_drops_a_subscriber():
    table = traffic(7).filter(pl.col("time") < START + 100)
    twins = Twins(table)
    twins.feed(table, table.height)
    rows = twins.tracker.roll.rings["size"].sum()
    twins.tracker.sweep({0: 2 * START * 10**6})
    twins.tracker.listened += 10**6
    twins.tracker.sweep({0: (START + 55) * 10**6, 1: 2 * START * 10**6})
    assert twins.tracker.roll.rings["size"].sum() == rows


def test_past_the_limit_newcomers_are_counted_and_the_others_unharmed():
    table = traffic(8)
    twins = Twins(table, most_subscribers=9)
    twins.feed(table, 100)
    tracked = twins.tracker.roll.slot
    assert twins.finish() == {
        id: one for id, one in twins.expected.items() if one.entity in tracked
    }
    assert twins.notes[CROWDED_OUT] == table.filter(~pl.col("imsi").is_in(list(tracked))).height


def test_an_rnti_that_two_cells_use_is_two_subscribers():
    table = traffic(9, subscribers=2).with_columns(cell="imsi", rnti=pl.lit("17")).drop("imsi")
    twins = Twins(table)
    twins.feed(table, 30)
    assert len(twins.tracker.roll.slot) == 2
    assert twins.finish() == twins.expected


def test_a_subscriber_that_was_stored_under_its_bare_rnti_goes_on():
    table = traffic(9, subscribers=2).with_columns(cell="imsi", rnti=pl.lit("17")).drop("imsi")
    twins, half = Twins(table), table.height // 2
    present, twins.mapping = twins.mapping, twins.mapping.changed(rnti_with_cell=False)
    twins.tracker = twins.fresh()
    twins.feed(table[: half - 1], 30)
    twins.mapping = present
    twins.feed(table[half - 1 : half], 1, restart=True)
    twins.feed(table[half:], 30)
    assert len(twins.tracker.roll.slot) == 2
    assert "17" in twins.tracker.roll.slot
    spans = [
        sorted((one.start, one.end) for one in found.values())
        for found in (twins.finish(), twins.expected)
    ]
    assert spans[0] == spans[1]


def test_a_drift_is_discounted_as_in_a_file():
    steps = pl.DataFrame({"time": START + 5 * np.arange(120)})
    table = steps.join(pl.DataFrame({"imsi": [f"ue{n}" for n in range(60)]}), how="cross")
    rate = pl.Series(np.random.default_rng(0).uniform(1, 9, table.height))
    shifted, flooding = (
        pl.col("time") > START + 200,
        pl.col("imsi").is_in(["ue1", "ue2", "ue3", "ue4"]),
    )
    table = table.with_columns(rate=rate * (1 + 100 * shifted * (1 + 10**6 * flooding)), total=1)
    twins = Twins(table)
    telemetry, model = twins.telemetry, twins.detector.model
    scores = model.score(telemetry.values, twins.ends)
    usual = scores[telemetry.time[twins.ends] <= (START + 200) * 10**6]
    twins.tracker.use(Detector(model, threshold := fit_threshold(usual, usual[:0], Aim())))
    counted, (drift,) = discount_drift(telemetry, twins.ends, scores, threshold, WINDOW)
    found = find_incidents(telemetry, twins.ends, counted, threshold.value, WINDOW)
    twins.feed(table, 200)
    assert twins.finish() == {incident.id: incident for incident in found}
    assert (len(found), twins.tracker.drift()) == (4, drift)
