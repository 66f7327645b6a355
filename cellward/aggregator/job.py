"""A training job, and how it divides its budget between counting and learning."""

import math

from pydantic import Field

from cellward.detector.architecture import Architecture
from cellward.detector.histograms import PASSES
from cellward.detector.order import CountOrder, ImportanceOrder, TrainOrder
from cellward.detector.recipe import Recipe
from cellward.privacy.accounting import calibrated
from cellward.privacy.plan import Budget, Plan, Unit
from cellward.settings import Settings

# Shares of the budget, in the squared μ of Gaussian DP, which adds up over releases.
_COUNT_SHARE = 0.04
_HISTOGRAM_SHARE = 0.3
_IMPORTANCE_SHARE = 0.1


class Job(Settings):
    features: tuple[str, ...]
    architecture: Architecture
    recipe: Recipe
    budget: Budget
    private: bool = True
    edges: int = Field(ge=1)
    overlap: int = Field(ge=1, description="the most edges at which one unit may contribute")
    noise_shares: int = Field(default=1, ge=1, description="edges that add the noise together")
    seed: int = Field(default=0, ge=0, description="of the initial weights, and of nothing else")
    shared_threshold: bool = False
    """End by finding a ROC threshold for the edges that have no labels."""
    importance: bool = False
    """End by summing the KPIs' importance across the edges."""
    sample_rate: float = Field(default=1.0, gt=0, le=1)
    """The share of the subscribers in the secret sample that the whole training reads."""

    @property
    def unit(self) -> Unit:
        return self.budget.unit

    @property
    def releases(self) -> int:
        """By each edge, if no round is aborted."""
        return 1 + self.recipe.rounds + PASSES * self.shared_threshold + self.importance

    @property
    def sample(self) -> Plan | None:
        """As in an `Order`."""
        return self.whole_plan() if self.sample_rate < 1 else None

    def units(self, counted: float) -> float:
        """In the whole federation, given the mean of the edges' noisy counts."""
        return counted * self.edges / self.sample_rate

    def whole_plan(self) -> Plan:
        """One sum at one edge that costs as much as all of the training's releases there."""
        whole = self._one_sum(1)
        # The margin covers the tolerance to which the releases' own noise is calibrated.
        noise = whole.noise_multiplier * (1 - 2e-4 * (self.sample_rate < 1))
        return whole.changed(noise_multiplier=noise, sample_rate=self.sample_rate)

    def count_order(self) -> CountOrder:
        return CountOrder(plan=self._one_sum(_COUNT_SHARE), window=self.architecture.window)

    def histogram_plan(self) -> Plan:
        return self._one_sum(_HISTOGRAM_SHARE / PASSES)

    def importance_order(self) -> ImportanceOrder:
        plan = self._one_sum(_IMPORTANCE_SHARE)
        return ImportanceOrder(plan=plan, architecture=self.architecture)

    def train_order(self, count: CountOrder, counted: float) -> TrainOrder:
        """Every round's order, given the mean of the edges' answers to `count`."""
        recipe = self.recipe
        # Too low a guess would make every step too long, so the count is kept above its noise.
        units = max(counted, 2 * count.plan.deviation / math.sqrt(self.edges), 1 / self.edges)
        plan = Plan(
            unit=self.unit,
            clip=recipe.clip,
            noise_multiplier=0,
            # A secret sample is one batch already.
            sample_rate=min(1.0, recipe.batch / (units * self.edges))
            if self.sample_rate == 1
            else 1,
            steps=recipe.local_steps,
        )
        steps = recipe.rounds * recipe.local_steps
        if self.private:
            others = [count.plan, *[self.histogram_plan()] * PASSES * self.shared_threshold]
            others += [self.importance_order().plan] if self.importance else []
            fitted = calibrated(
                plan.changed(clip=1, steps=steps), self.budget, others, self.overlap
            )
            shared = math.sqrt(self.overlap) if self.noise_shares > 1 else 1  # See `charged_plan`.
            plan = plan.changed(noise_multiplier=shared * fitted.noise_multiplier)
        expected = units * plan.sample_rate
        return TrainOrder(
            plan=plan,
            architecture=self.architecture,
            recipe=recipe,
            expected=expected,
            noise=plan.noise_multiplier
            / expected
            / math.sqrt(steps * self.edges * self.noise_shares),
            noise_shares=self.noise_shares,
        )

    def _one_sum(self, share: float) -> Plan:
        plan = Plan(unit=self.unit, clip=1, noise_multiplier=0)
        if not self.private:
            return plan
        whole = calibrated(plan, self.budget, edges=self.overlap).noise_multiplier
        return plan.changed(noise_multiplier=whole / math.sqrt(share))
