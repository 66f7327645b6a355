"""Membership and attribute inference on subscribers, from the shared model alone.

Shadow models are trained like the run. For each, a coin decides whether a subscriber is left out,
takes part as it is, or takes part with a secret attribute. The attacker holds everyone's rows and
traces each subscriber's gradient in the model. As coins decide, all above chance is leakage.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import roc_auc_score

from cellward.arrays import Doubles, Flags, Indices
from cellward.detector.engine.interface import open_engine
from cellward.edge.site import training_units
from cellward.studies import metrics
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.rehearsal import bare_sites, rehearse
from cellward.studies.dealing import Deal
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

ABSENT, PLAIN, MARKED = range(3)
HEAVIER = 4
"""The secret attribute: the first feature is this many times larger."""
_RATES = (0.001, 0.01)
_TARGETS = 150
_MODELS = 16
_RIDGE = 0.05


@dataclass(frozen=True)
class Guesses:
    truth: Flags
    evidence: Doubles

    @property
    def auc(self) -> float:
        return float(roc_auc_score(self.truth, self.evidence))

    @property
    def doubt(self) -> float:
        """Three standard errors of the AUC of blind guesses."""
        return float(3 * np.sqrt((1 / self.truth.sum() + 1 / (~self.truth).sum()) / 12))

    def figures(self) -> dict[str, float]:
        evidence = self.evidence.astype(np.float32)
        found = {f"TPR at {r:.1%} FPR": metrics.found_at(self.truth, evidence, r) for r in _RATES}
        return {"guesses": len(evidence), "attack AUC": self.auc, **found}


@dataclass(frozen=True)
class Inferred:
    membership: Guesses
    attribute: Guesses
    detection: float
    """The shadow models' mean AUC, which is what the noise costs."""


def infer(bench: Bench, *, private: bool) -> Inferred:
    plain, usable, target = _targets(bench)
    marked = replace(plain, values=plain.values.copy())
    marked.values[:, 0] *= HEAVIER
    count, edges = int(target.max()) + 1, min(len(bench.run.record.edges), 10)
    deal = Deal(tuple(map(str, range(edges))), target % edges, overlap=1)
    job = bench.job(deal, private=private).changed(recipe=bench.run.record.recipe)
    coins = bench.chance.integers(3, size=(bench.afford(_MODELS, least=4), count))
    models = []
    for coin in coins[:, target]:
        rows = replace(plain, values=np.where(coin[:, None] == MARKED, marked.values, plain.values))
        models.append(rehearse(job, bare_sites(rows, usable & (coin != ABSENT), deal, job)))
    weights = np.array([model.weights for model in models], np.float64)
    gradients = np.vstack([_gradients(bench, weights.mean(0), t, usable) for t in (plain, marked)])
    ordinary, secret = np.split(_traced(gradients, weights - weights.mean(0)), 2, axis=1)
    member = coins != ABSENT
    return Inferred(
        Guesses(member.ravel(), _standard(ordinary + secret).ravel()),
        Guesses(coins[member] == MARKED, _standard(secret - ordinary)[member]),
        float(np.mean([bench.auc(model) for model in models])),
    )


def _traced(gradients: Doubles, moves: Doubles) -> Doubles:
    """(models, gradients) how much of each gradient a ridge regression finds in each move."""
    gradients, moves = _standard(gradients), _standard(moves)
    kernel = gradients @ gradients.T
    kernel += (_RIDGE * kernel.diagonal().mean() + 1e-9) * np.eye(len(kernel))
    return np.asarray(-np.linalg.solve(kernel, gradients @ moves.T).T, np.float64)


def _standard(values: Doubles) -> Doubles:
    return np.asarray(values / (values.std(0) + 1e-12))


def _targets(bench: Bench) -> tuple[Telemetry, Flags, Indices]:
    """Some subscribers' rows, those of them that may train, and each row's subscriber from 0."""
    study = bench.study
    if bench.budget.unit == "subscriber":
        owner = study.telemetry.subscriber
        able = np.unique(owner[window_ends(study.telemetry, study.window, usable=study.usable)])
    else:
        ends = window_ends(study.telemetry, study.window, usable=study.usable, disjoint=True)
        owner, able = np.full(len(study.usable), -1), np.arange(len(ends))
        owner[ends[:, None] - np.arange(study.window)] = able[:, None]
    rows = np.isin(owner, bench.chance.permutation(able)[:_TARGETS])
    _, first, target = np.unique(owner[rows], return_index=True, return_inverse=True)
    names = tuple(map(str, range(target.max() + 1)))
    own = study.telemetry.take(rows)
    gaps = None if own.gaps is None else own.gaps[own.subscriber[first]]
    return replace(own, subscribers=names, subscriber=target, gaps=gaps), study.usable[rows], target


def _gradients(bench: Bench, weights: Doubles, rows: Telemetry, usable: Flags) -> Doubles:
    """(subscribers, size) each one's clipped gradient."""
    architecture = bench.run.model.architecture
    units, engine = (
        training_units(rows, usable, architecture.window, "subscriber"),
        open_engine(architecture),
    )
    at, clip = weights.astype(np.float32), bench.run.record.recipe.clip
    draws = (units.draw(np.array([unit]), 256) for unit in range(len(units)))
    return np.array([engine.clipped_sum(at, units.rows, *draw, clip)[0] for draw in draws])
