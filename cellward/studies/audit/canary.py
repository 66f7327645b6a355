"""A lower bound on ε from what an edge really releases, with and without planted subscribers.

One subscriber moves a round by a thirtieth of its noise, which few trials cannot see. So k equal
canaries are planted, which a μ-GDP mechanism shows by at most kμ; the attacker's error rates bound
that with Clopper-Pearson intervals, and the rounds compose. This takes each round's trade-off
curve to be Gaussian, as the accountant does.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri

from cellward.aggregator.job import Job
from cellward.arrays import Doubles, Floats
from cellward.detector.descent import Descent
from cellward.detector.engine.interface import open_engine
from cellward.detector.order import TrainOrder
from cellward.detector.scaling import scale
from cellward.privacy import accounting
from cellward.privacy.plan import Plan
from cellward.studies.audit.rehearsal import lone_site, release
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.table import Telemetry

_MOST_CANARIES = 200
_LOUD = 1e9
_LIFTED = 1e4
"""A clip this many times larger, under the same noise, is as good as none."""


@dataclass(frozen=True)
class Canaries:
    job: Job
    work: TrainOrder
    count: int
    weights: Floats

    @classmethod
    def against(cls, job: Job, weights: Floats) -> "Canaries":
        """Every step of the private `job` as a round of its own, with nobody sampled out."""
        steps = job.recipe.rounds * job.recipe.local_steps
        recipe = job.recipe.changed(rounds=steps, local_steps=1, batch=10**9)
        job = job.changed(recipe=recipe, edges=1, overlap=1)
        work = job.train_order(job.count_order(), _MOST_CANARIES)
        count = min(math.ceil(1.5 * work.plan.noise_multiplier), _MOST_CANARIES)
        return cls(job, work, count, weights)

    def without_noise(self) -> TrainOrder:
        return self.work.changed(plan=self.work.plan.changed(noise_multiplier=0))

    def without_clipping(self) -> TrainOrder:
        plan = self.work.plan
        lifted = {"clip": plan.clip * _LIFTED, "noise_multiplier": plan.noise_multiplier / _LIFTED}
        return self.work.changed(plan=plan.changed(**lifted))

    def lower_bound(self, work: TrainOrder, trials: int, confidence: float = 0.95) -> float:
        """The ε that `trials` releases of `work` in each world prove at least."""
        planted = self._telemetry()
        direction, seen = self._gradient(planted), []
        for there in (False, True):
            site = lone_site(planted, np.full(len(planted.time), there))
            releases = (release(site, work, self.weights) for _ in range(trials))
            seen.append(np.array([direction @ update for update in releases]))
        mu = _proven_mu(seen[0], seen[1], confidence) / self.count
        if mu <= 0:
            return 0.0
        plan = Plan(unit=self.job.unit, clip=1, noise_multiplier=1 / mu, steps=work.recipe.rounds)
        return accounting.epsilon([plan], self.job.budget.delta)

    def _telemetry(self) -> Telemetry:
        """Each canary has two equal windows, so that clipping them one by one would show too."""
        features, rows = self.job.features, self.job.architecture.window + 1
        owner, step = np.divmod(np.arange(self.count * rows), rows)
        sample = np.where(np.arange(len(features)) % 2, 1, _LOUD).astype(np.float32)
        roles = dict.fromkeys(("profile", "time", "entity", "label", "cell"))
        mapping = Mapping.checked(**roles, features=features, counters=(), max_gap=1)
        names = tuple(map(str, range(self.count)))
        return Telemetry(
            mapping, names, owner, step, np.tile(sample, (len(step), 1)), None, (), None, {}
        )

    def _gradient(self, planted: Telemetry) -> Doubles:
        architecture = self.job.architecture
        ends, factors = np.array([architecture.window - 1]), Descent(architecture, self.work.noise)
        return open_engine(architecture).clipped_sum(
            self.weights, scale(planted.values), ends, np.arange(2), 1, factors.scale
        )[0]


def _proven_mu(absent: Doubles, present: Doubles, confidence: float) -> float:
    """A tenth of the trials set the attacker's threshold, and the others count its errors."""
    spent = len(absent) // 10
    cut = (absent[:spent].mean() + present[:spent].mean()) / 2
    wrong = np.array([np.sum(absent[spent:] > cut), np.sum(present[spent:] <= cut)])
    right = len(absent) - spent - wrong
    if not right.all():
        return 0.0
    return float(-ndtri(betaincinv(wrong + 1, right, (1 + confidence) / 2)).sum())
