from collections import Counter
from datetime import timedelta

import polars as pl
import pytest

from cellward import CellwardError
from cellward.edge.live.checkpoints import FILE, Checkpoints, content
from cellward.edge.live.masking import KEY, Mask, of_one_period
from cellward.privacy.anonymisation import Masking
from cellward.privacy.pseudonyms import Pseudonyms
from cellward.privacy.secret import read_secret
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.streams.decoding import decode
from cellward.telemetry.streams.feed import Batch, DeadLetter
from servers.replica import eventually


@pytest.fixture
def telemetry(make_table):
    return read_frame(make_table(subscribers=3, rows=1000), Columns())


def test_an_edge_finds_the_same_incidents_and_stores_no_raw_identifier(site, kafka, network):
    url = f"kafka://{kafka.address()}/{kafka.topic()}"
    site.play(network.rows, url)
    site.replica(url, anonymise={})
    eventually(lambda: (site.state / FILE).exists(), "the state")
    pseudonyms = Pseudonyms(read_secret(site.state / KEY))
    expected = {(pseudonyms.of(i.entity, i.start), i.start) for i in network.incidents.values()}
    eventually(lambda: {(i.entity, i.start) for i in site.incidents().values()} == expected, "them")

    with Checkpoints(site.state, {}).database.reading() as db:
        rows = [content(db, id) for (id,) in db.execute("SELECT id FROM segments").fetchall()]
    stored = "".join(part.write_csv() for part in rows).encode()
    stored += b"".join(path.read_bytes() for path in site.state.rglob("*") if path.is_file())
    assert rows
    assert not any(name.encode() in stored for name in network.rows["imeisv"].unique())
    with pytest.raises(CellwardError, match="anonymise"):
        Checkpoints(site.state, {"anonymise": None})


def test_rows_are_generalised_and_dead_letters_lose_their_text(telemetry, tmp_path):
    message = b'{"time": 1700000000, "imsi": "001011234567890", "cell": "4711", "up": 1234}'
    rows = decode([message], telemetry.mapping, Counter()).rows
    mask = Mask(Masking(bins={"up": 100}, prefixes={"cell": 2}), telemetry.mapping, tmp_path)
    masked = mask(Batch(rows, [DeadLetter(message, "'001011234567890' is no time", 0, 7)]))
    assert masked.rows.schema == rows.schema
    assert {"47", 1200.0} <= set(masked.rows.row(0))
    assert "001011234567890" not in f"{masked.rows.row(0)} {masked.dead}"
    assert masked.dead[0].offset == 7
    assert mask(Batch(rows.clear(), [])).rows.schema["entity"] == pl.String


def test_a_rule_that_cannot_apply_and_an_identifier_as_the_cell_are_refused(telemetry, tmp_path):
    with pytest.raises(CellwardError, match="bins for features"):
        Mask(Masking(bins={"age": 10}), telemetry.mapping, tmp_path)
    with pytest.raises(CellwardError, match="do not read it"):
        Mask(Masking(), telemetry.mapping.changed(cell="imsi"), tmp_path)


def test_a_training_reads_one_period_so_that_a_subscriber_is_one_unit(telemetry):
    hour, first = 3_600_000_000, int(telemetry.time[0])
    assert len(set(telemetry.time // hour)) > 1
    assert set(of_one_period(telemetry, timedelta(hours=1), first).time // hour) == {first // hour}
    assert not len(of_one_period(telemetry, timedelta(hours=1), 0).time)
