"""Simple detectors that a model has to beat. All train centrally and without privacy."""

from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest

from cellward.arrays import Floats, Indices, signed_log
from cellward.studies.study import Scorer, Study
from cellward.telemetry.windows import window_ends

_MOST_WINDOWS = 20_000
_AT_ONCE = 20_000
_PCA_COMPONENTS = 8


def baselines(study: Study, seed: int) -> dict[str, Scorer]:
    """Each sees a window as one vector of signed logarithms."""
    ends = window_ends(study.telemetry, study.window, usable=study.usable)
    ends = np.random.default_rng(seed).permutation(ends)[:_MOST_WINDOWS]

    def vectors(values: Floats, ends: Indices) -> Floats:
        windows: Floats = values[ends[:, None] - np.arange(study.window)]
        return signed_log(windows).reshape(len(ends), -1)

    def scorer(measure: Callable[[Floats], Floats]) -> Scorer:
        return lambda values, ends: np.concatenate(
            [
                measure(vectors(values, part))
                for part in np.array_split(ends, len(ends) // _AT_ONCE + 1)
            ]
        ).astype(np.float32)

    seen = vectors(study.telemetry.values, ends)
    mean = seen.mean(axis=0)
    pca = PCA(min(_PCA_COMPONENTS, len(seen), seen.shape[1] // 2), random_state=seed).fit(seen)
    forest = IsolationForest(random_state=seed).fit(seen)
    return {
        "distance from the mean": scorer(lambda x: np.abs(x - mean).mean(axis=1)),
        "PCA": scorer(lambda x: np.abs(x - pca.inverse_transform(pca.transform(x))).mean(axis=1)),
        "Isolation Forest": scorer(lambda x: -forest.score_samples(x)),
    }
