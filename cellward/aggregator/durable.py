"""Rounds among parties that fail: wait for them, try again, and keep each result."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from flwr.app import Message

from cellward.aggregator.checkpoints import Checkpoints
from cellward.aggregator.rounds import Rounds
from cellward.arrays import Floats
from cellward.detector import reply_times
from cellward.detector.order import Order, Work, charged_plan, planned_steps
from cellward.detector.terms import Enquiry, Terms
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.federation.counter import highest_round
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
_PASSING = (messages.FAILED, messages.ROSTERS_DIFFER)
"""Refusals whose cause may pass without a restart."""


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
        self.cohort = self.summing.cohort
        """The fewest edges that the trustees will sum."""
        self.counted = 0.0
        """The mean of the edges' noisy counts."""
        self._rostered = set[str]()
        """The edges that all trustees know."""

    def await_parties(self) -> None:
        """Return once a round would be of use."""
        while trouble := self._obstacle():
            self.journal.report(trouble)
            self.idle()

    def terms(self, started: float, trustee_keys: tuple[str, ...]) -> dict[str, Terms]:
        """Of the edges whose shares the trustees would take. Raises if those are too few."""
        names = {one.node: one.member.name for one in self.grid.present()}
        enquiry = Enquiry(started=started, edges=len(self.checkpoints.edges))
        content, terms = messages.pack(enquiry=enquiry.model_dump_json().encode()), {}
        outgoing = [Message(content, node, messages.ENQUIRY) for node in self.nodes()]
        for reply in self.grid.send_and_receive(outgoing):
            with suppress(CellwardError, ValueError, KeyError):  # It is named below if it matters.
                name = names[reply.metadata.src_node_id]
                terms[name] = Terms.received(messages.unpack(reply, "terms"))
        usable = {
            name: one
            for name, one in terms.items()
            if one.trustee_keys == trustee_keys and name in self._rostered
        }
        if len(usable) >= self.cohort:
            return usable
        if stale := sorted(terms.keys() - usable.keys()):
            raise CellwardError(f"For {', '.join(stale)}: {messages.ROSTERS_DIFFER}")
        raise CellwardError("Too few edges stated their terms: see their logs, and upgrade them.")

    def mean(self, work: Work, weights: Floats | None = None) -> Floats:
        """Raises `BudgetSpent` once the job, or too many of the edges, cannot pay for `work`."""
        if (mean := self.checkpoints.replay(work)) is None:
            mean = self._fresh_mean(work, weights)
        if work.task == "count":
            self.counted = float(mean[0])
        return mean

    def _fresh_mean(self, work: Work, weights: Floats | None) -> Floats:
        pause = _FIRST_PAUSE
        while True:
            self.await_parties()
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
        work, ledger = order.work, self.checkpoints.ledger
        signed = [trustee.attestations(order.round) for trustee in self.trustees]
        plan = charged_plan(work, ledger.limits.edges)
        ledger.charge(plan, work.task, planned_steps=planned_steps(work))
        visitors, nodes = {visitor.node: visitor for visitor in self.grid.present()}, self.nodes()
        attestations = {
            node: b"\n".join(lines.get(visitor.member.name, b"") for lines in signed)
            for node, visitor in visitors.items()
            if node in nodes
        }
        padded = reply_times.of_work(work) + reply_times.of_pass() * (work.task == "count")
        seconds = self.grid.seconds + reply_times.DEFAULT_SECONDS * padded
        for reply in self.send(order, weights, attestations, seconds):
            visitor = visitors.get(reply.metadata.src_node_id)
            if visitor and reply.has_error():
                name, reason = visitor.member.name, printable(reply.error.reason or "")
                self._refusals[name] = visitor, reason
                if reason in _PASSING:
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
            due = reason in _PASSING and time.monotonic() >= self._retries[name][0]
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
        # One that no clock allows is a lie, and the trustee that tells it may still refuse a round.
        rounds = [one.last_round for one in statuses if one.last_round < highest_round(0.5)]
        self.number = max(self.number, 1 + max(rounds, default=-1))
        self._rostered = set.intersection(*(set(status.edges) for status in statuses))
        self.cohort = cohort = max(self.summing.cohort, *(status.cohort for status in statuses))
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
