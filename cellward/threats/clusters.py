"""The incident classifier: Gaussian clusters of summaries, and "unknown" outside all of them.

A squared distance is one layer and one square, so the clusters make an ordinary `Classifier`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.threats.card import MOST_LABELS, Card
from cellward.threats.classifier import WIDEST_LAYER, Classifier, Layer
from cellward.threats.examples import BENIGN, UNKNOWN, Examples

FEWEST_EXAMPLES = 5
SMALLEST_DEVIATION = 0.02
"""In logarithms: KPIs that differ by less than 2% are not told apart."""
_RANGE = 42.0
"""The logarithm of the largest value in any telemetry, so no summary is ever out of range."""
_MOST_CLUSTERS, _EXAMPLES_A_CLUSTER = 16, 15
_MOST_BENIGN_CLUSTERS = 48
"""Benign traffic has many shapes, and a cluster that spans several would take in new attacks."""
_OUTSIDE = 1e-4
"""The share of a Gaussian cluster that lies beyond its border."""
_BACKGROUND = -2.5
"""The log-density, for each KPI, of summaries that could be anywhere."""


class Cluster(NamedTuple):
    label: str
    share: float
    """Of its label's examples."""
    mean: Doubles
    """(features,) signed logarithms."""
    covariance: Doubles
    """(features, features)"""

    @property
    def whitening(self) -> Doubles:
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).astype(np.float64)


def fit_clusters(examples: Examples) -> list[Cluster]:
    """A mixture for each label that has enough examples. It uses them without any privacy."""
    from sklearn.mixture import GaussianMixture

    labels, counts = np.unique(examples.label, return_counts=True)
    groups = {
        label: examples.logs[examples.label == label]
        for label in labels[counts >= FEWEST_EXAMPLES].tolist()
    }
    wanted = {
        label: min(
            _MOST_BENIGN_CLUSTERS if label == BENIGN else _MOST_CLUSTERS,
            len(np.unique(logs, axis=0)) // _EXAMPLES_A_CLUSTER,
        )
        for label, logs in groups.items()
    }
    room = min(MOST_LABELS - 1, WIDEST_LAYER // examples.logs.shape[1]) - len(groups)
    granted = min(1, room / max(sum(wanted.values()), 1))
    clusters = []
    for label, logs in groups.items():
        count = max(int(granted * wanted[label]), 1)
        # A few examples understate how far the next may lie.
        floor = SMALLEST_DEVIATION**2 + 2 / len(logs) ** 2
        fitted = GaussianMixture(count, reg_covar=floor, random_state=0).fit(logs)
        parts = zip(fitted.weights_, fitted.means_, fitted.covariances_, strict=True)
        clusters += [Cluster(label, *part) for part in parts]
    return clusters


def as_classifier(features: tuple[str, ...], clusters: Sequence[Cluster]) -> Classifier:
    """A cluster's output falls from its density at the centre to 0, "unknown", at its border."""
    if len({cluster.label for cluster in clusters}) < 2:
        raise CellwardError(
            f"A classifier needs two labels with {FEWEST_EXAMPLES} examples each: "
            "give labelled attacks, or more verdicts."
        )
    width = len(features)
    if width * len(clusters) > WIDEST_LAYER:
        raise CellwardError(f"Labels times features may be at most {WIDEST_LAYER}: use fewer.")
    whitenings = np.array([cluster.whitening for cluster in clusters])
    means = np.array([cluster.mean for cluster in clusters])
    peaks = np.linalg.slogdet(whitenings)[1] + np.log([cluster.share for cluster in clusters])
    peaks = np.maximum(peaks - width * (np.log(2 * np.pi) / 2 + _BACKGROUND), 1)
    distances = Layer(
        _RANGE * whitenings.reshape(-1, width), -(whitenings @ means[..., None]).ravel()
    )
    slopes = block_diag(*np.outer(-peaks / chdtri(width, _OUTSIDE), np.ones(width)))
    card = Card.checked(
        features=features,
        low=[-_RANGE] * width,
        high=[_RANGE] * width,
        labels=[*(cluster.label for cluster in clusters), UNKNOWN],
        hidden_layers=1,
    )
    return Classifier(
        card, (distances, Layer(np.pad(slopes, ((0, 1), (0, 0))), np.append(peaks, 0)))
    )
