"""Start the servers, stop them and delete their data, or run a live federation on them."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from servers.broker import Broker
from servers.database import Database
from servers.process import HOME

parser = argparse.ArgumentParser(prog="python -m servers", description=__doc__)
parser.add_argument("action", choices=["start", "stop", "live"])
action = parser.parse_args().action
for server in (Database.shared(), Broker.shared()):
    if action == "stop":
        server.kill()
    if not server.pid:
        shutil.rmtree(server.folder, ignore_errors=True)
    if action != "stop":
        server.start()
        print(f"{server.name} listens on {server.address()}")

if action == "live":
    from servers.live import show

    folder = Path(tempfile.mkdtemp(prefix="live-", dir=HOME))
    outcome = show(folder, Broker.shared(), Database.shared(), print)
    print(f"\nThe webhook's first event:\n{json.dumps(outcome.webhook[0], indent=2)}")
    print(f"\nThe Nnwdaf subscriber's first:\n{json.dumps(outcome.nnwdaf[0], indent=2)}")
    print(f"\nSettings, logs and state are in {folder}.")
