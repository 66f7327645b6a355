"""The routes of the API. Each is one method of `Desk`."""

import hmac
from typing import Annotated

from fastapi import Path, Query, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp

from cellward.alerts.api.requests import NewComment, NewSilence, NewState, NewThreshold, NewWatch
from cellward.alerts.context import Context
from cellward.alerts.desk import Desk
from cellward.alerts.listening import Gate, application, problem
from cellward.alerts.records import (
    Action,
    AppliedThreshold,
    Campaign,
    Filter,
    Label,
    Page,
    Status,
    StoredIncident,
    StoredSilence,
)


def api(desk: Desk, token: str, read_token: str | None = None) -> ASGIApp:
    app = application()

    @app.get("/v1/incidents")
    def incidents(wanted: Annotated[Filter, Query()]) -> Page:
        return desk.incidents(wanted)

    @app.get("/v1/incident")
    def incident(id: str) -> StoredIncident:
        return desk.incident(id)

    @app.get("/v1/context")
    def context(id: str) -> Context | None:
        return desk.context(id)

    @app.get("/v1/campaigns")
    def campaigns() -> list[Campaign]:
        return desk.campaigns()

    @app.get("/v1/history")
    def history(
        id: str | None = None, offset: Annotated[int, Query(ge=0, lt=2**62)] = 0
    ) -> list[Action]:
        return desk.history(id, offset)

    @app.post("/v1/states", status_code=204)
    def set_state(new: NewState) -> None:
        desk.set_state(new.ids, new.state, new.actor, new.comment)

    @app.post("/v1/comments", status_code=204)
    def comment(new: NewComment) -> None:
        desk.comment(new.id, new.text, new.actor)

    @app.post("/v1/silences", status_code=201)
    def silence(new: NewSilence) -> StoredSilence:
        return desk.silence(new.silence, new.actor)

    @app.get("/v1/silences")
    def silences() -> list[StoredSilence]:
        return desk.silences()

    @app.delete("/v1/silences/{id}", status_code=204)
    def end_silence(id: Annotated[int, Path(ge=0, lt=2**62)], actor: Label) -> None:
        desk.end_silence(id, actor)

    @app.put("/v1/watch-list", status_code=204)
    def watch(new: NewWatch) -> None:
        desk.watch(new.watched, new.actor)

    @app.put("/v1/threshold", status_code=204)
    def apply_threshold(new: NewThreshold) -> None:
        desk.apply_threshold(new.value, new.model, new.actor)

    @app.get("/v1/threshold")
    def applied_threshold() -> AppliedThreshold | None:
        return desk.applied_threshold()

    @app.get("/v1/status")
    def status() -> Status:
        return desk.status()

    def guard(request: Request) -> JSONResponse | None:
        if bears(request, token):
            return None
        if read_token and bears(request, read_token):
            return None if request.method == "GET" else problem(403, "This token may only read.")
        return problem(401, "The token is missing or wrong: take it from the edge's api.token.")

    return Gate(app, guard)


def bears(request: Request, token: str) -> bool:
    shown = request.headers.get("authorization", "")
    return hmac.compare_digest(shown.encode(), f"Bearer {token}".encode())
