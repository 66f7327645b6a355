"""A table's places under planar Laplace noise, and what that costs and protects."""

import numpy as np

from cellward.arrays import Doubles, Indices
from cellward.privacy import locations


def blurred_places(
    true: Doubles, owner: Indices, order: Indices, epsilon: float, reports: int
) -> tuple[Doubles, str]:
    """The released (rows, 2) degrees, NaN where `true` lacks one, and a line on the result.

    `order` sorts the rows by their (rows,) `owner` and then by time.
    """
    released, rows = np.full_like(true, np.nan), order[np.isfinite(true[order]).all(1)]
    if not len(rows):
        return released, "no row has both"
    true, owner = true[rows], owner[rows]
    released[rows] = seen = locations.blurred_traces(true, owner, epsilon, reports)
    loss = locations.distances(true, seen)
    return released, (
        f"moved {loss.mean():.2f} km on average, 95% within {np.quantile(loss, 0.95):.2f} km; "
        f"an attacker re-identifies {locations.reidentified(true, seen, owner):.1%} of the "
        f"traces, and {locations.reidentified(true, true, owner):.1%} of the raw ones"
    )
