"""The aggregator as a service: train when a training is due, and offer the current model."""

import math
import shutil
import time
from contextlib import suppress
from typing import NoReturn

from flwr.app import Message

from cellward.aggregator.app import server_app
from cellward.aggregator.checkpoints import Checkpoints
from cellward.aggregator.durable import LONGEST_PAUSE, DurableRounds
from cellward.aggregator.job import Job
from cellward.aggregator.planning import OUTLOOK, Planned, Schedule, plan_training
from cellward.aggregator.settings import AggregatorSettings
from cellward.aggregator.store import ModelStore, Version
from cellward.detector import reply_times
from cellward.detector.model import Model
from cellward.detector.offer import Offer
from cellward.detector.optimiser import Optimiser
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.federation.fleet.door import Visitor
from cellward.federation.fleet.superlink import FleetGrid, superlink
from cellward.federation.grid import serve
from cellward.federation.journal import Journal, open_journal
from cellward.federation.kit import Kit
from cellward.mpc.link import RemoteTrustee
from cellward.mpc.secure_sum import SecureSum
from cellward.privacy.ledger import BudgetSpent

_IDLE_SECONDS = 0.2
_FIRST_PAUSE = 2.0
# An edge does not say whether it kept a model, and it may have lacked the data to check it.
_OFFER_AGAIN_SECONDS = 900


class _Overtaken(CellwardError):
    """A stalled training gives way when the next one is due."""


def run_aggregator(settings: AggregatorSettings) -> NoReturn:
    """Serve until interrupted."""
    kit = Kit(settings)
    with (
        open_journal(settings) as journal,
        superlink(kit, settings.listen, settings.edge_seconds) as grid,
    ):
        _Aggregator(settings, kit, journal, grid).run()


class _Aggregator:
    def __init__(
        self, settings: AggregatorSettings, kit: Kit, journal: Journal, grid: FleetGrid
    ) -> None:
        self._settings, self._kit, self._journal, self._grid = settings, kit, journal, grid
        self._store = ModelStore(settings.state)
        members = kit.roster.current().of("trustee")
        self._trustees = [RemoteTrustee(kit, one, settings.trustee_seconds) for one in members]
        self._offered: dict[str, tuple[Visitor, int, float]] = {}
        self._announced: int | None = None
        self._version = journal.gauge("model_version", "Of the current model; 0 for none.")
        self._left = journal.gauge("trainings_left", "That the yearly cap can still pay for.")
        self._left.set(math.nan)
        journal.gauge("edges", "Those that ask for work.").set_function(lambda: len(grid.present()))

    def run(self) -> NoReturn:
        ended, again, pause = set[str](), 0.0, _FIRST_PAUSE
        self._journal.report(None)
        while True:
            if (name := self._due()) not in ended and time.monotonic() >= again:
                try:
                    if all(version.training != name for version in self._store.versions()):
                        self._train(name)
                except (CellwardError, OSError) as error:  # Such as a full disk, which may pass.
                    self._journal.report(f"The training has to wait. {error}")
                    again, pause = time.monotonic() + pause, min(2 * pause, LONGEST_PAUSE)
                else:
                    ended.add(name)
                    pause = _FIRST_PAUSE
            self._idle()

    def _due(self) -> str:
        return self._settings.training.name(time.time())

    def _edges(self) -> tuple[str, ...]:
        if not (edges := self._kit.roster.current().of("edge")):
            raise CellwardError("The roster lists no edge: add some with `cellward provision add`.")
        return tuple(edge.name for edge in edges)

    def _train(self, name: str) -> None:
        settings, journal = self._settings, self._journal
        folder = settings.state / "trainings" / name
        checkpoints = Checkpoints(folder, settings.training, self._edges())
        if checkpoints.begun() and checkpoints.started is None:
            # The orders of format 1 name no period, so such a training starts over.
            folder.rename(folder.with_name(f"{name}.format-1"))
            checkpoints = Checkpoints(folder, settings.training, self._edges())
        latest: list[Optimiser] = []
        shared: list[float | None] = []

        def stepped(optimiser: Optimiser) -> None:
            latest[:] = [optimiser]
            self._hand_out()  # A rollback must not wait for the end of a training.

        def idle() -> None:
            self._idle()
            if self._due() != name:
                raise _Overtaken("The next training is due.")
            if not checkpoints.begun() and self._edges() != checkpoints.edges:
                raise CellwardError("It starts over with the edges of the new roster.")

        rounds = DurableRounds(
            grid=self._grid,
            secure_sum=SecureSum(self._trustees),
            federation=self._kit.federation,
            features=checkpoints.job.features,
            summing=settings.sum,
            training=name,
            trustees=self._trustees,
            checkpoints=checkpoints,
            journal=journal,
            idle=idle,
            gather_until=time.monotonic() + settings.edge_seconds,
        )
        journal.record("training", training=name, edges=checkpoints.edges)
        if not checkpoints.begun():
            self._plan(rounds)
        job, earlier = checkpoints.job, checkpoints.model
        rounds.started, rounds.sample = checkpoints.started, job.sample
        start = Model.load(self._store.folder(earlier)).weights if earlier else None
        try:
            serve(server_app(job, lambda _: rounds, stepped, shared.append, start), self._grid)
        except (BudgetSpent, _Overtaken) as error:
            journal.record("cut short", training=name, reason=str(error))
            if not latest:
                journal.report(f"The last training gave no model. {error}")
                return
        model = Model(job.features, job.architecture, latest[0].average)
        span = f"in this training, on top of model {earlier}" if earlier else "in this training"
        privacy, threshold = checkpoints.ledger.describe(span), next(iter(shared), None)
        units = job.units(rounds.counted)
        version = self._store.publish(model, name, latest[0].steps, privacy, threshold, units)
        shutil.rmtree(folder / "means")
        journal.record("published", model=version.number, training=name, privacy=privacy)
        journal.report(None)
        with suppress(CellwardError):  # The last outlook stands if too few edges answer now.
            self._enquire(rounds, time.time())

    def _plan(self, rounds: DurableRounds) -> None:
        """Fix the training's plan, or raise why the edges cannot pay for all of it."""
        rounds.await_parties()
        planned = self._enquire(rounds, started := time.time())
        job, earlier = planned.job, self._earlier(rounds.checkpoints.job)
        if planned.obstacle:
            raise CellwardError(f"Too few edges can pay. {planned.obstacle} {planned.outlook}")
        for option in planned.left_out:
            reason = f"Too few edges have the task of training.{option} in their policy.tasks."
            self._journal.record("left out", reason=reason)
        rounds.checkpoints.plan(job, started, earlier.number if earlier else None)
        self._journal.record(
            "planned",
            rounds=job.recipe.rounds,
            sample_rate=job.sample_rate,
            edges_per_subscriber=job.overlap,
            trainings_left=planned.outlook.trainings_left,
            spent=str(planned.outlook.balance),
        )

    def _enquire(self, rounds: DurableRounds, started: float) -> Planned:
        """Ask the edges what they allow, and note how many trainings they can still pay for."""
        training = self._settings.training
        job, schedule = training.job(len(rounds.checkpoints.edges)), None
        if (earlier := self._earlier(job)) and training.every_hours and earlier.units is not None:
            schedule = Schedule(training.every_hours, earlier.units)
        terms = rounds.terms(started, self._kit.roster.current().trustee_keys())
        planned = plan_training(job, terms, rounds.cohort, schedule)
        planned.outlook.save(self._settings.state / OUTLOOK)
        self._left.set(planned.outlook.trainings_left)
        return planned

    def _earlier(self, job: Job) -> Version | None:
        """The current model, if the same settings made it, so that `job` can go on from it."""
        if (current := self._store.current()) is None:
            return None
        version = self._store.version(current)
        if not self._settings.training.made(version.training):
            return None
        same = Model.load(self._store.folder(current)).architecture == job.architecture
        return version if same else None

    def _idle(self) -> None:
        self._hand_out()
        time.sleep(_IDLE_SECONDS)

    def _hand_out(self) -> None:
        try:
            if current := self._store.current():
                self._offer(current)
        except (CellwardError, OSError) as error:
            self._journal.report(f"The current model cannot be offered: roll back. {error}")

    def _offer(self, version: int) -> None:
        if version != self._announced:
            self._announced = version
            self._version.set(version)
            self._journal.record("current", model=version)
            self._journal.report(None)
        now = time.monotonic()

        def has_it(visitor: Visitor) -> bool:
            to, offered, at = self._offered.get(visitor.member.name, (None, 0, 0.0))
            return to is visitor and offered == version and now < at + _OFFER_AGAIN_SECONDS

        visitors = {one.node: one for one in self._grid.present() if not has_it(one)}
        if not visitors:
            return
        model = Model.load(self._store.folder(version))
        offer = Offer(
            version=version,
            features=model.features,
            architecture=model.architecture,
            threshold=self._store.version(version).threshold,
        )
        content = messages.pack(
            offer=offer.model_dump_json().encode(), weights=messages.weights_to_bytes(model.weights)
        )
        outgoing = [Message(content, node, messages.OFFER) for node in visitors]
        padded = reply_times.DEFAULT_SECONDS * reply_times.of_pass(model.architecture)
        for reply in self._grid.send_and_receive(outgoing, timeout=self._grid.seconds + padded):
            visitor = visitors[reply.metadata.src_node_id]
            self._offered[visitor.member.name] = visitor, version, now
