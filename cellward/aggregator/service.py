"""The aggregator as a service: train when a training is due, and offer the current model."""

import shutil
import time
from typing import NoReturn

from flwr.app import Message

from cellward.aggregator.app import server_app
from cellward.aggregator.checkpoints import Checkpoints
from cellward.aggregator.durable import LONGEST_PAUSE, DurableRounds
from cellward.aggregator.settings import AggregatorSettings
from cellward.aggregator.store import ModelStore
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
                    self._journal.report(f"The training is interrupted. {error}")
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
        job = checkpoints.job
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
            features=job.features,
            summing=settings.sum,
            training=name,
            trustees=self._trustees,
            checkpoints=checkpoints,
            journal=journal,
            idle=idle,
            gather_until=time.monotonic() + settings.edge_seconds,
        )
        journal.record("training", training=name, edges=checkpoints.edges)
        try:
            serve(server_app(job, lambda _: rounds, stepped, shared.append), self._grid)
        except (BudgetSpent, _Overtaken) as error:
            journal.record("cut short", training=name, reason=str(error))
            if not latest:
                journal.report(f"The last training gave no model. {error}")
                return
        model = Model(job.features, job.architecture, latest[0].average)
        privacy = checkpoints.ledger.describe()
        version = self._store.publish(model, name, latest[0].steps, privacy, *shared)
        shutil.rmtree(folder / "means")
        journal.record("published", model=version.number, training=name, privacy=privacy)
        journal.report(None)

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
        for reply in self._grid.send_and_receive(outgoing):
            visitor = visitors[reply.metadata.src_node_id]
            self._offered[visitor.member.name] = visitor, version, now
