"""The updates that every contender sums, and Cellward's own sum of them."""

import itertools
from collections.abc import Mapping

import numpy as np

from benchmarks.federation import SIZE
from cellward.arrays import Floats
from cellward.federation.binding import Binding, SumEngine, Summing
from cellward.mpc.contribution import Contributor
from cellward.mpc.embedded import FEDERATION
from cellward.mpc.encoding import decode, encode
from cellward.mpc.secure_sum import SecureSum

UPDATE: Floats = np.random.default_rng(0).normal(0, 0.002, SIZE).astype(np.float32)
"""Every edge sends this one, so the true mean is known. Its norm is below 1."""
_ROUNDS = itertools.count()


def binding(engine: SumEngine = "embedded") -> Binding:
    summing = Summing(engine=engine)
    return Binding(
        federation=FEDERATION, round=next(_ROUNDS), digest="", size=SIZE, summing=summing
    )


def secure_mean(
    contributors: Mapping[str, Contributor], secure_sum: SecureSum, engine: SumEngine = "embedded"
) -> Floats:
    """All that edges, aggregator and trustees compute for one round's sum."""
    terms = binding(engine)
    sealed = (one.contribute(terms, encode(UPDATE, 1)) for one in contributors.values())
    opened = secure_sum.open(terms, sealed)
    return decode(opened.total, 1) / np.float32(len(contributors))


def error_of(mean: Floats) -> float:
    """A contender with a wrong result has no timing."""
    error = float(np.abs(mean - UPDATE).max())
    if not error < 1e-4:
        raise RuntimeError(f"The mean is wrong by {error}.")
    return error
