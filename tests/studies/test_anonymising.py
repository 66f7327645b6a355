import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from cellward import CellwardError
from cellward.cli.main import app
from cellward.datasets.generator import write_network
from cellward.datasets.scenario import Scenario
from cellward.privacy import locations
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


NAMES = ["Müller", "Okafor", "Nguyen", "Rossi", "Dubois"]
NAMES = [f"{first} {last}" for first in ("Anna", "Björn", "Chidi", "Dana") for last in NAMES]
UNNAMED = {
    "a person": NAMES,
    "an ICCID": [8949_0200_0012_3456_000 + n for n in range(20)],
    "a phone number": [f"0171{2345600 + n}" for n in range(20)],
    "a spaced phone number": [f"+49 171 23456{n:02}" for n in range(20)],
    "the end of the IMSI": [int(imsi[-9:]) for imsi in IMSIS[:20]],
    "an IMEI as a float": [352099001761400.0 + n for n in range(20)],
    "an IMEI with an exponent": [f"3.520990017614{n:02}E+14" for n in range(20)],
    "a customer number": [70_001 + n for n in range(20)],
    "an address as a number": [170_721_282 + n for n in range(20)],
    "a TMSI in hexadecimal": [f"c0a1b2{n:02x}" for n in range(20)],
    "a UUID": [f"123e4567-e89b-12d3-a456-4266141740{n:02}" for n in range(20)],
}


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_identifiers_are_found_under_names_that_tell_nothing(copy, ending):
    columns = {f"c{n}": pl.Series(values)[WHO] for n, values in enumerate(UNNAMED.values())}
    out = copy(TABLE.with_columns(**columns, peer=4917100000000 + pl.int_range(200)), ending)
    for what, name in zip((*UNNAMED, "who was called"), (*columns, "peer"), strict=True):
        assert out[name].str.contains(r"^[0-9a-f]{32}$").all(), what


REMARKS = {
    "imsi 001 01 01234 00003 is slow": "1234",
    "saved as ue_10.45.0.2_log.pcap": "45.0",
    "host ue-10-9-0-3.lab.example": "9-0-3",
    "sheet says 1010123400003": "1234",
    "msin 123400003 again": "1234",
    "suci-0-001-01-0000-0-0-0123499999": "99999",
    "IMEI 35-209900-176148-1": "176148",
    "call (555) 123-4567 or 555.123.4567": "4567",
    "call +49 171 998877": "998877",
    "mac aabb.ccdd.ee01 or AABBCCDDEE01": "ee01",
    "from [fe80::1ff:fe23:4567]:443": "fe23",
    "rnti=0x4601 released": "4601",
    "/login?u=eve%40example.org": "eve",
    "at 48.137430, 11.575490": "13743",
    "ask Mrs MÜLLER": "müller",
    "310150123456789": "12345",
}


def test_identifiers_are_cut_from_free_text_however_they_are_written(copy):
    harmless = ["2025-03-14 09:00:01.123456", "gain 0.12345678901 dB on n78", "4096 PRBs"]
    remarks = pl.Series([*REMARKS, *harmless] * 12)[:200]
    out = copy(
        TABLE.with_columns(remark=remarks, cell_user=pl.Series(NAMES)[WHO], ip=pl.lit("10.9.0.3"))
    )["remark"]
    for cleaned, part in zip(out, REMARKS.values(), strict=False):
        assert part not in cleaned.lower()
    assert out[len(REMARKS) :][:3].to_list() == harmless
    assert copy.facts["Words that stay"].startswith("remark:")


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_readings_stay_but_for_an_identifier_among_them(copy, ending):
    step = pl.int_range(200)
    table = TABLE.with_columns(
        time=pl.lit("3/4/25 9:00"),
        start=1_700_000_000_000_000 + step,
        tx_bytes=10**14 + step,
        model=pl.Series(["Pixel", "Quectel", "iPhone"])[WHO % 3],
        queue=pl.when(step == 7).then(310150123456789).otherwise(step * 1000),
    )
    raw, out = table.cast(pl.String), copy(table, ending)
    assert out.drop("imsi", "queue").equals(raw.drop("imsi", "queue"))
    assert out["queue"].equals(raw["queue"].scatter(7, None))


def test_a_dropped_column_is_still_searched_for_in_the_others(copy):
    table = TABLE.with_columns(user=pl.lit("alice"), note=pl.lit("by Alice"))
    assert set(copy(table, drop=["user"])["note"]) == {"by [identifier]"}


def test_an_identifier_found_by_its_shape_is_looked_for_too_and_durations_pass(copy):
    imei, lasted = pl.lit(352099001761400), pl.duration(seconds=1)
    out = copy(TABLE.with_columns(hw=imei, uptime=imei + pl.int_range(200), d=lasted), ".parquet")
    assert "352099" not in out.write_csv()
    assert set(out["d"]) == {"PT1S"}


def test_a_drive_test_of_one_phone_needs_no_identifier(copy):
    drive = TABLE.select("time", "up", lat=48.0, lon=11.0)
    with pytest.raises(CellwardError, match="--entity none"):
        copy(drive)
    assert copy(drive, entity="none").select(pl.struct("lat", "lon")).n_unique() == 5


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
    write_network(Scenario(subscribers=60, minutes=3, attacks=("syn",)), raw)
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


def test_places_share_the_budget_of_a_trace(copy):
    at = {name: pl.lit(38.0) for name in ("lat", "lon", "homeLatitude", "homeLongitude")}
    table = TABLE.with_columns(**at).with_columns(lon=pl.when(pl.col("up") > 0).then("lon"))
    out = copy(table, locations=LocationBudget(epsilon=0.1, trace_epsilon=0.6))
    draws = out.group_by("up").agg(pl.struct("homeLatitude", "homeLongitude").n_unique().alias("n"))
    assert set(draws["n"]) == {3}
    assert copy.facts["Location privacy"].startswith("ε = 0.1 per km")
    assert (out["lat"].cast(pl.Float64) - 38).abs().mean() > 0.03
    assert out["lat"].null_count() == 10


@pytest.mark.parametrize(("hours", "draws", "epsilon"), [(48, 4, 1), (16, 4, 1), (1, 10, 0.5)])
def test_pseudonyms_share_no_report_and_rotation_does_not_renew_the_budget(
    copy, hours, draws, epsilon
):
    who, step = np.divmod(np.arange(2000), 10)
    table = pl.DataFrame({"time": 6 * 3600 * step, "imsi": [f"{n:015}" for n in who], "up": who})
    out = copy(table.with_columns(lat=38.0, lon=23.0), rotation_hours=hours)
    reports = out.group_by("up", "lat", "lon").agg(pl.n_unique("imsi"))
    assert reports["imsi"].max() == 1
    assert reports["up"].value_counts()["count"].max() == draws
    seen = reports.select("lat", "lon").cast(pl.Float64).to_numpy()
    moved = locations.distances(np.tile((38.0, 23.0), (len(seen), 1)), seen)
    assert moved.mean() == pytest.approx(locations.mean_distance(epsilon), rel=0.1)
    assert copy.facts["Location privacy"].startswith(f"ε = {epsilon} per km")


def test_the_attacker_may_give_several_pseudonyms_to_one_subscriber(copy):
    copy(TABLE.with_columns(lat=pl.col("up"), lon=23.0), rotation_hours=24)
    assert copy.facts["lat, lon"].endswith("100.0% of the traces, and 100.0% of the raw ones")


@pytest.mark.parametrize("name", ["cell", "cell_1_cell_id", "PCI", "tac", "gNB-ID", "zip"])
def test_nobody_is_left_alone_in_a_cell_by_default(copy, tmp_path, name):
    table = TABLE.with_columns(pl.Series(name, np.where(WHO < 3, WHO, 77)))
    with pytest.raises(CellwardError, match=f"In 30 of 200 rows.*{name}: --suppress.*--prefix"):
        copy(table)
    assert not (tmp_path / "out.csv").exists()
    assert set(copy(table, suppress=True)[name]) == {"77"}
    for cure in ({"drop": [name]}, {"keep": [name]}, {"bins": {name: 100}}, {"k": 1}):
        assert copy(table, **cure).height == 200


def test_the_readings_of_a_cell_are_no_quasi_identifiers(copy):
    copy(TABLE.with_columns(cell_1_cell_id=7, cell_1_cqi=pl.Series(WHO), usage=pl.Series(WHO)))
    assert copy.facts["k-anonymity"].startswith("k = 20 over cell_1_cell_id, with 0 rows")


def test_the_rntis_of_one_phone_are_no_crowd(copy):
    table = TABLE.select("time", "up", rnti=pl.Series(WHO + 70), pci=1)
    with pytest.raises(CellwardError, match="reconnects: name one as --entity"):
        copy(table)
    assert copy(table, k=1).height == 200


@pytest.mark.parametrize(("table", "k"), [(TABLE.with_columns(cell=WHO % 2), 11), (TABLE, 21)])
def test_a_saved_k_holds_without_any_flag(tmp_path, monkeypatch, table, k):
    monkeypatch.chdir(tmp_path)
    table.write_csv("raw.csv")

    def run(k):
        Anonymisation(k=k).save(tmp_path / "saved.json")
        words = ["anonymize", "raw.csv", "--out", "out.csv", "--settings", "saved.json"]
        return CliRunner().invoke(app, words)

    assert f"fewer than {k}" in str(run(k).exception)
    assert f"k = {k - 1}" in run(k - 1).stdout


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


def test_the_command_joins_saved_settings_and_flags_and_spares_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("raw.csv")
    Anonymisation(bins={"up": 15}, k=11).save(tmp_path / "saved.json")

    def run(*flags):
        return CliRunner().invoke(app, ["anonymize", "raw.csv", *flags])

    assert "fewer than 11" in str(run("--out", "out.csv", "--settings", "saved.json").exception)
    assert "k = 10" in run("--out", "out.csv", "--settings", "saved.json", "--k", "3").stdout
    assert "would be overwritten" in str(run("--out", "raw.csv").exception)
