"""Rounds among parties that fail: wait for them, try again, and keep each result."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from flwr.app import Message

from cellward.aggregator.checkpoints import Checkpoints
from cellward.aggregator.rounds import Rounds
from cellward.arrays import Floats
from cellward.detector.order import Order, Work
from cellward.federation import messages
from cellward.federation.dialling import printable
from cellward.federation.fleet.door import Visitor
from cellward.federation.fleet.superlink import FleetGrid
from cellward.federation.journal import Journal
from cellward.mpc.link import RemoteTrustee
from cellward.mpc.refusals import RoundAborted
from cellward.privacy.ledger import BudgetSpent

# Edges pay for an aborted round, so a lasting fault must not use up their budgets quickly.
_FIRST_PAUSE, LONGEST_PAUSE = 0.25, 900.0
_FIRST_RETRY = 5.0


@dataclass(kw_only=True)
class DurableRounds(Rounds):
    grid: FleetGrid
    trustees: Sequence[RemoteTrustee]
    checkpoints: Checkpoints
    journal: Journal
    idle: Callable[[], None]
    """Called while there is nothing to do but wait. It pauses, and may raise to give up."""
    gather_until: float
    """Until then, on the monotonic clock, the first round waits for more than the cohort."""

    def __post_init__(self) -> None:
        self.record = self.journal.record
        self._refusals: dict[str, tuple[Visitor, str]] = {}
        self._retries: dict[str, tuple[float, float]] = {}
        """For an edge that failed: when it is asked again, and how long that wait was."""

    def mean(self, work: Work, weights: Floats | None = None) -> Floats:
        """Raises `BudgetSpent` once the job, or too many of the edges, cannot pay for `work`."""
        if (mean := self.checkpoints.replay(work)) is not None:
            return mean
        pause = _FIRST_PAUSE
        while True:
            while trouble := self._obstacle():
                self.journal.report(trouble)
                self.idle()
            try:
                mean = super().mean(work, weights)
            except RoundAborted as error:
                self.journal.record("aborted", round=self.number - 1, reason=str(error))
                self.journal.report(f"The last round was aborted. {error}")
                again, pause = time.monotonic() + pause, min(2 * pause, LONGEST_PAUSE)
                while time.monotonic() < again:
                    self.idle()
            else:
                self.checkpoints.add(work, mean)
                self.journal.report(None)
                return mean

    def replies(self, order: Order, weights: bytes) -> Iterator[Message]:
        plan = self.checkpoints.job.everywhere(order.work.plan)
        self.checkpoints.ledger.charge(plan, order.work.task)
        visitors = {visitor.node: visitor for visitor in self.grid.present()}
        for reply in super().replies(order, weights):
            visitor = visitors.get(reply.metadata.src_node_id)
            if visitor and reply.has_error():
                name, reason = visitor.member.name, printable(reply.error.reason or "")
                self._refusals[name] = visitor, reason
                if reason == messages.FAILED:
                    wait = 2 * self._retries[name][1] if name in self._retries else _FIRST_RETRY
                    self._retries[name] = time.monotonic() + wait, wait
                self.journal.record("declined", round=order.round, edge=name, reason=reason)
            elif visitor:
                self._retries.pop(visitor.member.name, None)
            yield reply

    def nodes(self) -> list[int]:
        """An edge that declined an order gets no other of this training, until it restarts.

        One that failed, as on a full disk, is asked again after a wait that doubles.
        """
        present = [v for v in self.grid.present() if v.member.name in self.checkpoints.edges]
        for visitor in present:
            name = visitor.member.name
            who, reason = self._refusals.get(name, (visitor, ""))
            due = reason == messages.FAILED and time.monotonic() >= self._retries[name][0]
            if who is not visitor or due:
                del self._refusals[name]
        return [visitor.node for visitor in present if visitor.member.name not in self._refusals]

    def _obstacle(self) -> str | None:
        """Why a round would be of no use now. Also takes the next round's number."""
        try:
            statuses = [trustee.status(self.summing.engine) for trustee in self.trustees]
        except RoundAborted as error:
            return str(error)
        # The trustees hear of every round first, so theirs is the count that survives a crash.
        self.number = 1 + max(status.last_round for status in statuses)
        cohort = max(self.summing.cohort, *(status.cohort for status in statuses))
        ready, edges = len(self.nodes()), len(self.checkpoints.edges)
        reasons = {name: reason for name, (_, reason) in self._refusals.items()}
        spent = list(reasons.values()).count(messages.BUDGET_SPENT)
        if spent and edges - spent < cohort:
            raise BudgetSpent("Too few edges have budget left.")
        if ready < (max(edges, cohort) if time.monotonic() < self.gather_until else cohort):
            declined = "".join(f" {name} declined: {why}" for name, why in reasons.items())
            present = {visitor.member.name for visitor in self.grid.present()}
            absent = [name for name in self.checkpoints.edges if name not in present]
            missing = f" Missing: {printable(', '.join(absent))}." if absent else ""
            counts = f"{ready} of {edges} edges are ready, and the cohort is {cohort}."
            return counts + missing + declined
        self.gather_until = 0
        return None
