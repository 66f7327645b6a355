"""Flower's SuperLink inside the aggregator's process, and the Grid that a ServerApp has on it.

Its state is in memory only. The roster restores the nodes, and no sealed share reaches a disk.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from flwr.app import Error, Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import NOOP_FLWR_AID, ErrorCode
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.superlink.config_loader import get_federation_manager, get_objectstore_linkstate_factories
from flwr.superlink.grid import InMemoryGrid
from flwr.superlink.main import create_app

from cellward.errors import CellwardError
from cellward.federation.fleet.door import Door, Errand, Visitor
from cellward.federation.fleet.objects import object_ids, put_together, take_apart
from cellward.federation.grid import become_server
from cellward.federation.kit import Kit
from cellward.federation.serving import serving

_HEARTBEAT_SECONDS = 10


class FleetGrid(InMemoryGrid):
    """Hands over each reply as it arrives, and waits `seconds` at most for the last."""

    def __init__(self, states: LinkStateFactory, door: Door, kit: Kit, seconds: float) -> None:
        super().__init__(states)
        self._door, self._kit, self.seconds = door, kit, seconds
        self._task = 0

    def present(self) -> list[Visitor]:
        """The edges that are asking for work and are still on the roster."""
        visitors = list(self._door.visitors.values())
        try:
            return [v for v in visitors if v.present and self._kit.roster.holder(v.member.der())]
        except CellwardError:  # A new roster is being copied in, and may be seen half written.
            return []

    def get_node_ids(self) -> Iterable[int]:
        return [visitor.node for visitor in self.present()]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterator[Message]:
        """An edge that gives no reply is absent until it asks for work again."""
        deadline = time.monotonic() + (timeout or self.seconds)
        run = self._running()
        visitors = {visitor.node: visitor for visitor in list(self._door.visitors.values())}
        news: SimpleQueue[Errand] = SimpleQueue()
        awaited: dict[str, tuple[Visitor, Message]] = {}
        try:
            for message in messages:
                if visitor := visitors.get(message.metadata.dst_node_id):
                    name = self._store(message, run)
                    awaited[name] = visitor, message
                    visitor.give(Errand(name, news))
            while awaited and (errand := self._next(news, deadline)):
                ended = errand.ended  # Read first: the reply may be completed meanwhile.
                if errand.message in awaited and (self._answered(errand) or ended):
                    visitor, message = awaited.pop(errand.message)
                    visitor.errand = None
                    if reply := self._reply(errand, message):
                        yield reply
        finally:
            for visitor, _ in awaited.values():
                visitor.dismiss()
            self.state.cleanup_run(run)

    def _running(self) -> int:
        """Flower takes messages only within a run, and ends a run that is quiet for a minute."""
        if not self.state.acknowledge_task_heartbeat(self._task):
            run = self.state.create_run(
                None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
            )
            self.set_run(self.state.get_run_info(run_ids=[run])[0])
            self._task = self.run.primary_task_id or 0
            self.state.claim_task(self._task)
            self.state.activate_task(self._task)
        return self.run.run_id

    def _store(self, message: Message, run: int) -> str:
        tree, objects = take_apart(message, run)
        for name in self.state.object_store.preregister(run, tree):
            self.state.object_store.put(name, objects[name])
        self.state.store_message_ins(remove_content_from_message(message))
        return tree.object_id

    def _next(self, news: SimpleQueue[Errand], deadline: float) -> Errand | None:
        """What arrived in time is handed over even after the deadline."""
        while True:
            self.state.acknowledge_task_heartbeat(self._task)
            left = max(deadline - time.monotonic(), 0)
            with suppress(Empty):
                return news.get(timeout=min(left, _HEARTBEAT_SECONDS))
            if not left:
                return None

    def _answered(self, errand: Errand) -> bool:
        store = self.state.object_store
        return errand.reply is not None and all(map(store.get, object_ids(errand.reply)))

    def _reply(self, errand: Errand, message: Message) -> Message | None:
        if errand.reply is None or not self._answered(errand):
            return None
        store = self.state.object_store
        try:
            reply = put_together(errand.reply, lambda name: store.get(name) or b"")
        except CellwardError as error:
            reply = Message(Error(ErrorCode.UNKNOWN, str(error)), reply_to=message)
        store.delete(errand.reply.object_id)
        self.state.delete_messages({errand.message})
        reply.metadata.__dict__["_src_node_id"] = message.metadata.dst_node_id  # Not its own word.
        return reply


@contextmanager
def superlink(kit: Kit, address: str, seconds: float) -> Iterator[FleetGrid]:
    """Serve the edges of the kit's roster on `address`."""
    logging.getLogger("flwr").setLevel(logging.CRITICAL)  # It would log every request.
    app = create_app()
    # In place of the database that the environment may name.
    _, states = get_objectstore_linkstate_factories(
        FLWR_IN_MEMORY_DB_NAME, get_federation_manager()
    )
    app.state.linkstate_factory = states
    app.state.enable_supernode_auth = True
    door = Door(app, states.state())
    become_server()
    with serving(door, kit, address, callers="edge"):
        yield FleetGrid(states, door, kit, seconds)
