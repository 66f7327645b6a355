"""Run the whole stack through seeded faults, and check that nothing was lost or doubled."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from servers.process import HOME

parser = argparse.ArgumentParser(prog="python -m servers.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="of the traffic and the faults")
parser.add_argument("--kills", type=int, default=50, help="at least")
parser.add_argument("--minutes", type=float, default=30, help="after which the run is ended")
parser.add_argument("--confined", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
if options.kills < 1:
    parser.error("--kills must be 1 or more")

if not options.confined:
    # In namespaces of its own, the run's disks and processes all end with it, however it ends.
    command = ["timeout", "--foreground", "--verbose", "--signal=KILL", f"{options.minutes}m"]
    command += ["unshare", "--map-root-user", "--mount-proc", "--pid", "--kill-child"]
    command += [sys.executable, "-um", "servers.faults", "--confined", *sys.argv[1:]]
    os.execvp(command[0], command)
else:
    from servers.faults.stack import Stack
    from servers.faults.verdict import checks
    from servers.faults.waves import Weather, schedule

    folder, began = Path(tempfile.mkdtemp(prefix="faults-", dir=HOME)), time.monotonic()
    print(f"Settings, logs and the parties' last state go to {folder}.")
    waves = schedule(options.seed, options.kills)
    with ExitStack() as held:
        stack = Stack(folder, options.seed, len(waves), held)
        for disk in stack.disks.values():
            held.callback(disk.keep)
        for child in stack.children.values():
            held.callback(child.kill)  # First, so that the copies are of files at rest.
        weather = Weather(stack)
        weather.recover()
        stack.start_dashboard()
        weather.recover()
        for number, wave in enumerate(waves, 1):
            print(f"{time.monotonic() - began:5.0f} s  {number} of {len(waves)}: {wave}")
            weather.inflict(wave, number)
        for what, count in sorted(weather.done.items()):
            print(f"{count:5} {what}")
        failed = False
        for subject, check in checks(stack):
            try:
                print(f"ok      {subject}: {check()}")
            except (AssertionError, TimeoutError) as error:
                print(f"FAILED  {subject}: {error}")
                failed = True
    print(f"It {'failed' if failed else 'passed'} after {time.monotonic() - began:.0f} s.")
    sys.exit(failed)
