"""The secure sum, a round and the MP-SPDZ check, each against what one would use otherwise."""

import argparse
import json
from importlib import import_module
from typing import Any

SIZE = 184_408
"""Values in an update: the weights of the PRIVATEER model."""
_PARTS = ("sums", "empty_round", "checked_sum", "scale")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks federation", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures on one line")
    parser.add_argument("--only", choices=_PARTS, action="append", help="run just this part")
    options = parser.parse_args(arguments)
    import_module("cellward")  # Turns Flower's usage reporting off, for child processes too.
    figures: dict[str, Any] = {"ratios": {}}
    for part in options.only or _PARTS:
        ratios, figures[part] = import_module(f"{__name__}.{part}").measure()
        figures["ratios"] |= {name: round(ratio, 2) for name, ratio in ratios.items()}
    print(json.dumps(figures, indent=None if options.json else 2))
