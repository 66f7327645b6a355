"""Subscriptions, kept in the store. Each is a reader of the outbox, with a courier of its own."""

import uuid
from datetime import datetime, timedelta

import httpx

from cellward.alerts import outbox
from cellward.alerts.calling import Caller
from cellward.alerts.courier import Sink
from cellward.alerts.database import Database, NotFound, Transaction, Unavailable
from cellward.alerts.nnwdaf.behaviour import Behaviours, Interest, Json
from cellward.alerts.nnwdaf.messages import EVENT, Rejected, Subscription, shared_features
from cellward.alerts.records import Event
from cellward.alerts.settings import NnwdafSettings
from cellward.errors import CellwardError
from cellward.federation.address import host_and_port
from cellward.settings import Settings

MAX_SUBSCRIPTIONS = 64
ABANDONED_AFTER = timedelta(days=1)
"""Of failed notifications. A consumer that crashes never deletes its subscription."""
READER = "nnwdaf/"
_SHELF = "subscription"
_FEATURE = 5


class Forbidden(Rejected):
    status = 403


class Gone(NotFound):
    cause = "SUBSCRIPTION_NOT_FOUND"


class _Progress(Settings):
    reports: int = 0
    last: dict[int, datetime]
    """When each of the subscription's events was last reported."""


class Subscriptions:
    def __init__(self, settings: NnwdafSettings, database: Database, source: Behaviours) -> None:
        self.settings, self.database, self.behaviours = settings, database, source

    def put(self, asked: Subscription, id: str | None = None) -> tuple[str, Json]:
        """Create a subscription, or replace the one with `id`. Returns what was agreed."""
        agreed = self._agreed(asked)
        interests = self.interests(agreed)
        with self.database.writing() as db:
            known = db.shelf(_SHELF)
            if id is not None and id not in known:
                raise Gone("No subscription has this id.")
            if id is None and len(known) >= MAX_SUBSCRIPTIONS:
                raise Unavailable(f"The edge holds {MAX_SUBSCRIPTIONS} subscriptions: delete one.")
            id = id or str(uuid.uuid4())
            db.shelve(_SHELF, id, agreed.model_dump_json())
            progress = _Progress(last=dict.fromkeys(range(len(interests)), db.now))
            db.shelve("progress", id, progress.model_dump_json())
            outbox.add_reader(db, READER + id)
        answer = agreed.model_dump(mode="json", exclude_none=True)
        if others := sorted({one.event for one in asked.eventSubscriptions} - {EVENT}):
            answer["failEventReports"] = [{"event": one, "failureCode": "OTHER"} for one in others]
        # Read after the reader exists, so that no incident falls between the two.
        if agreed.request.immRep and agreed.request.notifMethod != "ONE_TIME":
            found = [self.behaviours.standing(interest) for interest in interests]
            if any(found):
                answer["eventNotifications"] = _notifications(found, self.database.clock())
        return id, answer

    def delete(self, id: str) -> None:
        with self.database.writing() as db:
            if id not in db.shelf(_SHELF):
                raise Gone("No subscription has this id.")
            _remove(db, id)

    def current(self) -> dict[str, str]:
        """The text of each subscription, by id."""
        with self.database.reading() as db:
            return db.shelf(_SHELF)

    def interests(self, subscription: Subscription) -> list[Interest]:
        return [
            self.behaviours.interest(one.tgtUe, one.excepRequs, one.exptAnaType)
            for one in subscription.eventSubscriptions
        ]

    def check_callback(self, uri: str) -> None:
        """Parsed by the library that will call it, so both read the same host in it."""
        try:
            url = httpx.URL(uri)
            place = (url.host, 443 if url.port is None else url.port)
        except (httpx.InvalidURL, UnicodeError):
            raise Rejected("notificationURI is not a URI.") from None
        allowed = map(host_and_port, self.settings.callbacks)
        if url.scheme != "https" or url.userinfo or place not in allowed:
            raise Forbidden(
                "notificationURI must be https, to a host and port in the edge's callbacks."
            )

    def _agreed(self, asked: Subscription) -> Subscription:
        self.check_callback(asked.notificationURI)
        events = [one for one in asked.eventSubscriptions if one.event == EVENT]
        if not events:
            raise Rejected(f"This edge reports {EVENT} only.")
        if asked.request.monDur and asked.request.monDur <= self.database.clock():
            raise Rejected("monDur has passed.", "OPTIONAL_IE_INCORRECT")
        for event in events:
            asked.period(event)
        features = asked.supportedFeatures
        shared = None if features is None else shared_features(features, _FEATURE)
        return asked.model_copy(update={"eventSubscriptions": events, "supportedFeatures": shared})


class Notifier(Sink):
    """Serves one version of one subscription."""

    batch = 500

    def __init__(self, subscriptions: Subscriptions, id: str, text: str) -> None:
        self._all, self._id, self._text = subscriptions, id, text
        self._agreed = agreed = Subscription.model_validate_json(text)
        self._once = agreed.request.notifMethod == "ONE_TIME"
        self._periods = [agreed.period(event) for event in agreed.eventSubscriptions]
        self._caller = Caller(subscriptions.settings, http2=True)
        self._failing_since: datetime | None = None

    def send(self, events: list[Event]) -> None:
        if (progress := self._progress()) and not self._once:
            interests = self._all.interests(self._agreed)
            found = [
                self._all.behaviours.changes(interest, events)
                for interest, period in zip(interests, self._periods, strict=True)
                if period is None
            ]
            if any(found):
                self._notify(found, progress)

    def idle(self) -> None:
        timed = self._once or any(self._periods) or self._agreed.request.monDur
        if not timed or not (progress := self._progress()):
            return
        now = self._all.database.clock()
        due = [
            index
            for index, period in enumerate(self._periods)
            if self._once or (period and now >= progress.last[index] + timedelta(seconds=period))
        ]
        if due:
            interests = self._all.interests(self._agreed)
            found = [self._all.behaviours.standing(interests[index]) for index in due]
            self._notify(found, progress.changed(last=progress.last | dict.fromkeys(due, now)))

    def close(self) -> None:
        self._caller.close()

    def _progress(self) -> _Progress | None:
        """None once the subscription has ended."""
        with self._all.database.reading() as db:
            text = db.shelved("progress", self._id)
        end = self._agreed.request.monDur
        if text and end and end <= self._all.database.clock():
            self._save(None)
            return None
        return _Progress.model_validate_json(text) if text else None

    def _notify(self, found: list[list[Json]], progress: _Progress) -> None:
        agreed, now = self._agreed, self._all.database.clock()
        body = {"subscriptionId": self._id, "eventNotifications": _notifications(found, now)}
        body |= agreed.model_dump(include={"notifCorrId"}, exclude_none=True)
        self._failing_since = self._failing_since or now
        try:
            self._all.check_callback(agreed.notificationURI)  # The list may have shrunk since.
            self._caller.post(agreed.notificationURI, [body])
        except CellwardError:
            if now - self._failing_since > ABANDONED_AFTER:
                self._save(None)
            raise
        self._failing_since = None
        reports = progress.reports + 1
        ended = self._once or reports == agreed.request.maxReportNbr
        self._save(None if ended else progress.changed(reports=reports))

    def _save(self, progress: _Progress | None) -> None:
        with self._all.database.writing() as db:
            if db.shelved(_SHELF, self._id) != self._text:
                return
            if progress:
                db.shelve("progress", self._id, progress.model_dump_json())
            else:
                _remove(db, self._id)


def _remove(db: Transaction, id: str) -> None:
    db.unshelve(_SHELF, id)
    db.unshelve("progress", id)
    outbox.remove_reader(db, READER + id)


def _notifications(found: list[list[Json]], now: datetime) -> list[Json]:
    """One without behaviours says that all is quiet."""
    head = {"event": EVENT, "timeStampGen": now.isoformat()}
    return [head | {"abnorBehavrs": behaviours} for behaviours in found if behaviours] or [head]
