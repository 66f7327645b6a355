"""A copy of the detector, learnt from its answers to an attacker's own traffic."""

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from cellward.arrays import Floats
from cellward.detector.explain.expectation import cut
from cellward.detector.scaling import scale
from cellward.studies import metrics
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.findings import Row

_QUERIES = (100, 1000, 10_000)


def extract(bench: Bench) -> list[Row]:
    """The attacker has ordinary traffic, and distorts half of it at random. It has no attack."""
    model, study, chance = bench.run.model, bench.study, bench.chance
    count, window = bench.afford(_QUERIES[-1], least=_QUERIES[1]), study.window
    asked = cut(study.telemetry.values, chance.choice(study.quiet, count), window)
    busy = asked[asked.any(2)]
    odd = chance.random((count, 1, 1)) < 0.5
    if len(busy):
        woken = odd & (chance.random((count, window, 1)) < chance.random((count, 1, 1)) * 1.5)
        idle = ~asked.any(2, keepdims=True)
        asked = np.where(woken & idle, chance.choice(busy, (count, window)), asked)
    asked *= np.exp(odd * chance.normal(0, 0.7, (count, 1, asked.shape[2])))
    scores = model.score(asked.reshape(count * window, -1), window * np.arange(1, count + 1) - 1)

    questions = _summaries(asked)
    exam = _summaries(cut(bench.judge.telemetry.values, bench.sample, window))
    true, attack = bench.scores(model), bench.judge.labels[bench.sample]
    answers = {"scores": np.log1p(scores), "alerts only": scores > bench.run.threshold.value}
    rows: list[Row] = []
    for name, answer in answers.items():
        for queries in sorted({min(queries, count) for queries in _QUERIES}):
            copy = ExtraTreesRegressor(40, min_samples_leaf=2, max_features=0.5, random_state=0)
            guess = copy.fit(questions[:queries], answer[:queries]).predict(exam)
            rows.append(
                {
                    "attacker sees": name,
                    "queries": queries,
                    "rank correlation": _rank_correlation(guess, true),
                    "copy's AUC": metrics.auc(attack, guess),
                }
            )
    return rows


def _summaries(windows: Floats) -> Floats:
    """(windows, n) levels, spreads and the ratios between KPIs."""
    scaled = scale(windows)
    level, recent = scaled.mean(1), scaled[:, -4:].mean(1)
    first, second = (pair[:200] for pair in np.triu_indices(level.shape[1], 1))
    ratios = level[:, first] - level[:, second]
    return np.hstack([level, recent, scaled.std(1), (scaled != 0).mean(1, np.float32), ratios])


def _rank_correlation(one: Floats, other: Floats) -> float:
    if not (np.ptp(one) and np.ptp(other)):
        return 0.0
    return float(np.corrcoef(rankdata(one), rankdata(other))[0, 1])
