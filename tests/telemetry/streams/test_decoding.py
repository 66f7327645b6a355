import json
from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.telemetry.cleaning import clean
from cellward.telemetry.mapping import Columns
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode
from tests.telemetry.messages import read_messages

T = 1_700_000_000


def srsran(t):
    ues = [{"pci": 1, "rnti": n, "dl_brate": t * n, "ul_brate": 2.5, "ta_ns": "9"} for n in (7, 8)]
    return {"timestamp": T + t, "cell_metrics": {}, "ue_list": [{"ue_container": u} for u in ues]}


def amarisoft(t):
    cells = [{"cell_id": 1, "dl_bitrate": t, "ul_bitrate": 3}, {"cell_id": 2, "dl_bitrate": 5}]
    return {"utc": T + t + 0.5, "ue_list": [{"ran_ue_id": 1, "amf_ue_id": 4, "cells": cells}]}


def by_column(t):
    return {"_time": [T + t] * 2, "imeisv": [8642840401612301, "01"], "ul_bitrate": [t, None]}


def flat(t):
    return {"_time": f"2024-08-17 12:00:{t:02}", "imeisv": 8642840401612301, "ul_bitrate": t / 3}


def flat_text(t):
    return {"epoch": T + t, "imsi": "001", "ul": str(t), "dl": None if t else 1}


def encoded(*messages):
    return [json.dumps(message).encode() for message in messages]


GOOD = encoded(*map(flat, range(4)))
MAPPING = read_messages(GOOD, Columns()).mapping


@pytest.mark.parametrize("shape", [srsran, amarisoft, by_column, flat, flat_text])
def test_every_shape_reads_as_in_a_file(shape):
    messages = encoded(*map(shape, range(5)))
    wanted = read_messages(messages, Columns())
    rows, refused = decode(messages, wanted.mapping, Counter())
    found = clean(rows.drop(POSITION).cast({pl.String: pl.Categorical}), wanted.mapping, Counter())
    assert not refused
    assert found.frame().equals(wanted.frame())


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"\xff{", "not JSON"),
        (GOOD[0] + b"\n" + GOOD[1], "not JSON"),
        (b"7", "not a JSON object"),
        (*encoded(flat(9) | {"ul_bitrate": "fast"}), "not a plain number"),
        (*encoded(flat(9) | {"_time": 1e300}), "not a time"),
        (*encoded(flat(9) | {"_time": "9999-01-01 00:00:00"}), "between 1970 and 2200"),
        (*encoded(flat(9) | {"imeisv": None}), "has no 'imeisv'"),
        (*encoded(flat(9) | {"imeisv": "x" * 300}), "longer than"),
        (*encoded({f"k{n}": [[n]] for n in range(3000)}), "columns"),
        (*encoded(flat(9) | {f"k{n}": n for n in range(3000)}), "columns"),
        (b'{"a": "' + b"x" * 4_000_000 + b'"}', "more than 4,000,000 bytes"),
    ],
    ids=range(11),
)
def test_a_bad_message_is_named_and_harms_no_other(message, reason):
    rows, refused = decode([message, *GOOD], MAPPING, Counter())
    assert rows[POSITION].to_list() == [1, 2, 3, 4]
    assert list(refused) == [0]
    assert reason in refused[0]


def test_one_wild_time_leaves_the_other_rows_of_its_message():
    rows, refused = decode(encoded(by_column(1) | {"_time": [-5, T]}), MAPPING, Counter())
    assert (rows["entity"].to_list(), list(refused)) == (["01"], [0])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
KEYS = st.sampled_from([*flat(0), "UL-bitrate", "ue_list", "label", "attack_number", "^.*$", ""])


@given(st.lists(st.dictionaries(KEYS, VALUES), max_size=3), st.binary(max_size=20))
def test_no_message_can_stop_the_stream_or_change_anothers_rows(changes, noise):
    strange = [*encoded(*(flat(9) | change for change in changes)), noise]
    for others in (strange, strange[:-1]):
        rows, _ = decode([*others, *GOOD], MAPPING, Counter())
        own = rows.filter(pl.col(POSITION) >= len(others)).select("entity", "time", "feature 0")
        assert own.equals(decode(GOOD, MAPPING, Counter()).rows.select(own.columns))
