"""The routes of Nnwdaf_EventsSubscription and Nnwdaf_AnalyticsInfo."""

from typing import Annotated

from fastapi import Query, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from cellward.alerts.listening import Gate, application, problem
from cellward.alerts.nnwdaf.messages import (
    EVENT,
    EventFilter,
    Features,
    Rejected,
    Reporting,
    Requirement,
    Subscription,
    Target,
    shared_features,
)
from cellward.alerts.nnwdaf.subscriptions import Subscriptions

SUBSCRIPTIONS = "/nnwdaf-eventssubscription/v1/subscriptions"
ANALYTICS = "/nnwdaf-analyticsinfo/v1/analytics"
_FEATURE = 6


def nnwdaf(subscriptions: Subscriptions) -> ASGIApp:
    app = application()

    @app.post(SUBSCRIPTIONS)
    def subscribe(asked: Subscription, request: Request) -> Response:
        id, agreed = subscriptions.put(asked)
        location = request.url.replace(path=f"{SUBSCRIPTIONS}/{id}", query="")
        return JSONResponse(agreed, 201, {"location": str(location)})

    @app.put(SUBSCRIPTIONS + "/{id}")
    def replace(id: str, asked: Subscription) -> Response:
        return JSONResponse(subscriptions.put(asked, id)[1])

    @app.delete(SUBSCRIPTIONS + "/{id}", status_code=204)
    def unsubscribe(id: str) -> None:
        subscriptions.delete(id)

    @app.get(ANALYTICS)
    def analytics(
        event: Annotated[str, Query(alias="event-id")],
        target: Annotated[str, Query(alias="tgt-ue")] = "{}",
        filters: Annotated[str, Query(alias="event-filter")] = "{}",
        reporting: Annotated[str, Query(alias="ana-req")] = "{}",
        features: Annotated[Features | None, Query(alias="supported-features")] = None,
    ) -> Response:
        if event != EVENT:
            raise Rejected(f"This edge reports {EVENT} only.", "INVALID_QUERY_PARAM")
        now = subscriptions.database.clock()
        asked = Reporting.from_query("ana-req", reporting)
        if any(time and time > now for time in (asked.startTs, asked.endTs)):
            mixed = asked.startTs and asked.startTs <= now
            cause = "BOTH_STAT_PRED_NOT_ALLOWED" if mixed else "INVALID_QUERY_PARAM"
            raise Rejected("This edge makes no predictions: ask for a period that is past.", cause)
        wanted = EventFilter.from_query("event-filter", filters)
        interest = subscriptions.behaviours.interest(
            Target.from_query("tgt-ue", target),
            [Requirement(excepId=one) for one in wanted.excepIds] if wanted.excepIds else None,
            wanted.exptAnaType,
        )
        if not (found := subscriptions.behaviours.standing(interest, asked)):
            return Response(status_code=204)
        shared = {} if features is None else {"suppFeat": shared_features(features, _FEATURE)}
        return JSONResponse({"timeStampGen": now.isoformat(), "abnorBehavrs": found, **shared})

    return Gate(app, _guard)


def _guard(request: Request) -> JSONResponse | None:
    if request.scope["http_version"] != "2":
        return problem(505, "Nnwdaf is served over HTTP/2 only.")
    media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method in ("POST", "PUT") and media != "application/json":
        return problem(415, "Send application/json.")
    return None
