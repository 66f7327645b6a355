"""`python -m servers start|stop`. Stopping also deletes their data."""

import argparse
import shutil

from servers.broker import Broker
from servers.database import Database

parser = argparse.ArgumentParser(prog="python -m servers", description=__doc__)
parser.add_argument("action", choices=["start", "stop"])
action = parser.parse_args().action
for server in (Database.shared(), Broker.shared()):
    if action == "stop":
        server.kill()
    if not server.pid:
        shutil.rmtree(server.folder, ignore_errors=True)
    if action == "start":
        server.start()
        print(f"{server.name} listens on {server.address()}")
