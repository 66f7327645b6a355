"""No subscriber's rows may decide whether a running edge can read its files."""

import json

import polars as pl
import pytest

from cellward.edge.source import Files, FileSource
from cellward.errors import CellwardError
from cellward.federation.journal import Journal
from tests.edge.rig import FEATURES, Refused, count

ODD = "000000000000099"
FAULTS = {
    "text for a number": {"up": "13/0"},
    "a doubtful decimal mark": {"up": "1,234"},
    "no time": {"time": "soon"},
    "a time after 2200": {"time": "2999-01-01T00:00:00Z"},
    "a percentage, with a date among seconds": {"time": "2023-11-14 22:13:20", "up": "5%"},
    "a mangled identifier": {"imsi": "8.64E+15"},
    "a long identifier": {"imsi": "9" * 300},
    "no label": {"label": "-1"},
    "a doubtful label": {"label": "PortScan"},
    "a clock that stands still": {"time": "1700000000"},
}


def write_points(table, path):
    tags = ["time", "imsi", "cell", "label"]
    table.unpivot(index=tags, variable_name="_field", value_name="_value").write_csv(path)


def write_reports(table, path):
    """One line holds the rows of all subscribers."""
    path.write_text(json.dumps({"ue_list": table.to_dicts()}) + "\n")


WRITERS = {
    "data.csv": pl.DataFrame.write_csv,
    "data.parquet": pl.DataFrame.write_parquet,
    "points.csv": write_points,
    "reports.jsonl": write_reports,
}


@pytest.fixture
def table(make_table):
    return make_table(subscribers=40, rows=60).cast(pl.String)


@pytest.fixture
def with_fault(table, make_table):
    """The table with one more subscriber, whose rows come first."""

    def add(fault):
        odd = make_table(subscribers=1, rows=3000).cast(pl.String).with_columns(imsi=pl.lit(ODD))
        changes = {name: pl.lit(value) for name, value in FAULTS[fault].items()}
        return pl.concat([odd.with_columns(**changes), table])

    return add


def faults(journal):
    return journal.registry.get_sample_value("cellward_data_faults")


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fault", FAULTS)
def test_bad_rows_of_one_subscriber_leave_the_others_as_they_were(
    table, with_fault, fault, name, tmp_path, caplog
):
    WRITERS[name](table, path := tmp_path / name)
    files, journal = Files(files=[path]), Journal(tmp_path)
    source, before = FileSource(files, journal), files.read()
    assert source.read().frame().equals(before.frame())
    assert (faults(journal), caplog.text) == (0, "")

    WRITERS[name](with_fault(fault), path)
    with pytest.raises(CellwardError):
        files.read()
    after = source.read()
    assert after.frame().filter(pl.col("entity") != ODD).equals(before.frame())
    assert list(after.gaps[:40]) == list(before.gaps)
    assert faults(journal) > 0
    assert "cellward doctor" in caplog.text


@pytest.mark.parametrize("form", [None, "%d/%m/%Y %H:%M:%S"])
def test_one_subscribers_spelling_of_times_changes_no_others(table, with_fault, form, tmp_path):
    def write(rows):
        rows.with_columns(pl.col("time").str.strip_prefix("170000")).write_csv(path)

    path = tmp_path / "data.csv"
    write(table)
    source = FileSource(Files(files=[path], columns={"time_format": form}), Journal(tmp_path))
    before = source.read().frame()
    spelled = pl.lit("14/11/2023 22:13:20" if form else "2023-11-14 22:13:20")
    write(pl.concat([table.head(1).with_columns(time=spelled, imsi=pl.lit(ODD)), table]))
    after = source.read().frame()
    assert after.height == before.height + 1
    assert after.filter(pl.col("entity") != ODD).equals(before)


@pytest.mark.parametrize("fault", ["text for a number", "a clock that stands still"])
def test_bad_rows_of_one_subscriber_do_not_flip_the_reply(rig, table, with_fault, fault, tmp_path):
    table.write_csv(path := tmp_path / "data.csv")
    files = Files(files=[path], columns={"features": FEATURES})
    rig.start(files=files, budget={"epsilon": 100}, edges_per_subscriber=1)
    with_fault(fault).write_csv(path)
    assert rig.ask(count(0.1))[0] == pytest.approx(40, abs=0.6)


def test_files_without_one_readable_row_cost_nothing_and_stop_a_start(rig, table, tmp_path):
    table.write_csv(path := tmp_path / "data.csv")
    rig.start(files=(files := Files(files=[path], columns={"features": FEATURES})))
    table.with_columns(time=pl.lit("soon")).write_csv(path)
    with pytest.raises(Refused, match="failed"):
        rig.ask(count(20))
    assert not rig.ledger.plans()
    assert "a bad value in every row" in rig.events("refused")[0]["reason"]
    with pytest.raises(CellwardError, match="line 2, column 'time'"):
        rig.start(files=files)
