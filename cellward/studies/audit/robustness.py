"""The Adversarial Robustness Toolbox's measures, which know no physical limits.

They are taken on scaled windows. Zeros are held at zero, because the score jumps there.
"""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from art import metrics
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from cellward.detector.scaling import SPAN
from cellward.studies.audit.findings import Row
from cellward.studies.audit.physics import scaled

_RADIUS = 2.0
_CLEVER_WINDOWS = 8


class _TwoClasses(nn.Module):
    def __init__(self, score: Callable[[Tensor], Tensor], threshold: float) -> None:
        super().__init__()
        self.score, self.threshold = score, threshold
        self.present = torch.tensor(True)

    def forward(self, windows: Tensor) -> Tensor:
        real = windows.sign() * (SPAN * windows.abs()).clamp(max=40).expm1()
        scores = self.score(real * self.present)
        return torch.stack([torch.full_like(scores, self.threshold), scores], 1)


def robustness(score: Callable[[Tensor], Tensor], threshold: float, floods: Tensor) -> Row:
    """Medians over (windows, steps, features) `floods`, in real units, which all raise an alert."""
    model = _TwoClasses(score, threshold)
    loss, shape = nn.CrossEntropyLoss(), tuple(floods.shape[1:])
    classifier = PyTorchClassifier(model, loss, shape, nb_classes=2, device_type="cpu")
    steps = {"eps": 0.5, "eps_step": 0.01}
    found = []
    for flood in floods[:_CLEVER_WINDOWS]:
        model.present, one = flood != 0, scaled(flood).numpy()[None]
        with warnings.catch_warnings(action="ignore"):  # From fitting a Weibull to equal norms.
            found.append(
                (
                    metrics.empirical_robustness(classifier, one, "fgsm", dict(steps)) or np.nan,
                    metrics.loss_sensitivity(classifier, one, np.array([[1, 0]], np.float32)),
                    metrics.clever_u(classifier, one[0], 20, 4, _RADIUS, 2, 1, 25, verbose=False),
                )
            )
    names = "empirical robustness", "loss sensitivity", "CLEVER"
    known = (column[np.isfinite(column)] for column in np.array(found, float).T)
    return {n: float(np.median(v)) if len(v) else None for n, v in zip(names, known, strict=True)}
