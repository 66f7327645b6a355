"""Past a limit, an input is refused for that reason, in a process that has little memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

REASONS = {
    "a huge roster": "more than 8,388,608 bytes",
    "an endless roster": "more than 8,388,608 bytes",
    "a deep roster": "recursion limit",
    "huge settings": "more than 8,388,608 bytes",
    "deep settings": "cannot be read as TOML",
    "a huge key": "more than 8,388,608 bytes",
    "a huge secret": "more than 8,388,608 bytes",
    "a huge watch-list": "more than 536,870,912 bytes",
    "huge weights": "safetensors has more than",
    "a huge architecture": "the most is 4,000,000",
    "a huge classifier": "safetensors has more than",
    "a long order": "at most 1048576 bytes",
    "a deep order": "recursion limit",
    "a long offer": "at most 1048576 bytes",
    "a huge sum": "less than or equal to 4194304",
    "huge public keys": "limit of 256 MiB",
    "a long encrypted header": "damaged or something else",
    "a ciphertext bomb": "over 2 times its size",
    "a bomb within a ciphertext": "is damaged",
    "endless Parquet rows": "1,000 times its size",
    "a repeated Parquet text": "256 MiB of text",
    "a Parquet page that lies": "1,000 times its size",
    "a gzip bomb": "line of more than 8,000,000",
    "a wide table": "more than 2,000 columns",
    "deep JSON lines": "more than 16 deep",
    "a long stream message": "more than 4,000,000 bytes",
    "a deep stream message": "recursion limit",
    "a stream message that multiplies": "8,000,000 values",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [
        sys.executable,
        Path(__file__).with_name("capped.py"),
        tmp_path_factory.mktemp("big"),
    ]
    # Each thread's stack counts against the cap.
    alone = os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env=alone, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("case", REASONS)
def test_it_is_refused_by_its_limit(outcomes, case):
    assert outcomes[case].startswith("refused: ")
    assert REASONS[case] in outcomes[case]


def test_the_cap_holds_and_every_case_is_judged(outcomes):
    assert outcomes["the cap itself"] == "out of memory"
    assert outcomes.keys() == {*REASONS, "the cap itself"}
