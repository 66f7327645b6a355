"""Time and memory of one embedded sum as the edges grow from 10 to 1,000."""

import time
import tracemalloc
from typing import Any

from benchmarks.federation.updates import error_of, secure_mean
from cellward.mpc.embedded import embedded_federation


def measure() -> tuple[dict[str, float], dict[str, Any]]:
    details = {}
    for edges in (10, 100, 1000):
        parties = embedded_federation([f"edge-{n}" for n in range(edges)])
        start = time.process_time()
        error_of(secure_mean(*parties))
        seconds = time.process_time() - start
        tracemalloc.start()  # It slows the sum, so it gets a run of its own.
        secure_mean(*parties)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        details[f"{edges} edges"] = {
            "cpu_ms_per_edge": round(1000 * seconds / edges, 2),
            "peak_megabytes": round(peak / 1e6, 1),
        }
    return {}, details
