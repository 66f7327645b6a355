import json

import pytest

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns, Mapping
from tests.telemetry.messages import read_messages


def stream(*messages, **flags):
    return read_messages([json.dumps(message).encode() for message in messages], Columns(**flags))


def srsran(time, *ues):
    containers = [
        {
            "ue_container": {
                "pci": pci,
                "rnti": rnti,
                "dl_brate": rate,
                "ul_brate": 1,
                "ta_ns": "n/a",
            }
        }
        for pci, rnti, rate in ues
    ]
    return {
        "timestamp": time,
        "cell_metrics": {"errors": 0},
        "event_list": [],
        "ue_list": containers,
    }


def test_srsran_gives_a_row_for_each_ue(read):
    messages = [srsran(1.5), srsran(2.5, (1, 17921, 7), (1, 17922, 8)), srsran(3.5, (1, 17921, 9))]
    telemetry = read("\n\n".join(map(json.dumps, messages)), name="gnb.log")
    assert (telemetry.mapping.profile, telemetry.subscribers) == ("srsran", ("1/17921", "1/17922"))
    assert telemetry.values.tolist() == [[7, 1], [9, 1], [8, 1]]
    assert telemetry.time.tolist() == [2_500_000, 3_500_000, 2_500_000]


def test_one_rnti_in_two_cells_is_two_subscribers():
    assert stream(srsran(1, (1, 70, 7), (2, 70, 8), (2, 71, 9))).subscribers == (
        "1/70",
        "2/70",
        "2/71",
    )


def test_an_older_run_names_the_cell_only_where_two_cells_use_the_rnti(read):
    table = "time,rnti,pci,x\n0,70,1,1\n0,70,2,1\n0,71,2,1\n"
    stored = read(table).mapping.model_dump(exclude={"gap_rule", "rnti_with_cell"})
    assert read(table, Mapping(**stored)).subscribers == ("1/70", "2/70", "71")


def test_amarisoft_sums_traffic_over_carriers_and_keeps_the_primary_cell():
    cells = [
        {"cell_id": 2, "dl_bitrate": 10, "ul_bitrate": 1, "cqi": 15},
        {"cell_id": 1, "dl_bitrate": 5, "cqi": 3},
    ]
    ue = {"ran_ue_id": 1, "amf_ue_id": 100, "rnti": 70, "cells": cells}
    message = {"message": "ue_get", "time": 12.5, "utc": 1723896001.5, "ue_list": [ue]}
    telemetry = stream(message, features=("dl_bitrate", "ul_bitrate", "cqi"))
    assert (telemetry.mapping.profile, telemetry.time[0]) == ("amarisoft", 1723896001_500000)
    assert telemetry.frame().drop("time").rows() == [("100", 15, 1, 15, "2")]


def test_messages_by_column_keep_every_digit_of_an_identifier():
    telemetry = stream(
        {"_time": [0, 0], "imeisv": [9007199254740993, "0012"], "ul_bitrate": [1, 2.5]},
        {"_time": 5, "imeisv": ["0012"], "ul_bitrate": ["3"]},
    )
    assert telemetry.mapping.profile == "privateer"
    assert telemetry.subscribers == ("0012", "9007199254740993")
    assert telemetry.values.tolist() == [[2.5], [3], [1]]


def test_nested_and_late_keys_are_columns():
    rows = [{"t": n, "ue": {"id": "a"}, "x": n, "tags": ["p"]} for n in range(300)]
    telemetry = stream(*rows, rows[0] | {"t": 300, "label": True})
    assert (telemetry.subscribers, telemetry.attack.sum()) == (("a",), 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x": 1', "not JSON"),
        ("7", "not a JSON object"),
        ('{"t": [1, 2], "x": [1]}', "from 1 to 2 values"),
        ('{"a":' * 17 + "1" + "}" * 17, "nested more than 16"),
        ("[" * 100_000, "recursion limit"),
        ('{"t": 2, "x": "high"}', "column 'x': 'high'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_message_is_refused_with_its_line(read, line, cause):
    with pytest.raises(CellwardError, match=f"line 2.*{cause}"):
        read('{"t": 1, "x": 1}\n' + line, name="rows.jsonl")


def test_an_indented_array_reads_as_its_lines(read):
    records = [{"time": 5 * n, "imsi": "a", "x": n} for n in range(3)]
    indented = read(json.dumps(records, indent=2), name="rows.json")
    assert indented.frame().equals(stream(*records).frame())
