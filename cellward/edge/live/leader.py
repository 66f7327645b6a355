"""What one replica does for the whole site: delivery, pruning, the silence alarm and rounds."""

import logging
import os
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

from flwr.clientapp import ClientApp

from cellward.alerts.store import IncidentStore
from cellward.arrays import Floats
from cellward.detector.model import Model
from cellward.edge.live.archive import Archive
from cellward.edge.live.checkpoints import Checkpoints, Kind
from cellward.edge.live.health import Health
from cellward.edge.live.masking import of_one_period
from cellward.edge.live.parcels import Post
from cellward.edge.recovery import LEDGER
from cellward.edge.service import EdgeSettings, edge_app
from cellward.errors import CellwardError
from cellward.federation.fleet.node import run_node
from cellward.federation.journal import Journal, open_journal
from cellward.federation.kit import Kit
from cellward.privacy.ledger import Ledger
from cellward.privacy.periods import period_at
from cellward.telemetry.table import Telemetry

SILENT = "source silent"
_log = logging.getLogger("cellward")


@dataclass
class Leader:
    """The replica that holds the state folder's lock leads, so the site has one ledger."""

    settings: EdgeSettings
    kit: Kit | None
    health: Health
    store: IncidentStore
    checkpoints: Checkpoints
    archive: Archive
    post: Post
    silence: float
    """Seconds without a row that raise a notice."""
    journal: Journal | None = None
    _held: ExitStack = field(default_factory=ExitStack)
    _app: ClientApp | None = None

    def try_to_lead(self) -> None:
        """The lock is never given up: the kernel frees it when the process ends."""
        if self.journal:
            return
        try:
            journal = self._held.enter_context(open_journal(self.settings.changed(monitor=None)))
        except CellwardError as error:
            if isinstance(error.__context__, BlockingIOError):
                return
            raise
        self.journal, self.health.more = journal, journal.registry
        for kind in get_args(Kind):
            self.health.repeat(f"delivery of {kind}", partial(self.post.deliver_next, kind), 0.2)
        self.health.repeat("pruning", self.archive.prune, 2)
        self.health.repeat("silence alarm", partial(self._listen, time.time()), 1)
        if self.kit:
            minutes = self.archive.keep.warmup_minutes
            _log.info("The edge joins the federation once its rows span %g minutes.", minutes)
            self.health.repeat("federation", partial(self._federate, self.kit, journal), 1)

    def read(self) -> Telemetry:
        """As the `Source` of the rounds. A confirmed attack may begin a whole window early."""
        rows = self.archive.training(self.store.verdicts(), self.settings.policy.longest_window)
        if (live := self.settings.live) and live.anonymise and live.anonymise.rotation:
            # The clock picks the period, since a choice by the rows would be one subscriber's.
            warm = time.time() - 60 * live.keep.warmup_minutes
            return of_one_period(rows, live.anonymise.rotation, int(1e6 * warm))
        return rows

    def privacy(self) -> dict[str, object]:
        """The ledger's part of a replica's status."""
        if not (self.journal and self._app):
            return {}
        period = period_at(time.time(), self.settings.period_hours)
        balance = Ledger(self.settings.state / LEDGER).balance(period)
        return {
            "unit": balance.budget.unit,
            "epsilon_budget": balance.budget.epsilon,
            "epsilon_left": max(balance.budget.epsilon - balance.period_epsilon, 0),
            "epsilon_total": balance.all_time_epsilon,
            "epsilon_year": balance.year_epsilon,
            "epsilon_year_cap": balance.limits.yearly_epsilon,
            "year_left": balance.year_left,
            "round": int(self.journal.registry.get_sample_value("cellward_round") or 0),
        }

    def _listen(self, since: float) -> None:
        heard = self.checkpoints.heard() / 1e6
        if time.time() - max(heard, since) > self.silence:
            message = f"No telemetry has been taken for {self.silence:g} s: check the source."
            self.store.raise_notice(SILENT, message)
            raise CellwardError(message)
        if heard > since:
            self.store.clear_notice(SILENT)

    def _federate(self, kit: Kit, journal: Journal) -> None:
        def judged(model: Model) -> tuple[Floats, Floats]:
            return self.archive.judged(self.store.verdicts(), model)

        if sys.platform == "linux":  # There each thread has a priority, and scoring comes first.
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        self.settings.policy.check_columns(self.archive.mapping)  # Detection goes on.
        self._app = self._app or edge_app(self.settings, kit, journal, self, judged)
        if self.archive.ready():
            run_node(self._app, kit, partial(self.health.report, "federation"))
