"""Throughput, delays and memory."""

import signal
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from benchmarks.stream import peers
from benchmarks.stream.rig import Rig, say
from cellward.edge.live.health import ROWS, SAVED
from cellward.edge.live.tracker import WINDOWS
from servers.replica import eventually

TURNS = 3
_CPU = "process_cpu_seconds_total"
_RECORDS_IN_TURN = 500_000
_STEADY_SECONDS = 20
_SOAK_TRAINING = {"budget": {"epsilon": 0.5}, "recipe": {"rounds": 20}}
_STAY = 120
"""Rows, so ten minutes at the usual rate."""


def speed(rig: Rig, rate: int | None) -> dict[str, Any]:
    load, window = rig.load, rig.run.model.architecture.window
    load.send_turns(2, time.time() - 10)
    if rate is None:
        # Half the load that the edge should bear, which is half of what a bare consumer reads.
        rate = round(peers.bare_consumer(rig.address, rig.topic, load.sent) / 4)
    say(f"Filling the windows, then measuring delays, at {rate:,} records a second.")
    with load.flowing(rate):
        eventually(lambda: load.sent > (window + 10) * load.subscribers, "full windows", 3600)
        steady = _delays(rig, lambda: time.sleep(_STEADY_SECONDS))
        rig.start_training()
        training = _delays(rig, lambda: eventually(rig.trained, "the training", 900))
    training["rounds"] = rig.events("contributed")
    _catch_up(rig)

    say("Timing the edge and its peers in turns.")
    polls, clock = max(_RECORDS_IN_TURN // load.subscribers, 1), time.time()
    rates: dict[str, list[float]] = {"edge": [], "bare_consumer": [], "per_message": []}
    for turn in range(TURNS):
        records, scored, spent = (
            polls * load.subscribers,
            rig.edge.count(WINDOWS),
            rig.edge.count(_CPU),
        )
        rig.edge.process.send_signal(signal.SIGSTOP)
        load.send_turns(polls, clock + 5 * polls * turn)
        rates["bare_consumer"].append(peers.bare_consumer(rig.address, rig.topic, records))
        rates["per_message"].append(peers.per_message(rig.address, rig.topic, 1000, rig.run.model))
        rig.edge.process.send_signal(signal.SIGCONT)
        _catch_up(rig)
        rates["edge"].append(records / (rig.edge.count(_CPU) - spent))
        if rig.edge.count(WINDOWS) - scored != records:
            raise RuntimeError("the edge did not score one window for each record")
    best = {name: max(found) for name, found in rates.items()}
    return {
        "ratios": {
            f"edge_vs_{peer}": round(best["edge"] / best[peer], 2)
            for peer in ("bare_consumer", "per_message")
        },
        "records_per_cpu_second": {name: round(found) for name, found in best.items()},
        "delays": {"steady": steady, "training": training},
        "peak_megabytes": rig.megabytes("VmHWM"),
        "subscribers": load.subscribers,
    }


def soak(rig: Rig, minutes: float, rate: int | None) -> dict[str, Any]:
    """Subscribers come and go, and three trainings share the budget."""
    load, samples = rig.load, []
    load.stay, rate = _STAY, rate or rig.load.subscribers // 5
    with load.flowing(rate):
        began = time.monotonic()
        for sample in range(1, 21):
            time.sleep(max(began + 3 * minutes * sample - time.monotonic(), 0))
            if sample in (4, 9, 14):
                rig.start_training(label=str(sample), **_SOAK_TRAINING)
            state = rig.federation.state("measured")
            samples.append(
                {
                    "minute": round(minutes * sample / 20, 1),
                    "megabytes": rig.megabytes("VmRSS"),
                    "disk_megabytes": round(
                        sum(f.stat().st_size for f in state.glob("*.sqlite*")) / 1e6
                    ),
                    "models": rig.events("model kept", "model refused"),
                    "tracked": int(rig.edge.count("cellward_subscribers")),
                }
            )
            say(str(samples[-1]))
    _catch_up(rig)
    return {
        "records_per_second": round(load.sent / (60 * minutes)),
        "subscribers_seen": round(load.subscribers + load.sent / _STAY),
        "edge_events": Counter(entry["event"] for entry in rig.federation.events("measured")),
        "peak_megabytes": rig.megabytes("VmHWM"),
        "samples": samples,
    }


def _catch_up(rig: Rig) -> None:
    """Until every record is scored, and its checkpoint on disk."""
    eventually(lambda: rig.edge.count(SAVED) >= rig.load.sent, "the edge to catch up", 900)


def _delays(rig: Rig, wait: Callable[[], object]) -> dict[str, Any]:
    """From the making of a record until it was scored, by the edge's own histogram."""
    before, began = rig.edge.metrics(), time.monotonic()
    wait()
    after, seconds = rig.edge.metrics(), time.monotonic() - began
    rows = after[ROWS] - before[ROWS]
    within = {
        float(limit): (after[limit] - before[limit]) / rows for limit in after if limit[0].isdigit()
    }
    return {
        "records_per_second": round(rows / seconds),
        "share_within_250_ms": round(within[0.25], 4),
        "p99_at_most_seconds": min((at for at in within if within[at] >= 0.99), default=None),
        "cpu_share": round((after[_CPU] - before[_CPU]) / seconds, 2),
    }
