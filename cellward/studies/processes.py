"""A study's federation as real services: seven or more processes, with TLS between them."""

import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import get_args

from cellward.aggregator.job import Job
from cellward.aggregator.store import ModelStore
from cellward.detector.model import Model
from cellward.detector.order import Task
from cellward.detector.presets import Preset
from cellward.edge.recovery import LEDGER
from cellward.errors import CellwardError
from cellward.federation.audit import AUDIT_LOG
from cellward.federation.binding import SumEngine
from cellward.mpc.confinement import loopback_network
from cellward.mpc.installation import Installation, last_line
from cellward.studies.dealing import Deal
from cellward.studies.loopback import LoopbackFederation
from cellward.studies.progress import Progress
from cellward.studies.run import ledger_path
from cellward.telemetry.mapping import NONE
from cellward.telemetry.table import Telemetry

_MOST_EDGES = 16
_STALL_SECONDS = 600


def federate_processes(
    job: Job,
    telemetry: Telemetry,
    deal: Deal,
    engine: SumEngine,
    run: Path,
    progress: Progress,
    calibrated: Callable[[float | None], None],
) -> Model:
    """Train `job`, and leave the edges' ledgers and every party's audit log in `run`."""
    if not job.private or job.overlap > 1 or not 2 <= job.edges <= _MOST_EDGES:
        raise CellwardError(
            f"Services train privately, on subscribers dealt to 2 to {_MOST_EDGES} edges: "
            "use `cellward train` for anything else."
        )
    progress.stage("Starting the services")
    edges = [f"edge-{number + 1}" for number in range(job.edges)]
    with ExitStack() as stack:
        party: dict[str, object] = {}
        if engine == "mpspdz":
            Installation.find()
            party["launcher"] = stack.enter_context(loopback_network())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cellward-")))
        federation = stack.enter_context(LoopbackFederation(scratch / "kits", edges))
        for trustee in federation.roster.of("trustee"):
            federation.configure(trustee.name, cohort=job.edges, engine=engine, mpspdz=party)
        for number, edge in enumerate(edges):
            _set_up_edge(federation, edge, job, telemetry.take(deal.edge == number))
        _set_up_aggregator(federation, job, engine)
        for member in federation.roster.members:
            federation.start(member.name)

        _follow(federation, job.recipe.rounds, progress)
        for number, edge in enumerate(edges):
            ledger_path(run, number).parent.mkdir(exist_ok=True)
            shutil.copyfile(federation.state(edge) / LEDGER, ledger_path(run, number))
        (run / "audit").mkdir()
        for name in federation.processes:
            shutil.copyfile(federation.state(name) / AUDIT_LOG, run / "audit" / f"{name}.jsonl")
        store = ModelStore(federation.state("aggregator"))
        if job.shared_threshold:
            calibrated(store.version(1).threshold)
        return Model.load(store.folder(1))


def _set_up_edge(federation: LoopbackFederation, name: str, job: Job, own: Telemetry) -> None:
    path = federation.folder / name / "telemetry.parquet"
    replace(own, cell=None, kind=None).frame().write_parquet(path)
    columns = {
        "time": "time",
        "entity": "entity",
        "label": NONE if own.attack is None else "attack",
        "cell": NONE,
        "features": job.features,
        "counters": [],
        **({"max_gap": own.mapping.max_gap} if own.gaps is None else {}),
    }
    policy = {
        "budget": job.budget.model_dump(),
        "edges_per_subscriber": job.overlap,
        "tasks": get_args(Task),
        "most_rounds": job.releases,
        "reply_seconds": 0.01,  # One owner runs all parties, so there is nothing to hide from.
        "cohort": job.edges,
        "largest_clip": job.recipe.clip,
        "largest_model": job.architecture.size,
        "longest_window": job.architecture.window,
        "most_steps": job.recipe.local_steps,
    }
    federation.configure(name, data={"files": [path.name], "columns": columns}, policy=policy)


def _set_up_aggregator(federation: LoopbackFederation, job: Job, engine: SumEngine) -> None:
    preset = federation.folder / "aggregator" / "preset.json"
    Preset(architecture=job.architecture, recipe=job.recipe).save(preset)
    training = {
        "features": job.features,
        "preset": preset.name,
        "budget": job.budget.model_dump(),
        "partitioned": True,
        "shared_threshold": job.shared_threshold,
        "importance": job.importance,
    }
    summing = {"cohort": job.edges, "engine": engine}
    federation.configure("aggregator", sum=summing, training=training, edge_seconds=_STALL_SECONDS)


def _follow(federation: LoopbackFederation, rounds: int, progress: Progress) -> None:
    """Return once every edge has judged the finished model. On one machine nothing may fail."""
    edges = [edge.name for edge in federation.roster.of("edge")]
    seen, deadline = 0, time.monotonic() + _STALL_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.2)
        for name, process in federation.processes.items():
            if process.poll() is not None:
                said = last_line(federation.log(name).read_text()).removeprefix("error: ")
                raise CellwardError(f"The service {name} stopped. {said}")
        events = federation.events("aggregator")
        if len(events) > seen:
            seen, deadline = len(events), time.monotonic() + _STALL_SECONDS
        for event in events:
            if event["event"] in ("aborted", "declined", "cut short"):
                raise CellwardError(f"The training failed. {event['reason']}")
        if done := Counter(event.get("task") for event in events)["train"]:
            progress.stage("Training", done, rounds)
        if done == rounds:
            verdicts = {
                edge: event
                for edge in edges
                for event in federation.events(edge)
                if event["event"].startswith("model")
            }
            if len(verdicts) == len(edges):
                for edge, event in verdicts.items():
                    if event["event"] == "model refused":
                        progress.note(f"{edge} would not use the model. {event['reason']}")
                return
    raise CellwardError(f"The services made no progress for {_STALL_SECONDS} s.")
