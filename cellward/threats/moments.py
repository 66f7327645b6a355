"""One cluster for each of `KINDS` from noisy sums, narrowed round by round.

An order carries a ball for each kind. Edges release the count, the sum and the second moments of
their examples within it, and the aggregator fits a smaller ball, in which the same noise blurs
less.
"""

from collections.abc import Callable

import numpy as np

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.order import ThreatOrder
from cellward.errors import CellwardError
from cellward.privacy.plan import Plan
from cellward.threats.clusters import SMALLEST_DEVIATION, Cluster
from cellward.threats.examples import KINDS, OTHER, Examples

ROUNDS = 10
_FIRST_MEAN, _FIRST_DEVIATION = 6.0, 5.0
# The squares add up to 1, so that one example has a norm of at most 1.
_COUNT, _SUM, _SQUARES = 0.05**0.5, 0.15**0.5, 0.8**0.5
_SMALLEST_COUNT = 10
"""In deviations of one round's noise. A kind with fewer units cannot be learnt."""


def moments_of(examples: Examples, work: ThreatOrder) -> Doubles:
    """(work.size,) an edge's sums before noise. Each unit adds a vector of norm at most 1."""
    centres, whitenings = np.array(work.centres), np.array(work.whitenings)
    kind = np.array([KINDS.index(one if one in KINDS else OTHER) for one in examples.label], int)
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


def narrow(
    mean_of: Callable[[ThreatOrder], Floats], plan: Plan, window: int, features: int, edges: int
) -> list[Cluster]:
    """The aggregator's side: `ROUNDS` orders under `plan`, each answered by the edges' mean."""
    # In deviations of the cluster before. In a smaller ball, clipping would shrink it to a point.
    radius = (features + 0.5) ** 0.5
    noise = plan.deviation / edges**0.5
    first = np.full(features, _FIRST_MEAN), _FIRST_DEVIATION**2 * np.eye(features)
    clusters = [Cluster(label, 1.0, *first) for label in KINDS]
    counted = np.zeros(len(KINDS))
    for done in range(1, ROUNDS + 1):
        work = ThreatOrder(
            plan=plan,
            window=window,
            centres=[cluster.mean.tolist() for cluster in clusters],
            whitenings=[(cluster.whitening / radius).tolist() for cluster in clusters],
        )
        moments = mean_of(work).astype(np.float64).reshape(len(KINDS), -1)
        counted += (moments[:, 0] / _COUNT - counted) / done
        learnable = counted > max(_SMALLEST_COUNT * noise, 1 / edges)
        for kind in np.flatnonzero(learnable):
            count = counted[kind]
            clusters[kind] = _refit(clusters[kind], moments[kind] / count, noise / count, radius)
    if learnable.sum() < 2:
        raise CellwardError(
            f"Too few examples to learn privately: two kinds need over "
            f"{_SMALLEST_COUNT * noise * edges:,.0f} {plan.unit}s each. "
            "Give more, raise --epsilon, or train without it."
        )
    return [cluster for cluster, kept in zip(clusters, learnable, strict=True) if kept]


def _refit(cluster: Cluster, moments: Doubles, noise: float, radius: float) -> Cluster:
    """`moments` and the deviation of their `noise` are for one unit."""
    features = len(cluster.mean)
    upper, stretch = _triangle(features)
    mean = moments[1 : 1 + features] / _SUM
    squares = np.zeros((features, features))
    squares[upper] = moments[1 + features :] / _SQUARES / stretch
    variances, axes = np.linalg.eigh(squares - np.outer(mean, mean), UPLO="U")
    # Noise may have hidden this much of a variance, and too narrow a cluster would miss its own.
    variances = variances.clip(0, 1) + noise / _SQUARES * features**0.5 / 2
    back = radius * np.linalg.cholesky(cluster.covariance)
    covariance = back @ (axes * variances) @ axes.T @ back.T
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(SMALLEST_DEVIATION**2, (2 * _FIRST_DEVIATION) ** 2)
    return cluster._replace(mean=cluster.mean + back @ mean, covariance=(axes * variances) @ axes.T)


def _triangle(features: int) -> tuple[tuple[Indices, ...], Doubles]:
    """A symmetric matrix's upper half, and the factors with which that half keeps its norm."""
    upper = np.triu_indices(features)
    return upper, np.where(upper[0] == upper[1], 1, 2**0.5)
