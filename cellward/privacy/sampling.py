"""The secret Poisson sample of subscribers that one training reads, which amplifies its privacy."""

import time

import numpy as np

from cellward.arrays import Flags
from cellward.privacy import accounting
from cellward.privacy.accounting import Cost
from cellward.privacy.ledger import BudgetSpent
from cellward.privacy.plan import Plan

_LIFETIME_SECONDS = 86_400


class SecretSample:
    """All releases from one sample together are no worse than the one sampled sum of its `plan`.

    So the yearly cap pays for that sum, once. A sample is held in memory only: after a restart
    another one is drawn, and paid for.
    """

    def __init__(self, plan: Plan, subscribers: int) -> None:
        self.plan = plan
        self.members: Flags = np.zeros(subscribers, bool)
        self.members[plan.sample(subscribers)] = True
        self._drawn, self._used = time.time(), 0.0

    @property
    def expired(self) -> bool:
        """A sample must not outlast the time for which the yearly cap counts it."""
        return not 0 <= time.time() - self._drawn < _LIFETIME_SECONDS

    def cost(self, release: Plan) -> Cost:
        """What `release` adds to the yearly total. Raises if the sample has no room for it."""
        whole = accounting.cost(self.plan)
        if self._used + accounting.cost(release).mu_squared > whole.mu_squared:
            raise BudgetSpent("This release would overdraw what was paid for its sample.")
        return Cost() if self._used else whole

    def use(self, release: Plan) -> None:
        """Note a `release` that was paid for."""
        self._used += accounting.cost(release).mu_squared
