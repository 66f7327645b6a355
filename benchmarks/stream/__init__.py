"""A live edge on the real broker: against loops that only read or score singly, and its delays."""

import argparse
import json


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks stream", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures as one object")
    parser.add_argument("--subscribers", type=int, default=100_000)
    parser.add_argument("--all-columns", action="store_true", help="send NCSRD's 58, and not 11")
    parser.add_argument("--rate", type=int, help="records a second while delays are measured")
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="measure memory instead")
    options = parser.parse_args(arguments)
    from benchmarks.stream.rig import rig
    from benchmarks.stream.trials import soak, speed

    with rig(options.subscribers, all_columns=options.all_columns) as ready:
        figures = (
            soak(ready, options.soak, options.rate) if options.soak else speed(ready, options.rate)
        )
    print(json.dumps(figures, indent=None if options.json else 2))
