"""Clusters of `KINDS` from noisy sums, narrowed round by round.

An order carries a ball for each kind, and after those some more for benign traffic, which has many
shapes. Edges release the count, the sum and the second moments of their examples within each, and
the aggregator fits smaller balls, in which the same noise blurs less.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.order import ThreatOrder
from cellward.errors import CellwardError
from cellward.privacy.plan import Plan
from cellward.threats.clusters import SMALLEST_DEVIATION, Cluster
from cellward.threats.examples import BENIGN, KINDS, OTHER, Examples

ROUNDS = 10
_FIRST_MEAN, _FIRST_DEVIATION = 6.0, 5.0
# The squares add up to 1, so that one example has a norm of at most 1.
_COUNT, _SUM, _SQUARES = 0.05**0.5, 0.15**0.5, 0.8**0.5
_SMALLEST_COUNT = 10
"""In deviations of one round's noise. A kind with fewer units cannot be learnt."""
_SPLIT_AFTER, _COUNT_TO_SPLIT = (2, 4), 35
"""The rounds after which a benign cluster becomes two, and the count that it needs, as above."""
_BENIGN_MARGIN = 0.6
"""Of an attack's. Too wide a benign cluster would take in new attacks."""
_LEAST_MARGIN = 0.025
"""In the unit ball. Clipping shrinks a cluster, and without noise nothing else would widen it."""


def moments_of(examples: Examples, work: ThreatOrder) -> Doubles:
    """(work.size,) an edge's sums before noise. Each unit adds a vector of norm at most 1."""
    centres, whitenings = np.array(work.centres), np.array(work.whitenings)
    kind = np.array([KINDS.index(one if one in KINDS else OTHER) for one in examples.label], int)
    kind[kind == 0] = _likeliest_benign(examples.logs[kind == 0], centres, whitenings)
    weight = np.ones(len(kind))
    if work.plan.unit == "subscriber":
        weight /= np.bincount(examples.subscriber)[examples.subscriber]
    upper, stretch = _triangle(centres.shape[1])
    totals = []
    for number, (centre, whitening) in enumerate(zip(centres, whitenings, strict=True)):
        inside = (examples.logs[kind == number] - centre) @ whitening.T
        inside /= np.maximum(np.linalg.norm(inside, axis=1, keepdims=True), 1)
        own = weight[kind == number]
        squares = ((inside.T * own) @ inside)[upper] * stretch
        totals += [[_COUNT * own.sum()], _SUM * (own @ inside), _SQUARES * squares]
    return np.concatenate(totals)


@dataclass
class _Ball:
    cluster: Cluster
    count: float = 0
    """Of units at one edge, averaged over `rounds`."""
    rounds: int = 0

    def counted(self, count: float) -> None:
        # Benign examples move between balls, so old counts soon mislead.
        self.rounds = min(self.rounds + 1, 2 if self.cluster.label == BENIGN else ROUNDS)
        self.count += (count - self.count) / self.rounds

    def split(self) -> "_Ball":
        """Become one half of the cluster, along its longest axis, and give the other."""
        whole = self.cluster
        variances, axes = np.linalg.eigh(whole.covariance)
        shift = 0.8 * variances[-1] ** 0.5 * axes[:, -1]  # The mean of half a Gaussian.
        half = whole._replace(covariance=whole.covariance - np.outer(shift, shift))
        self.cluster = half._replace(mean=whole.mean - shift)
        self.count, self.rounds = self.count / 2, 1
        return _Ball(half._replace(mean=whole.mean + shift), self.count, self.rounds)


def narrow(
    mean_of: Callable[[ThreatOrder], Floats], plan: Plan, window: int, features: int, edges: int
) -> list[Cluster]:
    """The aggregator's side: `ROUNDS` orders under `plan`, each answered by the edges' mean."""
    radius, noise = _radius(features), plan.deviation / edges**0.5
    first = np.full(features, _FIRST_MEAN), _FIRST_DEVIATION**2 * np.eye(features)
    balls = [_Ball(Cluster(label, 1.0, *first)) for label in KINDS]
    for done in range(1, ROUNDS + 1):
        work = ThreatOrder(
            plan=plan,
            window=window,
            centres=[ball.cluster.mean.tolist() for ball in balls],
            whitenings=[(ball.cluster.whitening / radius).tolist() for ball in balls],
        )
        learnt = []
        answers = mean_of(work).astype(np.float64).reshape(len(balls), -1)
        for ball, moments in zip(balls, answers, strict=True):
            ball.counted(moments[0] / _COUNT)
            if ball.count > max(_SMALLEST_COUNT * noise, 1 / edges):
                ball.cluster = _refit(ball.cluster, moments / ball.count, noise / ball.count)
                learnt.append(ball)
        if done in _SPLIT_AFTER:
            enough = max(_COUNT_TO_SPLIT * noise, 4 * features / edges)
            benign = (ball for ball in learnt if ball.cluster.label == BENIGN)
            balls += [ball.split() for ball in benign if ball.count > enough]
    if len({ball.cluster.label for ball in learnt}) < 2:
        raise CellwardError(
            f"Too few examples to learn privately: two kinds need over "
            f"{_SMALLEST_COUNT * noise * edges:,.0f} {plan.unit}s each. "
            "Give more, raise --epsilon, or train without it."
        )
    return [ball.cluster for ball in learnt]


def _radius(features: int) -> float:
    """In deviations of the cluster. In a smaller ball, clipping would shrink it to a point."""
    return math.sqrt(features + 0.5)


def _likeliest_benign(logs: Doubles, centres: Doubles, whitenings: Doubles) -> Indices:
    """(examples,) the ball of each. It depends on that example and on the order alone."""
    balls = np.array([0, *range(len(KINDS), len(centres))])
    misfits = [
        np.square((logs - centre) @ whitening.T * _radius(len(centre))).sum(axis=1) / 2
        - np.linalg.slogdet(whitening)[1]
        for centre, whitening in zip(centres[balls], whitenings[balls], strict=True)
    ]
    return np.asarray(balls[np.argmin(misfits, axis=0)])


def _refit(cluster: Cluster, moments: Doubles, noise: float) -> Cluster:
    """`moments` and the deviation of their `noise` are for one unit."""
    features = len(cluster.mean)
    upper, stretch = _triangle(features)
    mean = moments[1 : 1 + features] / _SUM
    squares = np.zeros((features, features))
    squares[upper] = moments[1 + features :] / _SQUARES / stretch
    variances, axes = np.linalg.eigh(squares - np.outer(mean, mean), UPLO="U")
    # Noise may have hidden this much of a variance, and too narrow a cluster would miss its own.
    margin = noise / _SQUARES * features**0.5 / 2
    margin *= _BENIGN_MARGIN if cluster.label == BENIGN else 1
    variances = variances.clip(0, 1) + max(margin, _LEAST_MARGIN)
    back = _radius(features) * np.linalg.cholesky(cluster.covariance)
    covariance = back @ (axes * variances) @ axes.T @ back.T
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(SMALLEST_DEVIATION**2, (2 * _FIRST_DEVIATION) ** 2)
    return cluster._replace(mean=cluster.mean + back @ mean, covariance=(axes * variances) @ axes.T)


def _triangle(features: int) -> tuple[tuple[Indices, ...], Doubles]:
    """A symmetric matrix's upper half, and the factors with which that half keeps its norm."""
    upper = np.triu_indices(features)
    return upper, np.where(upper[0] == upper[1], 1, 2**0.5)
