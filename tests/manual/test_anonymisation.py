import polars as pl

from tests.manual.pages import quickly


def test_both_copies_hold_no_identifier(make_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    number = pl.col("imsi").cast(int)
    raw = make_table(60, 20).with_columns(
        imeisv=pl.format("864284040{}", pl.col("imsi").str.tail(7)),
        age=pl.when(number == 0).then(99).otherwise(20 + number % 20),
    )
    raw.write_csv("telemetry.csv")
    assert "with 20 rows left out" in quickly("anonymisation.md#anonymisation")
    plain, coarse = pl.read_csv("shared.csv", infer_schema=False), pl.read_parquet("shared.parquet")
    for copy in plain, coarse:
        assert not any(value in copy.write_csv() for value in {*raw["imsi"], *raw["imeisv"]})
    assert plain["imeisv"].n_unique() == 60
    assert (set(coarse["imeisv"]), set(coarse["age"])) == ({"86428404"}, {20, 30})
    assert (tmp_path / "pseudonyms.key").exists()
