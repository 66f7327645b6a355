import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from cellward import CellwardError
from cellward.datasets.generator import write_network
from cellward.datasets.scenario import Scenario
from cellward.privacy.anonymisation import Anonymisation, LocationBudget
from cellward.studies.anonymising import anonymize
from cellward.telemetry import ncsrd
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry

WHO = np.arange(200) % 20
IMSIS = [f"0010101234{number:05}" for number in WHO]
TABLE = pl.DataFrame({"time": 1_700_000_000 + 900 * np.arange(200), "imsi": IMSIS, "up": WHO * 1.5})


@pytest.fixture
def copy(tmp_path):
    def run(table=TABLE, ending=".csv", **settings):
        source, out = tmp_path / f"raw{ending}", tmp_path / "out.csv"
        (table.write_csv if ending == ".csv" else table.write_parquet)(source)
        run.facts = anonymize(source, out, Anonymisation.checked(**settings))
        return pl.read_csv(out, infer_schema=False)

    return run


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_no_raw_identifier_survives_in_any_column(copy, ending):
    strays = {
        "imeisv": [f"86428404016{n:05}" for n in WHO],
        "bearer_0_ip": [f"10.20.0.{n}" for n in WHO],
        "peer": [f"2001:db8::{n + 1:x}" for n in WHO],
        "hw": [f"02:00:5e:10:00:{n:02x}" for n in WHO],
        "5g_tmsi": 379_786_680 + WHO,
        "device": [f"cam-{n:02}" for n in WHO],
        "as_number": [int(imsi) if n < 3 else 0 for n, imsi in zip(WHO, IMSIS, strict=True)],
        "twin": 379_786_680 + WHO,
        "path": [f"trial/{imsi}_metrics.csv" for imsi in IMSIS],
        "remark": [
            f"CAM-{n:02} (tmsi {379_786_680 + n}) wrote to a@b.org at 192.0.2.7" for n in WHO
        ],
    }
    out = copy(TABLE.with_columns(**{k: pl.Series(v) for k, v in strays.items()}), ending)
    text = out.write_csv().lower()
    raw = {str(value).lower() for values in strays.values() for value in values} - {"0"}
    raw |= {imsi.lstrip("0") for imsi in IMSIS} | {"a@b.org", "192.0.2.7"}
    assert [value for value in raw if value in text] == []
    assert out["path"][0] == "trial/[identifier]_metrics.csv"
    assert out["up"].cast(pl.Float64).equals(TABLE["up"])


def test_a_dropped_column_is_still_searched_for_in_the_others(copy):
    table = TABLE.with_columns(user=pl.lit("alice"), note=pl.lit("by Alice"))
    assert set(copy(table, drop=["user"])["note"]) == {"by [identifier]"}


def test_real_tables_lose_their_imsis_even_inside_file_names(shared_data, tmp_path):
    raw = pl.read_csv(shared_data / "tractor" / "multi_ue_metrics.csv.gz", infer_schema=False)[::50]
    raw.write_csv(tmp_path / "raw.csv")
    anonymize(tmp_path / "raw.csv", tmp_path / "out.csv")
    text = (tmp_path / "out.csv").read_text()
    assert not any(imsi in text for imsi in raw["IMSI"].unique())
    out = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert out.drop("IMSI", "RNTI", "file").equals(raw.drop("IMSI", "RNTI", "file"))


def test_a_key_repeats_the_pseudonyms_and_no_key_does_not(copy, tmp_path):
    first, second, other = (copy(key=tmp_path / name)["imsi"] for name in ("a", "a", "b"))
    assert first.equals(second)
    assert first.n_unique() == 20
    assert set(first).isdisjoint(other)
    assert set(copy()["imsi"]).isdisjoint(copy()["imsi"])


def test_every_identifier_rotates_so_that_none_links_two_periods(copy):
    out = copy(TABLE.with_columns(rnti=pl.Series(WHO + 70)), rotation_hours=24)
    days = out.with_columns(day=pl.col("time").cast(pl.Int64) // 86_400)
    for name in ("imsi", "rnti"):
        assert days.group_by(name).agg(pl.n_unique("day"))["day"].max() == 1
        assert days.group_by("up", "day").agg(pl.n_unique(name))[name].max() == 1


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".parquet", ".jsonl"])
def test_the_copy_reads_as_the_same_telemetry(tmp_path, ending):
    raw, out = tmp_path / "raw.csv", tmp_path / f"out{ending}"
    write_network(Scenario(subscribers=12, minutes=3, attacks=("syn",)), raw)
    anonymize(raw, out)
    before, after = (read_telemetry([path], Columns()) for path in (raw, out))
    assert set(before.subscribers).isdisjoint(after.subscribers)
    assert before.attack.any()
    rows = [t.frame().drop("entity").sort(pl.all()) for t in (before, after)]
    assert rows[0].equals(rows[1])


def test_ncsrd_keeps_its_labels_although_they_hang_on_the_imeisv(copy):
    devices = [ncsrd.DEVICES[0], ncsrd.DEVICES[2], "8600000000000001"]
    table = {"_time": 1, "imeisv": devices, "malicious": [1, 1, 0], "attack_number": 1}
    assert copy(pl.DataFrame(table))["attack_number"].to_list() == ["1", "0", "0"]


def test_a_crowd_counts_subscribers_and_not_rows_or_pseudonyms(copy):
    with pytest.raises(CellwardError, match="fewer than 2 subscribers"):
        copy(quasi=["up"], k=2, rotation_hours=1)
    assert set(copy(bins={"up": 15}, k=10)["up"]) == {"0.0", "15.0"}
    assert copy.facts["k-anonymity"].startswith("k = 10 over up")


def test_small_crowds_are_left_out_only_when_asked(copy, tmp_path):
    with pytest.raises(CellwardError, match=r"In 20 of 200 rows.*--suppress"):
        copy(bins={"up": 27})
    assert not (tmp_path / "out.csv").exists()
    assert copy(bins={"up": 27}, suppress=True).height == 180


def test_a_prefix_and_coarse_times_generalise(copy):
    out = copy(prefixes={"imsi": 5}, bins={"time": 7 * 86_400})
    assert set(out["imsi"]) == {"00101"}
    assert out["time"].n_unique() == 2


def test_places_share_the_budget_of_a_trace_which_rotation_does_not_renew(copy):
    at = {name: pl.lit(38.0) for name in ("lat", "lon", "homeLatitude", "homeLongitude")}
    table = TABLE.with_columns(**at).with_columns(lon=pl.when(pl.col("up") > 0).then("lon"))
    out = copy(table, rotation_hours=1, locations=LocationBudget(epsilon=0.1, trace_epsilon=0.6))
    draws = out.group_by("up").agg(pl.struct("homeLatitude", "homeLongitude").n_unique().alias("n"))
    assert set(draws["n"]) == {3}
    assert (out["lat"].cast(pl.Float64) - 38).abs().mean() > 0.03
    assert out["lat"].null_count() == 10


@pytest.mark.parametrize(
    ("more", "settings", "cause"),
    [
        ({"location": "38.0 23.7"}, {}, "seems to hold places"),
        ({"lat": 38.0}, {}, "seems to hold places"),
        ({"lat": 380.0, "lon": 1.0}, {}, "not degrees"),
        ({"imsi": "8.64E+15"}, {}, "lost digits"),
        ({"peers": [IMSIS[0]]}, {}, "cannot be searched"),
        ({f"bytes_{IMSIS[0]}": 1}, {}, "name holds an identifier"),
        ({}, {"prefixes": {"imsi": 15}}, "leaves 'imsi' whole"),
        ({}, {"keep": ["imsi"]}, "cannot be kept"),
        ({}, {"bins": {"imsi": 1}}, "no bins"),
        ({}, {"identifiers": ["imsy"]}, "is it 'imsi'"),
        ({}, {"drop": ["up"], "quasi": ["up"]}, "is dropped"),
    ],
)
def test_what_cannot_be_made_safe_is_refused(copy, tmp_path, more, settings, cause):
    with pytest.raises(CellwardError, match=cause):
        copy(TABLE.with_columns(**{k: pl.lit(v) for k, v in more.items()}), ".parquet", **settings)
    assert not (tmp_path / "out.csv").exists()


def test_the_command_joins_saved_settings_and_flags_and_spares_its_input(tmp_path):
    TABLE.write_csv(tmp_path / "raw.csv")
    Anonymisation(bins={"up": 15}, k=11).save(tmp_path / "saved.json")

    def run(*flags):
        command = [sys.executable, "-m", "cellward", "anonymize", "raw.csv", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "fewer than 11" in run("--out", "out.csv", "--settings", "saved.json").stderr
    assert "k = 10" in run("--out", "out.csv", "--settings", "saved.json", "--k", "3").stdout
    assert "would be overwritten" in run("--out", "raw.csv").stderr
