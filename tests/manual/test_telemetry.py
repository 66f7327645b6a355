import polars as pl

from cellward.studies.run import Run
from tests.manual.pages import follow, quickly, sections


def test_a_testbeds_own_export_is_studied(make_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, attackers in ("lab.csv", 0), ("lab-attacks.csv", 2):
        make_table(6, 600, attackers, seed=attackers).select(
            pl.from_epoch("time").dt.to_string("%d/%m/%Y %H:%M:%S").alias("Logged"),
            pl.format("quectel-{}", pl.col("imsi").cast(int)).alias("Modem"),
            (pl.col("up") / 1000).alias("UL Throughput (Mbps)"),
            (-80 - pl.col("retries") % 20).alias("RSRP (dBm)"),
            tx_bytes=pl.col("up").cum_sum().over("imsi"),
            Scenario=pl.col("label").replace_strict({0: "normal", 1: "Port Scan"}),
        ).write_csv(name)
    shown = sections()["telemetry.md#your-own-table"][0][1]
    assert shown.splitlines()[0] == (tmp_path / "lab.csv").read_text().splitlines()[0]
    assert "2 of 2" in quickly("telemetry.md#your-own-table", train="--rounds 5")
    mapping = Run.open("run").record.mapping
    assert (mapping.counters, mapping.max_gap) == (("tx_bytes",), 15)


def test_python_reads_rows_and_windows(make_table, tmp_path):
    make_table(2, 30).select("time", "imsi", ul="up", dl="down").write_csv(tmp_path / "kpis.csv")
    assert follow("telemetry.md#in-python", tmp_path) == "['entity', 'time', 'ul', 'dl'] 14\n"
