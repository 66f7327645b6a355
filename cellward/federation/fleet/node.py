"""A long-lived Flower node. It dials out, runs the ClientApp that it is given, and fetches no code.

A stock SuperNode would run whatever bundle the server sends, in a new process for each message.
"""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import NoReturn

from flwr.app import Error, Message
from flwr.app.message import remove_content_from_message
from flwr.clientapp import ClientApp
from flwr.common.constant import HEARTBEAT_MAX_INTERVAL, ErrorCode
from flwr.common.serde import message_to_proto
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.proto.message_pb2 import ObjectTree, PullObjectRequest, PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from cellward.errors import CellwardError
from cellward.federation.dialling import LinkError, dial, reaching
from cellward.federation.fleet.objects import put_together, take_apart
from cellward.federation.grid import context
from cellward.federation.keys import TLS_KEY, tls_key
from cellward.federation.kit import Kit
from cellward.federation.messages import FAILED

_PATIENCE_SECONDS = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_log = logging.getLogger("cellward")


class FleetNode(FleetHttpClient):
    """Flower's client, over a link that has our certificate and our limits."""

    def __init__(self, kit: Kit) -> None:
        (self.aggregator,) = kit.roster.current().of("aggregator")
        key = tls_key(kit.folder / TLS_KEY)
        signer = NodeAuthHttpInterceptor(key, key.public_key())
        address = f"https://{self.aggregator.address}"
        super().__init__(address, interceptors=[signer], verify=kit.dialling(self.aggregator))
        self._client.close()
        self._client = dial(kit, self.aggregator, _PATIENCE_SECONDS)
        self._public_key = public_key_to_bytes(key.public_key())
        self.node = Node()

    def join(self) -> None:
        # The aggregator takes each poll as a sign of life, so no heartbeats are sent.
        request = ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=HEARTBEAT_MAX_INTERVAL
        )
        self.node = Node(node_id=self.ActivateNode(request).node_id)

    def receive(self) -> Message | None:
        """The next message, for which the aggregator holds the request open a while."""
        pulled = self.PullMessages(PullMessagesRequest(node=self.node))
        if not pulled.messages_list or not pulled.message_object_trees:
            return None
        run = pulled.messages_list[0].metadata.run_id

        def fetch(name: str) -> bytes:
            request = PullObjectRequest(node=self.node, run_id=run, object_id=name)
            return self.PullObject(request).object_content

        return put_together(pulled.message_object_trees[0], fetch)

    def send(self, reply: Message) -> None:
        run = reply.metadata.run_id
        tree, objects = take_apart(reply, run)
        session = self.announce(reply, tree)
        for name, content in objects.items():
            request = PushObjectRequest(
                node=self.node,
                run_id=run,
                session_id=session,
                object_id=name,
                object_content=content,
            )
            self.PushObject(request)

    def announce(self, reply: Message, tree: ObjectTree) -> str:
        envelope = message_to_proto(remove_content_from_message(reply))
        request = PushMessagesRequest(
            node=self.node, messages_list=[envelope], message_object_trees=[tree]
        )
        return self.PushMessages(request).session_id


def run_node(app: ClientApp, kit: Kit, report: Callable[[str | None], None]) -> NoReturn:
    """Answer the aggregator for ever. `report` hears what is wrong with the link, or None."""
    pause = _FIRST_PAUSE
    with FleetNode(kit) as node:
        while True:
            try:
                with reaching(node.aggregator):
                    node.join()
                    report(None)
                    while True:
                        _answer_next(app, node)
                        pause = _FIRST_PAUSE
            except LinkError as error:
                report(str(error))
            except ValueError:
                report("The aggregator's answer is garbled: compare versions with it.")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _answer_next(app: ClientApp, node: FleetNode) -> None:
    try:
        if message := node.receive():
            node.send(_reply(app, message))
    except CellwardError as error:
        if isinstance(error, LinkError) and error.status != HTTPStatus.CONFLICT:
            raise
        _log.warning("A message went unanswered. %s", error)


def _reply(app: ClientApp, message: Message) -> Message:
    try:
        return app(message, context(message.metadata.dst_node_id))
    except Exception:
        # No message may end the service, and an exception's text may hold data, so it stays here.
        _log.exception("A message could not be answered.")
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, FAILED), reply_to=message)
