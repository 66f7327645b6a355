"""Wall time and peak memory of the commands, on synthetic CSV files in NCSRD's 58 columns."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

_SIZES = {"small": (30, 10), "ncsrd": (1000, 61), "ten_times": (10_000, 61)}
"""Subscribers and minutes."""


def main(arguments: list[str]) -> None:
    argparse.ArgumentParser(prog="python -m benchmarks commands", description=__doc__).parse_args(
        arguments
    )
    found = {"help": min((_timed("--help") for _ in range(3)), key=lambda run: run["seconds"])}
    for name, (subscribers, minutes) in _SIZES.items():
        with TemporaryDirectory() as scratch:
            data, run, scores = (Path(scratch, part) for part in ("in.csv", "run", "scores.csv"))
            _timed("generate", "--subscribers", subscribers, "--minutes", minutes, "--out", data)
            with data.open("rb") as file:
                rows = sum(1 for _ in file) - 1
            found[f"train_{name}"] = _timed("train", data, "--out", run) | {"rows": rows}
            if name == "small":  # The first call may compile.
                _timed("score", run, data, "--out", scores)
            found[f"score_{name}"] = _timed("score", run, data, "--out", scores) | {"rows": rows}
    print(json.dumps(found, indent=2))


def _timed(*arguments: object) -> dict[str, float]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "cellward", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    seconds = round(time.perf_counter() - started, 2)
    return {"seconds": seconds, "peak_megabytes": round(usage.ru_maxrss * 1024 / 1e6)}
