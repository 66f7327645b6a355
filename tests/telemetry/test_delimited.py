import gzip

import pytest

from cellward.errors import CellwardError
from cellward.telemetry import text
from cellward.telemetry.source import MAX_COLUMNS, MAX_LINE

CLEAN = """epoch,imsi,ul_rate,snr,note,label
1725632721.5,001010000000001,4789,1.25,ok,0
1725632721.5,8642840401612301,12,-3.125,ok,1
1725632726.5,001010000000001,0,20,ok,0
"""
HEADER, BODY = CLEAN.split("\n", 1)
SAME = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("1.25", '"1,25"').replace("-3.125", '"-3,1250"'),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "capitals and words": HEADER.upper().replace("_", " ") + "\n" + BODY,
    "title": "KPIs of site 7, north\n\n" + CLEAN,
    "padded title": "KPIs,,,,,\nExported,2024-09-06,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("1\n", "1\n\n  \n,,,,,\n") + "\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "line break in a note": CLEAN.replace("ok", '"a,\n""b"""'),
    "reversed rows": "\n".join([HEADER, *reversed(BODY.split())]),
    "reversed columns": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
    "twice": CLEAN + BODY,
}


@pytest.mark.parametrize("block", [7, text.BLOCK])
@pytest.mark.parametrize("name", SAME)
def test_other_spellings_give_the_clean_result(read, monkeypatch, name, block):
    clean = read(CLEAN)
    monkeypatch.setattr(text, "BLOCK", block)
    assert read(SAME[name], clean.mapping).frame().equals(clean.frame())
    assert read(SAME[name]).frame().rows() == clean.frame().rows()


def test_the_clean_file_is_read_as_written(read):
    telemetry = read(gzip.compress(CLEAN.encode()), name="table [1].CSV.GZ")
    assert telemetry.subscribers == ("001010000000001", "8642840401612301")
    assert telemetry.mapping.features == ("snr", "ul_rate")
    assert telemetry.values.tolist() == [[1.25, 4789], [20, 0], [-3.125, 12]]
    assert telemetry.time.tolist() == [1725632721500000, 1725632726500000, 1725632721500000]
    assert telemetry.notes == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("4789", "4,789"), "line 2: 7 fields"),
        (CLEAN + "1725632731.5,0010", "line 5: 2 fields"),
        (CLEAN.replace("ok,1", '5",1'), "line 3: a quote is never closed"),
        (
            "Title\n\n" + CLEAN.replace("ok", '"a\nb"').replace(",20,", ",x,"),
            "line 8, column 'snr'",
        ),
        ("run,x\na,1\nb,2\nTotal,3\n", "line 4: a row of totals"),
        (BODY, "no header"),
        (HEADER, "no rows"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("note", "snr"), "2 columns are called 'snr'"),
        (",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)), "more than 2,000 columns"),
        (CLEAN + "1" * (MAX_LINE + 1), "a line of more than"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_a_damaged_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(CellwardError, match=cause):
        read(content)


@pytest.mark.parametrize("name", ["cut.csv.gz", "cut.parquet"])
def test_a_truncated_archive_is_refused(read, name):
    with pytest.raises(CellwardError, match="cannot be read"):
        read(gzip.compress(CLEAN.encode())[:-12], name=name)
