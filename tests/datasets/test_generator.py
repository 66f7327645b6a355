import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import precision_recall_curve

from cellward.datasets import generator
from cellward.datasets.floods import FLOODS
from cellward.datasets.generator import ATTACKS, Scenario, network_chunks, write_network
from cellward.datasets.layout import spell_time
from cellward.errors import CellwardError

BUSY = Scenario(subscribers=1500, minutes=20, attacks=ATTACKS, attacker_share=0.16)
SMALL = Scenario(subscribers=300, minutes=20, flash_crowd=False)
QUARTILES = {"p25": 0.25, "p50": 0.5, "p75": 0.75}


def rows_of(scenario):
    minute = (pl.col("_time") - scenario.start).dt.total_milliseconds() / 60_000
    return pl.concat(network_chunks(scenario)).with_columns(minute=minute)


def step(name):
    return pl.col(name).diff().over("imeisv")


@pytest.fixture(scope="module")
def busy():
    return rows_of(BUSY)


@pytest.fixture(scope="module")
def benign(busy):
    return busy.filter(attack=0)


@pytest.fixture(scope="module")
def real(shared_data):
    table = pl.read_csv(shared_data / "ncsrd" / "stats_multiclass.csv")
    return {(row["label"], row["feature"]): row for row in table.iter_rows(named=True)}


def test_the_header_is_that_of_the_real_file(shared_data, tmp_path):
    write_network(Scenario(subscribers=2, minutes=1), tmp_path / "a.csv")
    header = (shared_data / "ncsrd" / "header_merged.csv").read_text().strip()
    assert (tmp_path / "a.csv").read_text().splitlines()[0] == header


@pytest.mark.parametrize("kind", FLOODS)
def test_flood_quartiles_are_within_a_tenth_of_the_real_spread(busy, real, kind):
    number = ATTACKS.index(kind) + 1
    flood = busy.filter(attack_number=number)
    for name in FLOODS[kind]:
        facts = real[number, name]
        resolution = 1 if flood[name].dtype.is_integer() else 0.1
        tolerance = max(0.1 * (facts["p75"] - facts["p25"]), resolution)
        for key, share in QUARTILES.items():
            assert flood[name].quantile(share) == pytest.approx(facts[key], abs=tolerance), name


@pytest.mark.parametrize("name", ["ul_mcs", "dl_mcs", "cqi", "pusch_snr", "ul_path_loss", "p_ue"])
def test_benign_radio_quartiles_are_within_half_of_the_real_spread(benign, real, name):
    facts = real[0, name]
    tolerance = (facts["p75"] - facts["p25"]) / 2
    for key, share in QUARTILES.items():
        assert benign[name].quantile(share) == pytest.approx(facts[key], abs=tolerance)


@pytest.mark.parametrize("number", [1, 3, 4])
def test_about_a_quarter_of_benign_rows_outsend_the_median_flood_row(busy, benign, number):
    median = busy.filter(attack_number=number)["ul_bitrate"].median()
    assert 0.2 < (benign["ul_bitrate"] > median).mean() < 0.35


@pytest.mark.parametrize("window", [1, 24])
def test_the_best_bitrate_threshold_fails_on_the_loud_floods(busy, window):
    rows = busy.with_columns(pl.col("ul_bitrate").rolling_mean(window).over("imeisv"))
    rows = rows.filter(pl.col("attack_number") <= 4).drop_nulls("ul_bitrate")
    precision, recall, _ = precision_recall_curve(rows["attack"], rows["ul_bitrate"])
    assert np.max(2 * precision * recall / (precision + recall + 1e-12)) < 0.35


def test_rows_come_in_order_of_time_one_poll_apart(busy):
    assert busy["_time"].is_sorted()
    assert not busy.select("_time", "imeisv").is_duplicated().any()
    seconds = busy.select(step("minute") * 60).to_series()
    assert seconds.median() == pytest.approx(5.14, abs=0.02)
    assert 0 < (seconds > 10).mean() < 0.01, "some rows follow a gap"


def test_identifiers_are_sixteen_digits_that_name_no_real_device(busy):
    assert busy["imeisv"].str.contains(r"^00\d{14}$").all()
    assert busy["imeisv"].n_unique() == BUSY.subscribers


def test_attackers_are_ordinary_before_and_after_one_long_attack(busy):
    assert (busy["attack"] == (busy["attack_number"] > 0)).all()
    assert busy.filter(attack=1, malicious=0).is_empty()
    attacking = pl.col("minute").filter(attack=1)
    devices = busy.group_by("imeisv").agg(
        flags=pl.col("malicious").n_unique(),
        malicious=pl.col("malicious").first(),
        kind=pl.col("attack_number").max(),
        start=attacking.min(),
        end=attacking.max(),
    )
    assert devices["flags"].max() == 1
    attackers = devices.filter(malicious=1)
    assert attackers["kind"].value_counts(sort=True)["count"].to_list() == [40] * 6
    assert attackers["start"].min() > 2
    assert attackers["end"].max() < 19
    assert (attackers["end"] - attackers["start"]).median() == pytest.approx(10, abs=0.2)


def test_attacks_change_the_kpis_of_labelled_rows_and_no_others(busy):
    calm = rows_of(BUSY.changed(attacks=()))
    assert calm["attack"].sum() == calm["malicious"].sum() == 0
    kpis = [*FLOODS["syn"], "epre", "cqi"]
    changed = (busy.select(kpis).to_numpy() != calm.select(kpis).to_numpy()).any(axis=1)
    assert (changed == busy["attack"].to_numpy()).all()


def test_byte_counters_follow_the_bitrate_and_reset_with_a_new_registration(busy):
    sent = pl.col("bearer_0_ul_total_bytes") + pl.col("bearer_1_ul_total_bytes")
    rows = busy.with_columns(sent=sent.diff().over("imeisv"), anew=step("5g_tmsi") != 0)
    steady = rows.filter(step("minute") < 0.1, ~pl.col("anew"))
    assert (steady["sent"] - steady["ul_bitrate"] * 5.14 / 8).abs().max() < 20
    resets = rows.filter(pl.col("sent") < 0)
    assert len(resets) > 10
    assert resets["anew"].all()


def test_kpis_are_coupled_and_in_range(busy, benign):
    def coupling(a, b):
        return benign.select(pl.corr(a, b, method="spearman")).item()

    assert coupling("ul_bitrate", "ul_tx") > 0.9
    assert coupling("ul_tx", "ul_retx") > 0.7
    assert coupling("cqi", "dl_mcs") > 0.9
    assert coupling("ul_path_loss", "ul_mcs") < -0.5
    assert busy["cqi"].is_between(0, 15).all()
    assert busy["ul_mcs"].is_between(0, 27).all()
    assert busy.select("^.*(bitrate|tx|err|bytes)$").to_numpy().min() >= 0
    assert (busy["turbo_decoder_min"] <= busy["turbo_decoder_avg"]).all()
    assert (busy["turbo_decoder_avg"] <= busy["turbo_decoder_max"]).all()


def test_cells_are_unlike_and_some_subscribers_move_between_them(benign):
    cells = benign.group_by("cell").agg(pl.len(), pl.col("ul_path_loss", "ul_bitrate").mean())
    assert len(cells) == BUSY.cells
    assert cells["len"].max() > 2 * cells["len"].min()
    assert cells["ul_bitrate"].max() > 1.5 * cells["ul_bitrate"].min()
    assert cells["ul_path_loss"].max() > cells["ul_path_loss"].min() + 5
    handovers = benign.filter(step("cell") != 0)
    assert 0.03 < handovers["imeisv"].n_unique() / BUSY.subscribers < 0.3


def test_another_start_keeps_the_subscribers_and_renews_the_traffic():
    first, later = rows_of(SMALL), rows_of(SMALL.changed(start=SMALL.start + timedelta(days=1)))
    other = rows_of(SMALL.changed(seed=1))

    def likeness(a, b, name):
        means = (
            rows.group_by("imeisv").agg(pl.col(name).mean()).sort("imeisv")[name] for rows in (a, b)
        )
        return np.corrcoef(*means)[0, 1]

    assert set(first["imeisv"]) == set(later["imeisv"])
    assert likeness(first, later, "ul_path_loss") > 0.9
    assert 0.4 < likeness(first, later, "ul_bitrate") < 0.95
    assert abs(likeness(first, other, "ul_path_loss")) < 0.3
    assert_frame_equal(first, rows_of(SMALL))


def test_evenings_are_busier_than_nights():
    night, evening = (rows_of(SMALL.changed(start=f"2025-01-06T{h}:00")) for h in ("05", "17"))
    assert evening["dl_bitrate"].mean() > 1.2 * night["dl_bitrate"].mean()


def test_a_flash_crowd_loads_one_cell_for_a_while_and_is_no_attack():
    crowded = rows_of(SMALL.changed(flash_crowd=True))
    with_crowd, without = (
        rows.group_by("cell", pl.col("minute").floor()).agg(pl.col("dl_bitrate").sum())
        for rows in (crowded, rows_of(SMALL))
    )
    both = with_crowd.join(without, on=["cell", "minute"])
    surge = both.filter(pl.col("dl_bitrate") > 1.5 * pl.col("dl_bitrate_right"))
    assert surge["cell"].mode().len() == 1
    assert 3 <= len(surge.filter(pl.col("cell") == surge["cell"].mode()[0])) <= 6
    assert crowded["attack"].sum() == 0


def test_a_shift_moves_everyone_from_its_time_on_and_is_no_attack():
    usual, shifted = rows_of(SMALL), rows_of(SMALL.changed(shift_at=10))
    before, after = (rows.filter(pl.col("minute") >= 10) for rows in (usual, shifted))
    ratio = after.with_columns(pl.col("dl_bitrate") / before["dl_bitrate"])
    assert (ratio.group_by("imeisv").agg(pl.median("dl_bitrate"))["dl_bitrate"] > 1.5).mean() > 0.9
    assert (after["ul_path_loss"] - before["ul_path_loss"]).mean() == pytest.approx(8)
    early = pl.col("minute") < 10
    assert shifted.filter(early)["ul_bitrate"].equals(usual.filter(early)["ul_bitrate"])
    assert shifted["attack"].sum() == 0


def test_a_mass_attack_can_ramp_up_slowly_until_the_end():
    scenario = SMALL.changed(
        attacks=("syn",), attacker_share=0.8, attack_at=4, attack_minutes=16, ramp=True
    )
    rows = rows_of(scenario).filter(attack=1)
    assert rows["imeisv"].n_unique() == 240
    assert rows["minute"].min() >= 4
    quietest = rows.group_by(pl.col("minute") // 2).agg(pl.col("ul_bitrate").quantile(0.1))
    levels = quietest.sort("minute")["ul_bitrate"]
    assert levels.is_sorted()
    assert levels[-1] > 100 * levels[0]


def test_every_format_holds_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(generator, "_CHUNK_ROWS", 100)
    scenario = Scenario(subscribers=12, minutes=3, attacks=ATTACKS)
    expected = pl.concat(network_chunks(scenario))
    for name in ("a.csv", "a.csv.gz", "a.parquet"):
        heard = []
        assert write_network(scenario, tmp_path / name, heard.append) == len(expected) == heard[-1]
        assert len(heard) > 3
    assert_frame_equal(pl.read_parquet(tmp_path / "a.parquet"), expected)
    text = spell_time(expected)
    assert_frame_equal(pl.read_csv(tmp_path / "a.csv", schema=text.schema), text)
    assert (
        gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == (tmp_path / "a.csv").read_bytes()
    )


def test_time_is_spelled_without_a_zone_and_without_an_empty_fraction():
    times = [datetime(2025, 1, 6, 12, 0, 10, micro, tzinfo=UTC) for micro in (0, 700_000)]
    spelled = spell_time(pl.DataFrame({"_time": times}))["_time"].to_list()
    assert spelled == ["2025-01-06 12:00:10", "2025-01-06 12:00:10.700000"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, name):
    def interrupt(rows):
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_network(Scenario(subscribers=2, minutes=1), tmp_path / name, interrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"subscribers": 0}, "subscribers"),
        ({"minutes": float("nan")}, "minutes"),
        ({"start": "0001-01-01T00:00+05:00"}, "year"),
        ({"attacks": ("smurf",)}, "'syn'"),
        ({"attacks": ATTACKS, "subscribers": 5}, "needs an attacker"),
        ({"attacks": ATTACKS, "attack_at": 30}, "do not fit"),
        ({"attacks": ATTACKS, "attack_minutes": 31}, "do not fit"),
        ({"ramp": True}, "name the attacks"),
        ({"shift_at": 30}, "after the period"),
    ],
)
def test_an_impossible_scenario_is_refused(fields, cause):
    with pytest.raises(CellwardError, match=cause):
        Scenario.checked(**fields)
