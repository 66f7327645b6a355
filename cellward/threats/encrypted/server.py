"""The provider as a service. It keeps nothing: each call brings its public keys and its request."""

import asyncio
from contextlib import AbstractContextManager

from fastapi import Request, Response
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from cellward.alerts.api.server import bears
from cellward.alerts.listening import Gate, application, listening, problem
from cellward.alerts.settings import ApiSettings
from cellward.threats.classifier import Classifier
from cellward.threats.encrypted.inference import Call, answer
from cellward.threats.encrypted.keys import PublicKeys
from cellward.threats.encrypted.messages import LARGEST_MESSAGE, Oversized, require_count

MOST_WAITING = 8
_UPLOAD_SECONDS = 300


def providing(
    classifier: Classifier, settings: ApiSettings, token: str
) -> AbstractContextManager[None]:
    """Serve `classifier` from a thread, to those who show `token`."""
    app, turn = application(), asyncio.Semaphore(1)

    def answered(call: bytes) -> bytes:
        _, parts = Call.unpack(call)
        require_count(parts, 2)
        return answer(classifier, PublicKeys.unpack(parts[0]), parts[1])

    @app.get("/v1/card")
    def card() -> Response:
        return Response(classifier.card.model_dump_json(), media_type="application/json")

    @app.post("/v1/answers")
    async def answers(request: Request) -> Response:
        # SEAL holds the interpreter's lock, so two at once would only take twice the memory.
        async with turn:
            reply = await asyncio.to_thread(answered, await request.body())
        return Response(reply, media_type="application/octet-stream")

    def guard(request: Request) -> JSONResponse | None:
        if not bears(request, token):
            return problem(401, "The token is missing or wrong: ask the provider for it.")
        if int(request.headers.get("content-length", 0)) > LARGEST_MESSAGE:
            return problem(413, str(Oversized("The request", LARGEST_MESSAGE)))
        return None

    gate = Gate(app, guard, largest=LARGEST_MESSAGE, seconds=_UPLOAD_SECONDS)
    callers = 0

    async def bounded(scope: Scope, receive: Receive, send: Send) -> None:
        """Each call holds its whole body in memory, so only a few may wait."""
        nonlocal callers
        if scope["type"] != "http" or guard(Request(scope)):
            await gate(scope, receive, send)
        elif callers >= MOST_WAITING:
            await problem(429, "The provider is busy: try again.")(scope, receive, send)
        else:
            callers += 1
            try:
                await gate(scope, receive, send)
            finally:
                callers -= 1

    return listening(bounded, settings.address, settings)
