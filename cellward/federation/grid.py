"""A Flower Grid whose nodes are ClientApps in this process."""

from collections.abc import Iterable, Sequence
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN = 1
_SERVER = 1


class LocalGrid(Grid):
    def __init__(self, apps: Sequence[ClientApp]) -> None:
        self._run = Run.create_empty(_RUN)
        self._nodes = {node: (app, context(node)) for node, app in enumerate(apps, _SERVER + 1)}
        self._pushed: dict[str, Message] = {}

    def serve(self, app: ServerApp) -> None:
        """Run `app` to its end against these nodes."""
        serve(app, self)

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {uuid4().hex: message for message in messages}
        self._pushed |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        """Each node answers as its reply is pulled, so only one reply is in memory at a time."""
        for message_id in message_ids:
            message = self._pushed.pop(message_id)
            app, own = self._nodes[message.metadata.dst_node_id]
            yield app(message, own)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def serve(app: ServerApp, grid: Grid) -> None:
    """Run `app` to its end, in this process."""
    become_server()
    app(grid, context(_SERVER))


def become_server() -> None:
    """Flower stamps every new Message with this process-wide identity."""
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = _RUN, _RUN, _SERVER


def context(node: int) -> Context:
    return Context(_RUN, node, node_config={}, state=RecordDict(), run_config={})
