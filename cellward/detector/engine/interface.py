"""What an engine does, and the one way to get one."""

from functools import lru_cache
from typing import Protocol

import numpy as np

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.engine.fused.engine import FusedEngine
from cellward.errors import CellwardError


class Engine(Protocol):
    """Runs one architecture on windows that are named, never copied out as a whole.

    `weights` is (size,), `rows` is (rows, features) and scaled, and `ends` is (windows,): the
    index of each window's last row.
    """

    def score(self, weights: Floats, rows: Floats, ends: Indices) -> Floats:
        """(windows,) scores. No bit of one depends on the other windows."""

    def clipped_sum(
        self,
        weights: Floats,
        rows: Floats,
        ends: Indices,
        units: Indices,
        clip: float,
        scale: Floats | None = None,
    ) -> tuple[Doubles, Floats]:
        """The (size,) sum of the units' clipped gradients, and their (units,) norms unclipped.

        Unit u owns `ends[units[u]:units[u + 1]]`. Its gradient is that of its windows' mean loss,
        with dropout, times the public (size,) `scale`. It adds at most `clip` in L2 norm, and
        nothing if it is not finite. The sum is float64, because rounding it to float32 before
        the noise is added could move it by more than the clip allows.
        """


def open_engine(
    architecture: Architecture, device: str = "cpu", threads: int | None = None
) -> Engine:
    """The fused engine for "cpu", by default on up to 16 cores; PyTorch for "cuda"."""
    if device not in ("cpu", "cuda"):
        raise CellwardError(f"There is no device {device!r}: choose cpu or cuda.")
    if threads is not None and threads < 1:
        raise CellwardError("The number of threads must be at least 1.")
    if device == "cpu":
        return FusedEngine(architecture, threads)
    from cellward.detector.engine.batched import BatchedEngine  # PyTorch takes seconds to import.

    return BatchedEngine(architecture, device)


@lru_cache(maxsize=16)
def compile_kernels(architecture: Architecture) -> None:
    """Compile for this processor now, and not at the first use."""
    engine, weights = open_engine(architecture), np.zeros(architecture.size, np.float32)
    rows = np.zeros((architecture.window, architecture.features), np.float32)
    ends = np.array([architecture.window - 1])
    engine.score(weights, rows, ends)
    engine.clipped_sum(weights, rows, ends, np.arange(2), 1)
