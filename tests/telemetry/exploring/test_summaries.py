import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from cellward.telemetry.exploring import series, statistics
from cellward.telemetry.exploring.quality import quality
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.units import amount, duration

KPIS = Columns(features=("up", "down", "retries"))
START = 1_700_000_000
STEP = (pl.col("time") - START) // 5
OWNER = pl.col("imsi").cast(pl.Int64)


def at(step):
    return (START + 5 * step) * 10**6


@given(st.integers(0, 2**32), st.integers(1, 60_000))
def test_thinning_keeps_every_lone_spike_and_bounds_the_points(seed, rows):
    draw = np.random.default_rng(seed)
    time, values = np.cumsum(draw.integers(1, 9, rows)), draw.normal(size=rows)
    spikes = np.arange(draw.integers(min(rows, 500)), rows, 500)
    values[spikes] = draw.choice([-1, 1], len(spikes)) * draw.uniform(50, 99, len(spikes))
    kept = series.spikes(time, values)
    assert set(spikes) <= set(kept)
    assert len(kept) <= 4 * series.BUCKETS


def test_a_line_breaks_at_a_gap_and_its_rolling_mean_ignores_the_span(make_table):
    table = make_table(2).filter(~STEP.is_between(150, 169))
    telemetry = read_frame(table, KPIS)
    line = series.subscriber_line(telemetry, 1, 0, (at(100), at(199)), 60)
    means = table.filter(OWNER == 1)["up"].rolling_mean(60).to_numpy()
    assert np.flatnonzero(np.isnan(line.values)).tolist() == [50]
    assert np.delete(line.values, 50) == pytest.approx(means[100:])


def test_attack_periods_are_those_of_the_chosen_subscribers(make_table):
    telemetry = read_frame(make_table(4, attackers=1), KPIS)
    span = series.whole_span(telemetry)
    assert series.attack_periods(telemetry, (0, 3), span) == [(at(60), at(139))]
    assert series.attack_periods(telemetry, (2, 3), span) == []


def test_cells_over_time_are_means_of_the_busiest_cells(make_table):
    table = make_table(60).with_columns(cell=OWNER % 30, up=OWNER % 30 + 1.0)
    table = table.filter((pl.col("cell") >= 6) | (STEP < 100))
    grid = series.cells_over_time(read_frame(table, KPIS), 0)
    assert sorted(map(int, grid.cells)) == list(range(6, 30))
    assert (grid.values == np.array(grid.cells, float)[:, None] + 1).all()


def test_distributions_count_every_row_and_correlations_match_scipy(make_table):
    table = make_table(300, attackers=30)
    telemetry = read_frame(table, KPIS)
    found = statistics.distribution(telemetry, 2)
    assert found.rows == {"benign": 57_600, "attack": 2_400}
    assert found.zero_share("benign") == pytest.approx(
        (table.filter(label=0)["retries"] == 0).mean()
    )
    assert found.counts["attack"][: statistics.BINS // 2].sum() == 0
    values = telemetry.values.astype(float)
    assert statistics.correlations(telemetry) == pytest.approx(np.corrcoef(values.T))
    ranked = spearmanr(values[telemetry.attack]).statistic
    assert statistics.correlations(telemetry, True, True) == pytest.approx(ranked)


def test_idle_devices_outages_and_gaps_are_told_apart(make_table):
    table = make_table(12).with_columns(cell=OWNER % 3, flat=7.0)
    table = table.with_columns(pl.col("up", "down", "retries") * (OWNER != 4))
    everybody, cell = STEP.is_between(20, 39), (pl.col("cell") == 2) & STEP.is_between(100, 109)
    telemetry = read_frame(
        table.filter(~everybody, ~cell, ~((OWNER == 0) & STEP.is_between(150, 179))), Columns()
    )
    found = quality(telemetry)
    assert found.idle_devices.tolist() == [4]
    assert found.outages == [(None, at(19), at(40)), ("2", at(99), at(110))]
    assert (found.gapped_devices[0], found.longest_gap[0], found.gaps[1]) == (0, 155, 0)
    assert found.constant == ("flat",)
    assert found.covered == 5 * (199 - 21)
    assert (found.reporting.values.min(), found.reporting.values.max()) == (0, 12)


def test_quantities_read_naturally():
    assert [amount(999_600, "ul_bitrate"), amount(-1250), amount(0.5)] == [
        "1 Mbit/s",
        "-1.25k",
        "0.5",
    ]
    assert list(map(duration, (7, 89, 600, 7200, 9 * 86_400))) == [
        "7 s",
        "89 s",
        "10 min",
        "2 h",
        "9 d",
    ]
