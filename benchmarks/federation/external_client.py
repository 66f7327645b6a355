"""One edge of the baseline. Run in the parties' folder, with upstream's ExternalIO on the path."""

import sys
from array import array
from importlib import import_module
from pathlib import Path


def main(edge: int, chunk: int, port: int) -> None:
    values = array("q", Path("values").read_bytes()).tolist()
    client = import_module("client").Client(["127.0.0.1"] * 3, port, edge)
    # In one piece the client would take quadratic time.
    for start in range(0, len(values), chunk):
        client.send_private_inputs(values[start : start + chunk])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
