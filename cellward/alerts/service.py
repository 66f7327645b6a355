"""The front door: a store, and in the background everything that reads from it."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from cellward.alerts import outbox
from cellward.alerts.api.server import api
from cellward.alerts.courier import POLL_SECONDS, Courier, Sink
from cellward.alerts.desk import ContextSource
from cellward.alerts.followed import Followed
from cellward.alerts.listening import listening
from cellward.alerts.nnwdaf.behaviour import Behaviours
from cellward.alerts.nnwdaf.server import nnwdaf
from cellward.alerts.nnwdaf.subscriptions import READER, Notifier, Subscriptions
from cellward.alerts.pseudonyms import IncidentPseudonyms
from cellward.alerts.records import WatchList
from cellward.alerts.settings import AlertSettings, HttpSink, KafkaSink, WatchListFile
from cellward.alerts.sinks.alertmanager import Alertmanager
from cellward.alerts.sinks.disclosure import Disclosure
from cellward.alerts.sinks.stix import Stix
from cellward.alerts.sinks.topic import Topic
from cellward.alerts.sinks.webhook import Webhook
from cellward.alerts.store import STORE, IncidentStore
from cellward.errors import CellwardError
from cellward.privacy.secret import own_secret, read_secret

API_TOKEN = "api.token"
LOCK = "alerts.lock"
PSEUDONYM_KEY = "pseudonym.key"
TIDY_SECONDS = 5.0
_log = logging.getLogger("cellward")


@contextmanager
def alerting(
    settings: AlertSettings, folder: Path, site: str, context: ContextSource | None = None
) -> Iterator[IncidentStore]:
    """Open the store in `folder`, and meanwhile deliver its events and serve API and Nnwdaf.

    Of the replicas that share `folder`, the one that holds a file lock does that work. The
    kernel frees the lock however its holder ends, and another replica takes over.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = IncidentStore(folder / STORE, context)
    duty = _Duty(settings, folder, site, store)
    thread = threading.Thread(target=duty.run, name="alerts", daemon=True)
    thread.start()
    try:
        yield store
    finally:
        duty.stopping.set()
        thread.join(timeout=5)


class _Duty:
    def __init__(
        self, settings: AlertSettings, folder: Path, site: str, store: IncidentStore
    ) -> None:
        self._settings, self._folder, self._site, self._store = settings, folder, site, store
        file = settings.pseudonym_key_file
        key = read_secret(file) if file else own_secret(folder / PSEUDONYM_KEY)
        self._pseudonyms = IncidentPseudonyms(key, settings)
        self._lists = {
            one.name: Followed(one.file, partial(_with_lines, one))
            for one in settings.watch_lists
            if one.file
        }
        self._subscriptions = None
        if settings.nnwdaf:
            behaviours = Behaviours(settings.nnwdaf, store.database, self._pseudonyms)
            self._subscriptions = Subscriptions(settings.nnwdaf, store.database, behaviours)
        self._couriers: dict[str, tuple[str, Courier]] = {}
        """By reader, with the text of the subscription that each serves."""
        self._held: ExitStack | None = None
        self._tidied = time.monotonic()
        self._trouble = ""
        self.stopping = threading.Event()
        with store.database.writing() as db:
            for sink in settings.sinks:
                outbox.add_reader(db, sink.name)
        self._take_over()  # Here, so that a busy port or a missing file stops the edge's start.

    def run(self) -> None:
        while not self.stopping.wait(POLL_SECONDS):
            self._attempt(self._work if self._held else self._take_over)
        if self._held:
            self._held.close()

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:  # Alerts must flow again once the cause is gone.
            if str(error) != self._trouble:
                _log.warning("%s", error, exc_info=not isinstance(error, CellwardError))
            self._trouble = str(error)
            self.stopping.wait(1)

    def _take_over(self) -> None:
        settings, store = self._settings, self._store
        with ExitStack() as held:
            if not _locked(held.enter_context((self._folder / LOCK).open("w"))):
                return
            self._pseudonyms.apply_rotation(store.database)
            sinks = {one.name: self._sink(one) for one in settings.sinks}
            if wanted := settings.api:
                file, reader = wanted.token_file, wanted.read_token_file
                token = read_secret(file) if file else own_secret(self._folder / API_TOKEN)
                app = api(store, token, read_secret(reader) if reader else None)
                held.enter_context(listening(app, wanted.address, wanted))
            if self._subscriptions:
                core = self._subscriptions.settings
                held.enter_context(listening(nnwdaf(self._subscriptions), core.address, core))
            self._configure()
            with store.database.writing() as db:
                for name in {one.name for one in outbox.readers(db)} - sinks.keys():
                    if not name.startswith(READER):
                        outbox.retire_reader(db, name)
                for name in sinks:
                    outbox.add_reader(db, name)
            held.callback(self._dismiss_couriers)
            for name, sink in sinks.items():
                self._employ(name, sink)
            self._held = held.pop_all()

    def _work(self) -> None:
        if self._subscriptions:
            self._follow(self._subscriptions)
        if time.monotonic() - self._tidied < TIDY_SECONDS:
            return
        self._tidied = time.monotonic()
        self._store.tidy()
        if self._subscriptions and (supis := self._subscriptions.behaviours.supis):
            self._attempt(supis.refresh)
        for followed in self._lists.values():
            self._attempt(partial(self._reread, followed))

    def _reread(self, followed: Followed[WatchList]) -> None:
        if followed.refresh():
            self._configure()

    def _configure(self) -> None:
        lists = [
            self._lists[one.name].content if one.file else one for one in self._settings.watch_lists
        ]
        self._store.configure(self._settings.rules, lists)

    def _follow(self, subscriptions: Subscriptions) -> None:
        wanted = {READER + id: text for id, text in subscriptions.current().items()}
        for reader, (text, courier) in list(self._couriers.items()):
            if text != wanted.get(reader, ""):
                courier.stopping.set()
                if not courier.is_alive():
                    del self._couriers[reader]
        for reader in wanted.keys() - self._couriers.keys():
            notifier = Notifier(subscriptions, reader.removeprefix(READER), wanted[reader])
            self._employ(reader, notifier, wanted[reader])

    def _employ(self, reader: str, sink: Sink, text: str = "") -> None:
        courier = Courier(self._store.database, reader, sink)
        self._couriers[reader] = (text, courier)
        courier.start()

    def _dismiss_couriers(self) -> None:
        for _, courier in self._couriers.values():
            courier.stopping.set()
        while self._couriers:
            self._couriers.popitem()[1][1].join()

    def _sink(self, settings: HttpSink | KafkaSink) -> Sink:
        pseudonyms = None if settings.identities == "raw" else self._pseudonyms
        disclosure = Disclosure(self._site, pseudonyms, settings.least_severity)
        if isinstance(settings, KafkaSink):
            return Topic(settings, disclosure)
        if settings.kind == "alertmanager":
            return Alertmanager(settings, disclosure, self._store.database)
        return (Stix if settings.kind == "stix" else Webhook)(settings, disclosure)


def _locked(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _with_lines(watched: WatchListFile, text: str) -> WatchList:
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return watched.changed(subscribers=(*watched.subscribers, *filter(None, lines)))
