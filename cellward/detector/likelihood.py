"""The constants of the default model, its first weights, and how its whitening takes a step.

The model whitens each sample, encodes the window with an LSTM, and gives it back last sample
first, from the code and the sample after. `likelihood_network` defines its loss and its score.
"""

from contextlib import suppress

import numpy as np

from cellward.arrays import Doubles, Floats
from cellward.detector.scaling import SPAN

CODE = 4
"""How many numbers sum up a window."""
MEMORIES = (0.05, 0.5, 0.8, 0.95)
"""The first units of both LSTMs start as running means of "busy" that keep these shares."""
REACH = 4.0
"""The LSTMs see a whitened feature up to this many spreads from what was expected."""
FREEDOM = 4.0
"""Degrees of freedom of the Student-t error of reconstruction."""
FLOOR = 0.1 / SPAN
"""The least spread of a feature given the earlier ones: about 10% of its real value."""

# What each kind of evidence weighs in the score. Stored thresholds depend on these constants.
TIMING, BUSY, PATTERN, PRESENT, MISFIT, EXCESS, ODDITY = 1.9, 2.5, 0.2, 0.17, 0.28, 0.085, 0.017
RECENCY = 0.75
"""What a sample weighs in a feature's recent level, compared with the next one."""
LEAST_BUSY = 0.5
"""A level is taken over the busy samples, so that pulsing hides nothing, down to this share."""

BULK, MOST_BULK = 0.2, 6.0
"""A hardened score is at least what the squared excess of the window's volume weighs as a level,
plus `BULK` times it, up to `MOST_BULK`: about what a steady flood's activity and misfit add."""
LEAST_VOLUME = 1e-4
"""A feature with a lower mean counts as absent from the volume."""


def recency(window: int) -> Floats:
    """(window,) the samples' shares in the recent level."""
    shares = RECENCY ** np.arange(window)[::-1]
    return np.asarray(shares / shares.sum(), np.float32)


def contrasts(whitening: Floats) -> Floats:
    """(2, features, features): two views of a whitened level that ignore the features' order.

    Row f of the first gives the excess: how many spreads feature f lies above what the typically
    larger features imply. Row f of the second gives the oddity: how far it lies from what all the
    others imply. They are NaN if the whitening cannot be inverted.
    """
    offset, matrix = whitening[:, 0], np.tril(whitening[:, 1:]).astype(np.float64)
    found = np.full((2, *matrix.shape), np.nan, np.float32)
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        colouring = np.linalg.inv(matrix)
        largest_first = np.argsort(colouring @ offset, kind="stable")
        rotation, triangle = np.linalg.qr(colouring[largest_first].T)
        found[0, largest_first] = (rotation * np.sign(triangle.diagonal())).T
        found[1] = (matrix / np.linalg.norm(matrix, axis=0)).T
    return found


def initialise(parts: dict[str, Floats], generator: np.random.Generator) -> None:
    """Fill zeroed parts so that the LSTMs start as running means. Chance picks two rotations."""

    def rotation(rows: int, columns: int) -> Doubles:
        left, _, right = np.linalg.svd(generator.normal(size=(rows, columns)), full_matrices=False)
        return np.asarray(left @ right)

    (features, width), timers = parts["head.weight"].shape, len(MEMORIES)
    mix = rotation(width - timers, features)
    parts["code.weight"][:, timers:] = rotation(CODE, width - timers)
    for name, memory in (("encoder.0", 0.9), ("decoder.0", 0.5)):
        kept = np.append(MEMORIES, [memory] * (width - timers))
        admit, forget, _, emit = np.split(parts[f"{name}.bias_ih"], 4)
        forget[:] = np.log(kept / (1 - kept))
        admit[:], emit[:] = -forget, 2
        offer = np.split(parts[f"{name}.weight_ih"], 4)[2]
        offer[:timers, features], offer[timers:, :features] = 2, mix
    np.split(parts["decoder.0.weight_ih"], 4)[2][:, -CODE:] = 0.3 * parts["code.weight"].T
    parts["head.weight"][:, timers:] = 2 * mix.T
    # Before any training a feature's logarithm is expected at 3, with a spread of 4.
    parts["whitening"][:] = np.hstack([np.full((features, 1), -3), SPAN * np.eye(features)]) / 4


def turned(whitening: Floats, move: Floats) -> Floats:
    """(features, 1 + features) the whitening after a step, which is relative to itself.

    `move` is what would be added to an ordinary weight. Applied this way, to the whitened
    features, it makes the same progress however strongly the features are correlated.
    """
    moved = whitening + np.tril(move[:, 1:], -1) @ whitening
    moved[:, 0] += move[:, 0]
    gain = np.minimum(np.exp(move.diagonal(1)), 1 / (FLOOR * whitening.diagonal(1)))
    return np.asarray(gain[:, None] * moved, np.float32)
