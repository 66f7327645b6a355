"""What an edge is willing to do. Its operator sets it, and no order can change it."""

import math

from pydantic import Field

from cellward.detector import reply_times
from cellward.detector.architecture import Architecture
from cellward.detector.order import Order, Task, TrainOrder, charged_plan, window_of
from cellward.errors import CellwardError
from cellward.federation.binding import Weight
from cellward.mpc.encoding import NORM_BITS
from cellward.privacy import accounting
from cellward.privacy.balance import Limits
from cellward.privacy.plan import Budget
from cellward.settings import Settings
from cellward.telemetry.identifiers import require_permanent_identifier
from cellward.telemetry.mapping import Mapping

# Gradients are clipped in single precision, in which far smaller norms lose their digits.
_SMALLEST_CLIP = 1e-6
# Split noise adds up only if rounding to fixed point leaves each edge's part of it intact.
_FEWEST_NOISE_STEPS = 4
_BUDGETS_A_YEAR = 3


class OrderRefused(CellwardError):
    """The reason follows from the order and the edge's settings alone, so it may be sent back."""


class Policy(Settings):
    budget: Budget = Budget()
    """For the whole federation, in each period."""
    yearly_epsilon: float | None = Field(default=None, ge=0.01)
    """For the whole federation, in any 365 days. By default three times the budget's ε."""
    edges_per_subscriber: int | None = Field(default=None, ge=1, le=1_000_000)
    """The most edges that ever see one subscriber. By default all of them."""
    tasks: tuple[Task, ...] = ("count", "train", "importance")
    most_rounds: int = Field(default=500, ge=1, description="in one period")
    most_offers: int = Field(default=12, ge=1, le=100_000, description="checked in one hour")
    reply_seconds: float = Field(default=reply_times.DEFAULT_SECONDS, ge=0.001, le=100)
    """What a round of the default model is padded to. Other tasks take multiples of it."""
    cohort: int = Field(default=3, ge=2)
    largest_clip: float = Field(default=1.0, gt=0)
    largest_model: int = Field(default=250_000, ge=1, description="weights")
    longest_window: int = Field(default=256, ge=2)
    most_steps: int = Field(default=50, ge=1, description="in one round")
    lightest_weight: Weight = 1.0
    """Of any edge's public weight. A sum in which the others weigh little hides little."""
    split_noise: bool = False
    dishonest_edges: int = Field(default=1, ge=0, description="whose noise is not counted on")

    def limits(self, edges: int) -> Limits:
        """For the ledger, in a federation of so many `edges`. A window is at one of them only."""
        handover = min(self.edges_per_subscriber or edges, edges)
        return Limits(
            edges=handover if self.budget.unit == "subscriber" else 1,
            yearly_epsilon=self.yearly_epsilon or _BUDGETS_A_YEAR * self.budget.epsilon,
            rounds=self.most_rounds,
        )

    def check(self, order: Order, edges: int) -> None:
        """Raise `OrderRefused` unless the order is as strict as this policy, among `edges`."""
        plan, summing = order.work.plan, order.summing
        _require(order.work.task in self.tasks, f"one of the tasks {', '.join(self.tasks)}")
        _require(plan.unit == self.budget.unit, f"the unit {self.budget.unit}")
        _require(summing.cohort >= self.cohort, f"a cohort of at least {self.cohort}")
        _require(plan.steps <= self.most_steps, f"at most {self.most_steps} steps a round")
        lightest = min(summing.weights.values(), default=1)
        _require(lightest >= self.lightest_weight, f"weights of at least {self.lightest_weight:g}")
        if isinstance(order.work, TrainOrder):
            clips = f"a clip from {_SMALLEST_CLIP:g} to {self.largest_clip:g}"
            _require(_SMALLEST_CLIP <= plan.clip <= self.largest_clip, clips)
            if order.work.noise_shares > 1:
                self._check_split(order, order.work)
        if architecture := getattr(order.work, "architecture", None):
            self.check_size(architecture)
        self._check_window(window_of(order.work))
        seconds = self.reply_seconds * reply_times.of_work(order.work)
        _require(seconds <= reply_times.LONGEST_SECONDS, "a round that takes an hour at most")
        handover = self.limits(edges).edges
        cost = accounting.cost(charged_plan(order.work, handover)) * handover
        noise = f"enough noise for {self.budget} at {handover} edge(s)"
        _require(cost.epsilon(self.budget.delta) <= self.budget.epsilon, noise)
        if order.sample:
            _require(accounting.cost(order.sample).mu_squared < math.inf, noise)

    def check_columns(self, mapping: Mapping) -> None:
        """Raise, in words for the operator, unless the identifier can carry the budget's unit."""
        if self.budget.unit == "subscriber":
            window = 'policy.budget.unit = "window"'
            require_permanent_identifier(mapping, entity="columns.entity", window=window)

    def check_size(self, architecture: Architecture) -> None:
        _require(architecture.size <= self.largest_model, f"at most {self.largest_model} weights")
        self._check_window(architecture.window)

    def _check_window(self, window: int) -> None:
        _require(window <= self.longest_window, f"a window of at most {self.longest_window} rows")

    def _check_split(self, order: Order, work: TrainOrder) -> None:
        honest = order.summing.cohort - self.dishonest_edges
        _require(self.split_noise, "noise that it adds alone")
        _require(work.plan.steps == 1, "one step a round with split noise")
        _require(work.noise_shares <= honest, f"noise split among at most {honest} edges")
        equal = not order.summing.private_weights and not order.summing.weights
        _require(equal, "equal weights with split noise")
        own = work.plan.noise_multiplier / work.expected / math.sqrt(work.noise_shares)
        step = work.bound / 2**NORM_BITS
        _require(own >= _FEWEST_NOISE_STEPS * step, "split noise that survives rounding")


def _require(met: bool, what: str) -> None:
    if not met:
        raise OrderRefused(f"The edge's policy requires {what}.")
