"""An edge's privacy spending, for Prometheus."""

from collections.abc import Callable, Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cellward.errors import CellwardError
from cellward.privacy.balance import Balance


class BudgetMetrics(Collector):
    """Reads the ledger once for each scrape."""

    def __init__(self, balance: Callable[[], Balance]) -> None:
        self._balance = balance

    def collect(self) -> Iterator[Metric]:
        try:
            balance = self._balance()
        except CellwardError:  # A lost ledger must not take the other metrics with it.
            return
        for name, span, epsilon in (
            ("cellward_epsilon", "since the start", balance.all_time_epsilon),
            ("cellward_epsilon_year", "in the last 365 days", balance.year_epsilon),
            ("cellward_epsilon_period", "in the current period", balance.period_epsilon),
        ):
            meaning = f"Spent per {balance.budget.unit} over all edges {span}."
            yield GaugeMetricFamily(name, meaning, epsilon)
        meaning = "The unspent share of the cap for 365 days."
        yield GaugeMetricFamily("cellward_yearly_cap_left_ratio", meaning, balance.year_left)
