"""Encrypted classification and training, on synthetic tables, on one core.

A time covers both sides and their messages: encrypting, answering and decrypting.
"""

import argparse
import json

from benchmarks.encrypted import inference, training


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks encrypted", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args(arguments)
    small, deep = inference.measure(7, [7], repeats=5), inference.measure(69, [50] * 3, repeats=1)
    figures = {
        "data": "synthetic",
        "single_record_s": inference.single_record_seconds(),
        "batch_us_per_record": 1e6 * small.seconds / small.batch,
        "deep_ms_per_record": 1e3 * deep.seconds / deep.batch,
        "agreement": min(small.agreement, deep.agreement),
        **{f"small_{name}": value for name, value in small._asdict().items()},
        **{f"deep_{name}": value for name, value in deep._asdict().items()},
        **training.measure(),
    }
    if options.json:
        print(json.dumps(figures, indent=2))
    else:
        for name, value in figures.items():
            print(f"{name:<32}{value:.6g}" if isinstance(value, float) else f"{name:<32}{value}")
