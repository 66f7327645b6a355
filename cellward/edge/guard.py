"""What stands between an aggregator that is not trusted and an edge's `Site`."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cellward.arrays import Floats
from cellward.detector import reply_times
from cellward.detector.engine.interface import compile_kernels
from cellward.detector.order import Order, charged_plan, planned_steps, window_of
from cellward.detector.terms import Enquiry, Terms
from cellward.edge.budget_metrics import BudgetMetrics
from cellward.edge.holdout import benign, held_out
from cellward.edge.membership import Membership
from cellward.edge.padding import Padding
from cellward.edge.policy import OrderRefused, Policy
from cellward.edge.recovery import CAUGHT_UP, CONTRIBUTED, LEDGER, logged_total
from cellward.edge.site import Site
from cellward.edge.source import Source
from cellward.errors import CellwardError
from cellward.federation.counter import RoundCounter
from cellward.federation.journal import Journal
from cellward.privacy.balance import Balance, RunningTotal
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.privacy.periods import period_at, period_hours
from cellward.privacy.sampling import SecretSample

_CLOCK_SKEW_SECONDS = 300


@dataclass(frozen=True)
class _Snapshot:
    """The data of one training."""

    key: tuple[object, ...]
    site: Site
    sample: SecretSample | None


class Guard:
    """Holds each order to the policy, pays for it, and answers it after a public time."""

    def __init__(
        self,
        membership: Membership,
        policy: Policy,
        source: Source,
        hours: int,
        state: Path,
        journal: Journal,
    ) -> None:
        """`hours` is the length of a period."""
        self._membership, self._policy, self._source = membership, policy, source
        self._hours, self._path, self._journal = hours, state / LEDGER, journal
        self._rounds = RoundCounter(state / "round.json")
        self._padding = Padding(policy.reply_seconds, journal)
        self._edges = membership.edges()
        self._data: _Snapshot | None = None
        self._readings = Counter[str]()
        """By period. The ledger does not count an order that is refused after the rows are read."""
        self._open_ledger()
        if any(period_hours(name) != hours for name in self._ledger.periods()):
            raise CellwardError(
                f"{self._path} counts other periods, and the same time would be paid for "
                "afresh: set period_hours back."
            )
        self._logged = logged_total(state, self._ledger, hours)
        """What the edge has spent, as the audit log last said."""
        self._catch_up([self._logged], "the audit log")
        journal.registry.register(BudgetMetrics(self.balance))

    def balance(self) -> Balance:
        """Of the current period."""
        return self._ledger.balance(period_at(time.time(), self._hours))

    def terms(self, enquiry: Enquiry) -> Terms:
        self._open_ledger()
        self._catch_up([self._logged], "the audit log")
        limits = self._policy.limits(max(self._edges, self._membership.edges(), enquiry.edges))
        return Terms(
            tasks=self._policy.tasks,
            trustee_keys=self._membership.trustee_keys(),
            balance=self._ledger.balance(self._period(enquiry.started)).changed(limits=limits),
        )

    def release(
        self, order: Order, weights: bytes, attestations: bytes
    ) -> tuple[Floats, RunningTotal]:
        """The (order.work.size,) noisy vector, and what the edge has spent with it."""
        try:
            self._admit(order, weights, attestations)
            period = self._period(order.started)
            update = self._paid_release(order, weights, period)
        except (CellwardError, OSError) as error:
            self._journal.record("refused", round=order.round, reason=str(error))
            raise
        digest = order.binding(weights).digest
        facts = {"round": order.round, "task": order.work.task, "digest": digest}
        return update, self._record(CONTRIBUTED, period, **facts)

    def rest(self) -> None:
        """Let go of the rows. A further order reads them anew, as after a restart."""
        self._data = None

    def _admit(self, order: Order, weights: bytes, attestations: bytes) -> None:
        if order.federation != self._membership.federation:
            raise OrderRefused("The edge belongs to another federation.")
        self._policy.check(order, self._membership.edges())
        if reason := self._rounds.refusal(order.round):
            raise OrderRefused(f"The edge {reason}.")
        attested = self._membership.attested(order.binding(weights), attestations)
        self._rounds.claim(order.round)
        self._edges = attested.edges
        self._open_ledger()
        self._catch_up([self._logged], "the audit log")
        self._catch_up(attested.totals, "the trustees")

    def _open_ledger(self) -> None:
        """Again for each message, since the roster may grow and the file may be lost meanwhile."""
        limits = self._policy.limits(max(self._edges, self._membership.edges()))
        self._ledger = Ledger(self._path, self._policy.budget, limits)

    def _catch_up(self, totals: Sequence[RunningTotal | None], by: str) -> None:
        for total in filter(None, totals):
            if self._ledger.lacks(total):
                self._ledger.catch_up(total)
                self._data = None
                reason = f"The ledger was lost or rolled back: it knew less than {by}."
                self._record(CAUGHT_UP, total.period, reason=reason)

    def _period(self, started: float | None) -> str:
        """That in which the training began, within a period of now. Periods never go back."""
        now = time.time()
        began = min(max(started or now, now - 3600 * self._hours), now + _CLOCK_SKEW_SECONDS)
        named, current = (period_at(moment, self._hours) for moment in (began, now))
        return max(named, current) if self._ledger.balance(current).total.of_period else named

    def _paid_release(self, order: Order, weights: bytes, period: str) -> Floats:
        work, data = order.work, self._snapshot(order, period)
        data.site.check(order, weights)
        if architecture := getattr(work, "architecture", None):
            compile_kernels(architecture)
        plan = charged_plan(work, self._ledger.limits.edges)
        amplified = data.sample.cost(plan) if data.sample else None
        self._ledger.charge(
            plan, work.task, [period], planned_steps=planned_steps(work), amplified=amplified
        )
        if data.sample:
            data.sample.use(plan)
        with self._padding.to(reply_times.of_work(work)):
            return data.site.release(order, weights)

    def _snapshot(self, order: Order, period: str) -> _Snapshot:
        window, unit = window_of(order.work), order.work.plan.unit
        key = order.training, period, window, order.sample, self._ledger.limits.edges
        data = self._data
        if data and data.key == key and not (data.sample and data.sample.expired):
            return data
        self._readings[period] += 1
        if self._readings[period] > self._policy.most_rounds:
            raise BudgetSpent("The rows were read as often as policy.most_rounds allows.")
        with self._padding.to(reply_times.of_pass()):
            data = self._data = None
            rows = self._source.read()
            self._policy.check_columns(rows.mapping)
            sample = SecretSample(order.sample, len(rows.subscribers)) if order.sample else None
            if sample:
                rows = rows.take(sample.members[rows.subscriber])
            calm = benign(rows)
            site = Site(rows, calm & ~held_out(rows, window), ledger=None, attacks=~calm)
            site.units_of(window, unit)
        self._data = _Snapshot(key, site, sample)
        return self._data

    def _record(self, event: str, period: str, **fields: object) -> RunningTotal:
        balance = self._ledger.balance(period)
        self._journal.record(
            event,
            **fields,
            unit=balance.budget.unit,
            epsilon_of_a_period=balance.period_epsilon,
            epsilon_of_365_days=balance.year_epsilon,
            epsilon_of_all_periods=balance.all_time_epsilon,
            total=balance.total.model_dump(mode="json"),
        )
        self._logged = balance.total
        return balance.total
