"""One replica of a live edge: its parts, put together."""

import ctypes
import gc
import logging
import signal
import sys
import time
from contextlib import closing
from functools import partial

from cellward.alerts.context import Context, context_of
from cellward.alerts.incidents import Incident
from cellward.alerts.service import alerting
from cellward.edge.live.archive import Archive
from cellward.edge.live.checkpoints import Checkpoints
from cellward.edge.live.describing import Describer
from cellward.edge.live.detector import Detector
from cellward.edge.live.health import Health
from cellward.edge.live.leader import Leader
from cellward.edge.live.masking import Mask
from cellward.edge.live.parcels import Post
from cellward.edge.live.pipeline import Pipeline
from cellward.edge.live.settings import Live
from cellward.edge.live.stores import record_losses, watch_stores
from cellward.edge.live.watch import Choice, Reporter
from cellward.edge.service import EdgeSettings
from cellward.errors import CellwardError
from cellward.federation.kit import Kit
from cellward.federation.monitor import monitoring
from cellward.privacy import accounting
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.streams.feed import Feed
from cellward.telemetry.streams.influx_feed import InfluxFeed
from cellward.telemetry.streams.kafka_feed import KafkaFeed
from cellward.telemetry.streams.places import Topic


def run_live_edge(settings: EdgeSettings, trained: Mapping | None, first: Detector | None) -> None:
    """Serve until SIGTERM or SIGINT. `trained` and `first` come from the run, if there is one."""
    live, state, health = settings.live, settings.state, Health()
    assert live
    mapping, kit = live.mapping(trained), _kit(settings)
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    mask = Mask(live.anonymise, mapping, state) if live.anonymise else None
    record_losses(state)
    checkpoints = Checkpoints(state, layout(live, mapping, mask))
    archive = Archive(checkpoints.database, mapping, live.keep)
    choice: Choice | None = None

    def context(incident: Incident) -> Context | None:
        if choice and (detector := choice.detector) and (rows := archive.around(incident)):
            return context_of(incident, rows, detector.model, detector.threshold.of(incident.cell))
        return None

    with (
        monitoring(settings, health),
        alerting(settings.alerts, state, settings.name, context) as store,
    ):
        choice = Choice(state, mapping.features, store, first)
        choice.refresh()
        describer = Describer(mapping, settings.threats, lambda: choice.detector)
        post = Post(live, mapping, checkpoints, store, describer)
        silence = live.silence(mapping) + live.checkpoint_seconds
        leader = Leader(settings, kit, health, store, checkpoints, archive, post, silence)
        leader.try_to_lead()
        health.repeat("check of the stores", partial(watch_stores, store, checkpoints.database), 2)
        health.repeat("election", leader.try_to_lead, 1)
        health.repeat("choice of a model", choice.refresh, 0.5)
        health.repeat("status report", Reporter(store, health, choice, leader.privacy).report, 2)
        health.repeat("return of free memory", _return_free_memory, 10)
        _favour_the_loop()
        with closing(_connect(settings, live, mapping, health, leader)) as feed:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: health.stopping.set())
            Pipeline(live, feed, checkpoints, archive, health, lambda: choice.detector, mask).run()


def layout(live: Live, mapping: Mapping, mask: Mask | None) -> dict[str, object]:
    """The settings without which the stored state would mean something else."""
    source = live.source
    return {
        "source": source.name if isinstance(source, Topic) else [source.database, source.name],
        "keyed": live.keyed,
        "features": mapping.features,
        "counters": mapping.counters,
        "anonymise": mask and mask.mark,
    }


def _kit(settings: EdgeSettings) -> Kit | None:
    if settings.detects_alone:
        return None
    kit = Kit(settings)
    accounting.gaussian_cost(1, 1e-5).epsilon(1e-5)  # Importing SciPy later would stall the loop.
    return kit


def _favour_the_loop() -> None:
    """The loop gives up the interpreter some hundred times a batch, and must get it back soon."""
    sys.setswitchinterval(0.0002)
    gc.collect()
    gc.freeze()


def _return_free_memory() -> None:
    """glibc would keep, for each thread, the most that a training or a backlog ever took."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _connect(
    settings: EdgeSettings, live: Live, mapping: Mapping, health: Health, leader: Leader
) -> Feed:
    """Waits for a broker that is down."""
    if not isinstance(live.source, Topic):
        return InfluxFeed(
            live.source,
            mapping,
            health.notes,
            lateness=live.lateness(mapping),
            leading=lambda: leader.journal is not None,
        )
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # It logs each of its retries.
    while True:
        try:
            return KafkaFeed(
                live.source,
                mapping,
                health.notes,
                group=live.group or f"cellward-{settings.name}",
                keyed=live.keyed,
                session_seconds=live.session_seconds,
            )
        except CellwardError as error:
            health.report("source", str(error))
            time.sleep(1)
