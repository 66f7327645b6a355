"""One POST of JSON for each event."""

from cellward.alerts.calling import Caller
from cellward.alerts.courier import Sink
from cellward.alerts.records import Event
from cellward.alerts.settings import HttpSink
from cellward.alerts.sinks.disclosure import Disclosure
from cellward.privacy.secret import read_secret


class Posting(Sink):
    """What the sinks that speak HTTP share."""

    def __init__(self, settings: HttpSink, disclosure: Disclosure) -> None:
        self.url, self.disclosure = str(settings.url), disclosure
        secret = settings.authorization_file
        self._headers = {"authorization": read_secret(secret, shortest=1)} if secret else {}
        self._caller = Caller(settings)

    def post(self, body: object, headers: dict[str, str] | None = None) -> None:
        self._caller.post(self.url, body, self._headers | (headers or {}))

    def close(self) -> None:
        self._caller.close()


class Webhook(Posting):
    batch = 1

    def send(self, events: list[Event]) -> None:
        for event in self.disclosure.events(events):
            self.post(self.disclosure.message(event), {"idempotency-key": event.id})
