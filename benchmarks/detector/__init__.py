"""Private training and scoring against Opacus, JAX, PyTorch and ONNX Runtime."""

import argparse
import json
import os


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks detector", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures as one object")
    parser.add_argument("--threads", type=int, default=1, help="cores for every contender")
    parser.add_argument("--model", choices=["privateer", "default", "untuned"], default="privateer")
    options = parser.parse_args(arguments)
    cores = sorted(os.sched_getaffinity(0))
    if not 1 <= options.threads <= len(cores):
        parser.error(f"--threads must be from 1 to {len(cores)} on this machine")
    # JAX has no setting for its threads: it counts the cores it may use when it is imported.
    os.sched_setaffinity(0, cores[-options.threads :])
    os.environ["JAX_PLATFORMS"] = "cpu"
    from benchmarks.detector.race import race, table

    figures = race(options.model, options.threads)
    print(json.dumps(figures) if options.json else table(figures))
