"""What location budgets cost and protect, on synthetic commuters. Usage: locations"""

import numpy as np
from scipy.spatial import KDTree

from cellward.arrays import Doubles, Indices
from cellward.privacy import locations

_PEOPLE, _ROWS = 1000, 288
_KM = 180 / np.pi / locations.EARTH
"""In degrees, at the equator."""


def main(arguments: list[str]) -> None:
    """Two days in a 20 km square: each is at home, but for eight hours a day at work nearby."""
    chance = np.random.default_rng(0)
    owner, step = np.divmod(np.arange(_PEOPLE * _ROWS), _ROWS)
    home, way = chance.uniform(0, 20, (_PEOPLE, 2)), chance.normal(0, 1.5, (_PEOPLE, 2))
    working = step % (_ROWS // 2) // (_ROWS // 6) == 1
    true = _KM * (home[owner] + working[:, None] * way[owner])
    true += _KM * chance.normal(0, 0.02, true.shape)
    print("| ε per km, a report | a trace | Mean error (km) | 95% (km) | Re-identified |")
    print("|---|---|---|---|---|")
    print(f"| none | none | 0 | 0 | {locations.reidentified(true, true, owner):.0%} |")
    for epsilon, reports in ((2, _ROWS), (2, 10), (1, 5), (2, 2), (0.5, 2)):
        released = locations.blurred_traces(true, owner, epsilon, reports)
        loss = locations.distances(true, released)
        print(
            f"| {epsilon:g} | {epsilon * reports:g} | {loss.mean():.1f} | "
            f"{np.quantile(loss, 0.95):.1f} | {locations.reidentified(true, released, owner):.0%} |"
        )
    print("\n| Pseudonyms of each | Reports | ε per km, a report | Mean error (km) | Linked |")
    print("|---|---|---|---|---|")
    for count in (2, 12):
        pseudonym = owner * count + step * count // _ROWS
        for name, trace, (epsilon, reports) in (
            ("Cut without regard to them", owner, (1.0, 5)),
            ("Of their own", pseudonym, locations.divided(1, 5, count)),
        ):
            released = locations.blurred_traces(true, trace, epsilon, reports)
            print(
                f"| {count} | {name} | {epsilon:.2g} | "
                f"{locations.distances(true, released).mean():.1f} | "
                f"{_linked(released, step, _ROWS // count):.1%} |"
            )


def _linked(released: Doubles, step: Indices, rotation: int) -> float:
    """The share whose first report after the row `rotation` is nearest to their own last one."""
    nearest = KDTree(released[step == rotation - 1]).query(released[step == rotation])[1]
    return float(np.mean(nearest == np.arange(_PEOPLE)))
