"""What stands between an aggregator that is not trusted and an edge's `Site`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cellward.arrays import Floats, Indices
from cellward.detector.order import Order, Work
from cellward.edge.holdout import benign, held_out
from cellward.edge.policy import OrderRefused, Policy
from cellward.edge.site import Site
from cellward.edge.source import Source, period_suffix, periods
from cellward.errors import CellwardError
from cellward.federation.counter import RoundCounter
from cellward.federation.journal import Journal
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.telemetry.table import Telemetry

LEDGER = "ledger.sqlite"


@dataclass(frozen=True)
class _Snapshot:
    """The data of one training."""

    training: str
    telemetry: Telemetry
    periods: list[str]
    period: Indices
    """(rows,) position in `periods`."""


class Guard:
    """Holds each order to the policy, refuses replays, and reads only periods that can pay."""

    def __init__(
        self,
        federation: str,
        policy: Policy,
        source: Source,
        period_hours: int,
        state: Path,
        journal: Journal,
    ) -> None:
        self._federation, self._policy, self._source = federation, policy, source
        self._hours, self._journal = period_hours, journal
        self._rounds = RoundCounter(state / "round.json")
        self._ledger = Ledger(state / LEDGER, policy.budget)
        if any(not name.endswith(period_suffix(period_hours)) for name in self._ledger.periods()):
            raise CellwardError(
                f"{self._ledger.path} counts other periods, and the same data would be paid for "
                "afresh: set period_hours back."
            )
        self._spent = journal.gauge("epsilon", f"Spent per {policy.budget.unit} in all periods.")
        self._spent.set(self._ledger.spent())
        self._data: _Snapshot | None = None
        self._site: tuple[tuple[object, ...], Site] | None = None

    def release(self, order: Order, weights: bytes) -> Floats:
        try:
            self._admit(order)
            site = self._site_for(order)
            update = site.release(order, weights)
        except (CellwardError, OSError) as error:
            self._journal.record("refused", round=order.round, reason=str(error))
            raise
        self._spent.set(spent := self._ledger.spent())
        self._journal.record(
            "contributed",
            round=order.round,
            task=order.work.task,
            digest=order.binding(weights).digest,
            unit=self._ledger.budget.unit,
            epsilon_of_a_period=max(map(self._ledger.spent, site.periods)),
            epsilon_of_all_periods=spent,
        )
        return update

    def rest(self) -> None:
        """Let go of the rows. A further order reads them anew, as after a restart."""
        self._data = self._site = None

    def _admit(self, order: Order) -> None:
        if order.federation != self._federation:
            raise OrderRefused("The edge belongs to another federation.")
        self._policy.check(order)
        if _window(order.work) > self._policy.longest_window:
            raise OrderRefused("The window is longer than the edge's policy allows.")
        if not self._rounds.claim(order.round):
            raise OrderRefused(f"The edge is past round {order.round}: no replays.")

    def _site_for(self, order: Order) -> Site:
        if self._data is None or self._data.training != order.training:
            self._data = self._site = None
            telemetry = self._source.read()
            self._data = _Snapshot(order.training, telemetry, *periods(telemetry.time, self._hours))
        data, window = self._data, _window(order.work)
        if order.features != data.telemetry.mapping.features:
            raise OrderRefused("The order names other features than the edge collects.")
        payable = self._ledger.payable(order.work.plan, data.periods)
        if not payable:
            raise BudgetSpent(f"No period of the data has room left in {self._ledger.budget}.")
        if self._site is None or self._site[0] != (window, *payable):
            paid = np.isin(data.periods, payable)[data.period]
            # A window that joined two periods would cost both.
            paid[1:] &= (np.diff(data.period) == 0) | (np.diff(data.telemetry.subscriber) != 0)
            calm = benign(data.telemetry)
            usable = paid & calm & ~held_out(data.telemetry, window)
            site = Site(data.telemetry, usable, self._ledger, payable, attacks=paid & ~calm)
            self._site = (window, *payable), site
        return self._site[1]


def _window(work: Work) -> int:
    return work.architecture.window if hasattr(work, "architecture") else work.window
