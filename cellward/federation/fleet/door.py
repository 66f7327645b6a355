"""The one way into the SuperLink: five calls of the Fleet API, and only to answer a message.

Flower's control API, which runs code and has no authentication, is on no port at all.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from queue import SimpleQueue

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from flwr.common.constant import HEARTBEAT_MAX_INTERVAL, NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.proto.fleet_pb2 import PushMessagesRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import LinkState
from google.protobuf.message import DecodeError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cellward.errors import CellwardError
from cellward.federation.fleet.objects import object_ids
from cellward.federation.roster import Member
from cellward.federation.serving import refusal

_POLL_SECONDS = 10
_CALLS = ("activate-node", "pull-messages", "pull-object", "push-messages", "push-object")


@dataclass
class Errand:
    """A message that awaits its reply. `news` hears of each step that the edge takes."""

    message: str
    news: SimpleQueue["Errand"]
    delivered: bool = False
    reply: ObjectTree | None = None
    ended: bool = False
    """The edge has moved on, so whatever is missing of the reply will not come."""


@dataclass
class Visitor:
    """An edge from the time it joins until it joins again."""

    member: Member
    node: int
    loop: asyncio.AbstractEventLoop
    seen: float | None = None
    """When it last asked for work, unless it has been silent or gone since."""
    errand: Errand | None = None
    called: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def present(self) -> bool:
        return self.seen is not None and time.monotonic() < self.seen + 3 * _POLL_SECONDS

    def give(self, errand: Errand) -> None:
        self.errand = errand
        self.loop.call_soon_threadsafe(self.called.set)

    def dismiss(self) -> None:
        """It is absent until it asks again, so a poll that is being held ends now."""
        self.errand = self.seen = None
        self.loop.call_soon_threadsafe(self.called.set)

    def drop_errand(self) -> None:
        if errand := self.errand:
            errand.ended = True
            errand.news.put(errand)


class Door:
    def __init__(self, superlink: ASGIApp, state: LinkState) -> None:
        self._superlink, self._state = superlink, state
        self.visitors: dict[str, Visitor] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = scope["path"].removeprefix("/v1/fleet/")
        with suppress(ClientDisconnect):
            if answer := await self._own_answer(request, call):
                await answer(scope, receive, send)
                return
            errand = self.visitors[request.state.caller.name].errand
            await self._superlink(scope, _again(await request.body(), receive), send)
            if errand and call == "push-object":
                errand.news.put(errand)

    async def _own_answer(self, request: Request, call: str) -> Response | None:
        """None lets the request through to Flower."""
        member: Member = request.state.caller
        if call == "/v1/ping":
            return Response()
        if call not in _CALLS:
            return refusal(HTTPStatus.NOT_FOUND, "Edges may only fetch and answer messages.")
        if call == "activate-node":
            self._admit(member)
            return None
        visitor = self.visitors.get(member.name)
        if visitor is None or visitor.member != member:
            return refusal(HTTPStatus.UNAUTHORIZED, "It has restarted, and the edge joins again.")
        body = await request.body()
        if call == "pull-messages":
            return None if await self._has_work(visitor, request.receive) else Response()
        if visitor.errand is None or (call == "push-messages" and not _replies(visitor, body)):
            return refusal(HTTPStatus.CONFLICT, "It awaits no such reply: the round may be over.")
        return None

    def _admit(self, member: Member) -> None:
        """The roster decides who is a node; Flower then checks that the caller holds the key."""
        certificate = x509.load_der_x509_certificate(member.der())
        key = certificate.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        node = self._state.get_node_id_by_public_key(key) or self._state.create_node(
            NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0, name=member.name
        )
        self._state.deactivate_node(node)  # Flower would refuse an edge that was killed online.
        if before := self.visitors.get(member.name):
            before.drop_errand()
        self.visitors[member.name] = Visitor(member, node, asyncio.get_running_loop())

    async def _has_work(self, visitor: Visitor, receive: Receive) -> bool:
        """Hold a poll until there is a message, so that no edge sleeps or spins between rounds."""
        visitor.seen = time.monotonic()
        self._state.acknowledge_node_heartbeat(visitor.node, HEARTBEAT_MAX_INTERVAL)
        visitor.called.clear()
        if visitor.errand is None or visitor.errand.delivered:
            visitor.drop_errand()
            hung_up = asyncio.ensure_future(receive())
            waits = [hung_up, asyncio.ensure_future(visitor.called.wait())]
            done, _ = await asyncio.wait(
                waits, timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED"
            )
            for wait in waits:
                wait.cancel()
            if hung_up in done:
                visitor.seen = None
                return False
        errand = visitor.errand
        if errand is None or errand.delivered:
            return False
        errand.delivered = True
        return True


def _replies(visitor: Visitor, body: bytes) -> bool:
    """Note the edge's one reply. Flower alone would let it write to other edges as the server."""
    errand = visitor.errand
    try:
        request = PushMessagesRequest.FromString(body)
        (message,), (tree,) = request.messages_list, request.message_object_trees
        object_ids(tree)
    except (DecodeError, ValueError, CellwardError):
        return False
    if errand is None or errand.reply or message.metadata.reply_to_message_id != errand.message:
        return False
    errand.reply = tree
    return True


def _again(body: bytes, receive: Receive) -> Receive:
    """Lets Flower read a body that has been read once."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
