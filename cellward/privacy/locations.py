"""The planar Laplace mechanism over traces. Places are (rows, 2) latitudes and longitudes."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammaincinv

from cellward.arrays import Doubles, Indices
from cellward.privacy import noise

EARTH = 6371.0
"""Its radius in km."""
_DECIMALS = 4
"""A grid of 11 m hides the gaps between floating-point draws, which could betray the input."""


def radius(epsilon: float | Doubles, share: float) -> Doubles:
    """The km within which `share` of the reports fall, at `epsilon` per km."""
    return np.asarray(gammaincinv(2, share) / epsilon)


def mean_distance(epsilon: float) -> float:
    """The km by which a report is moved on average."""
    return 2 / epsilon


def blurred(places: Doubles, epsilon: float) -> Doubles:
    """Each place moved in a uniform direction by a Gamma(2, 1/ε) distance along the surface."""
    count, (latitude, longitude) = len(places), np.radians(places.T)
    angle = -np.log(noise.uniform(count) * noise.uniform(count)) / (epsilon * EARTH)
    bearing = 2 * np.pi * noise.uniform(count)
    here = _points(places)
    east = np.stack([-np.sin(longitude), np.cos(longitude), np.zeros_like(latitude)])
    heading = np.cos(bearing) * np.cross(here, east.T).T + np.sin(bearing) * east
    x, y, z = np.cos(angle) * here.T + np.sin(angle) * heading
    moved = np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], 1)
    return np.asarray(np.degrees(moved).round(_DECIMALS))


def blurred_traces(places: Doubles, owner: Indices, epsilon: float, reports: int) -> Doubles:
    """At most `reports` draws for each of (rows,) ascending `owner`, whose rows are in time order.

    A trace is cut into equal stretches, and a stretch repeats the report of its middle row. The
    cuts ignore the places, so a whole trace costs `reports` times `epsilon`.
    """
    position, length = _along(owner)
    stretch = position * np.minimum(length, reports) // length
    starts = np.flatnonzero(np.diff(stretch, prepend=-1) | np.diff(owner, prepend=-1))
    sizes = np.diff(starts, append=len(owner))
    return blurred(places[starts + sizes // 2], epsilon).repeat(sizes, axis=0)


def divided(epsilon: float, reports: int, parts: int) -> tuple[float, int]:
    """The ε of a report and the reports of each part, if `parts` share `reports` at `epsilon`.

    Each part needs a report of its own, so with too many parts the reports get noisier.
    """
    return epsilon * min(reports / parts, 1), max(reports // parts, 1)


def distances(one: Doubles, other: Doubles) -> Doubles:
    """(rows,) km."""
    chord = np.linalg.norm(_points(one) - _points(other), axis=1)
    return np.asarray(2 * EARTH * np.arcsin(np.minimum(chord / 2, 1)))


def reidentified(
    true: Doubles, released: Doubles, owner: Indices, trace: Indices | None = None
) -> float:
    """The share of released traces that an attacker gives to the right subscriber.

    It knows where everyone was in the first half of their trace, averages each whole released
    trace to wear down the noise, and picks the nearest. The (rows,) ascending `trace` cuts a
    subscriber's rows into several released traces, one for each pseudonym.
    """
    trace = owner if trace is None else trace
    position, length = _along(owner)
    early = 2 * position < length
    known, seen = _centres(true[early], owner[early]), _centres(released, trace)
    # Subscribers at the very same place cannot be told apart, and would slow the tree down.
    spots, spot, crowd = np.unique(known, axis=0, return_inverse=True, return_counts=True)
    spot = spot[np.unique(owner, return_inverse=True)[1][np.unique(trace, return_index=True)[1]]]
    return float(np.mean((KDTree(spots).query(seen)[1] == spot) / crowd[spot]))


def _along(owner: Indices) -> tuple[Indices, Indices]:
    """(rows,) each row's position in its trace, and that trace's length."""
    _, first, trace, length = np.unique(owner, True, True, True)
    return np.arange(len(owner)) - first[trace], length[trace]


def _centres(places: Doubles, owner: Indices) -> Doubles:
    sums = np.add.reduceat(_points(places), np.unique(owner, return_index=True)[1])
    return np.asarray((sums / np.linalg.norm(sums, axis=1, keepdims=True)).round(9))


def _points(places: Doubles) -> Doubles:
    """(rows, 3) on the unit sphere, where neither a pole nor the date line is special."""
    latitude, longitude = np.radians(places.T)
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)
