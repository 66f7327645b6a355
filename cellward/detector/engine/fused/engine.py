"""Feeds the kernels from a few threads."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from threading import Event
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.architecture import Architecture
from cellward.detector.engine.contract import CLIP_MARGIN, check_units, check_windows
from cellward.detector.engine.fused.kernels import Compiled, scoring_kernel, training_kernel
from cellward.detector.engine.jit.machine import Vectors, aligned_zeros

Result = TypeVar("Result")
Workspace = NDArray[np.uint8]

CALL_PRODUCTS = 2**32
"""About how many multiplications one kernel call makes, so that an interrupt is noticed soon."""
THREAD_PRODUCTS = 2**24
"""Less work than this does not pay for starting a thread."""
MOST_THREADS = 16
"""Unless more are asked for. Each thread has working memory of its own."""


class FusedEngine:
    """An `Engine` on this processor."""

    def __init__(
        self, architecture: Architecture, threads: int | None, vectors: Vectors | None = None
    ) -> None:
        self.architecture = architecture
        self.threads = threads or min(_usable_cores(), MOST_THREADS)
        self.vectors = vectors or Vectors.of_host()
        self._products = architecture.size * architecture.window
        self._spare: dict[Compiled, list[Workspace]] = {}

    def score(self, weights: Floats, rows: Floats, ends: Indices) -> Floats:
        check_windows(self.architecture, weights, rows, ends)
        compiled = scoring_kernel(self.architecture, self.vectors)
        packed, rows = compiled.pack(weights), np.ascontiguousarray(rows, np.float32)
        scores = np.empty(len(ends), np.float32)

        def work(workspace: Workspace, calls: Iterator[slice]) -> None:
            for call in calls:
                some = compiled.padded(ends[call])
                out, count = np.empty(len(some), np.float32), call.stop - call.start
                compiled.kernel(count, [workspace, packed, rows, some, out])
                scores[call] = out[:count]

        self._share(compiled, work, self._even_cuts(compiled, len(ends)))
        return scores

    def clipped_sum(
        self,
        weights: Floats,
        rows: Floats,
        ends: Indices,
        units: Indices,
        clip: float,
        scale: Floats | None = None,
    ) -> tuple[Doubles, Floats]:
        check_windows(self.architecture, weights, rows, ends)
        check_units(weights, ends, units, clip, scale)
        compiled = training_kernel(self.architecture, self.vectors)
        packed, rows = compiled.pack(weights), np.ascontiguousarray(rows, np.float32)
        # The scale enters the norms as a metric, and the sum only once, at the end.
        factors = np.ones(len(weights)) if scale is None else scale.astype(np.float64)
        metric = np.bincount(compiled.merged, factors**2, len(weights) + 1)[compiled.entries]
        limit, norms = np.array([clip * CLIP_MARGIN]), np.zeros(len(units) - 1, np.float32)

        def work(workspace: Workspace, calls: Iterator[slice]) -> Doubles:
            unfinished, total = np.zeros(len(metric), np.float32), np.zeros(len(metric))
            for call in calls:
                some = compiled.padded(ends[call])
                # The units whose last window is in this call; an empty one has none.
                ending = np.arange(*np.searchsorted(units, [call.start, call.stop], "right")) - 1
                ending = ending[units[ending + 1] > units[ending]]
                lasts = units[ending + 1] - 1 - call.start
                sizes, out = np.zeros(len(some), np.int64), np.empty(len(some), np.float32)
                sizes[lasts] = units[ending + 1] - units[ending]
                windows = rows, some, dropout_keys(some), sizes, out
                sums = limit, metric, unfinished, total
                compiled.kernel(call.stop - call.start, [workspace, packed, *windows, *sums])
                norms[ending] = out[lasts]
            return total

        # A unit stays on one thread.
        cuts = units[np.searchsorted(units, self._even_cuts(compiled, len(ends)))]
        merged = np.zeros(len(weights) + 1)
        merged[compiled.entries] = sum(self._share(compiled, work, cuts.tolist()))
        return merged[compiled.merged] * factors, norms

    def _even_cuts(self, compiled: Compiled, windows: int) -> list[int]:
        """Where the threads' shares begin and end, in whole micro-batches."""
        batches = math.ceil(windows / compiled.batch)
        threads = max(1, min(self.threads, batches, windows * self._products // THREAD_PRODUCTS))
        cuts = (batches * share // threads * compiled.batch for share in range(threads))
        return [*cuts, windows]

    def _share(
        self,
        compiled: Compiled,
        work: Callable[[Workspace, Iterator[slice]], Result],
        cuts: Sequence[int],
    ) -> list[Result]:
        """Run `work` on each share of the windows. Only a share's last call needs padding."""
        size = compiled.batch * min(1 + CALL_PRODUCTS // self._products // compiled.batch, 256)
        stopped = Event()

        def run(start: int, stop: int) -> Result:
            starts = (at for at in range(start, stop, size) if not stopped.is_set())
            with self._workspace(compiled) as workspace:
                return work(workspace, (slice(at, min(at + size, stop)) for at in starts))

        first, *others = pairwise(cuts)
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                futures = [pool.submit(run, *share) for share in others]
                return [run(*first), *(future.result() for future in futures)]
            finally:
                stopped.set()

    @contextmanager
    def _workspace(self, compiled: Compiled) -> Iterator[Workspace]:
        """Kept between calls, because fresh pages cost as much as a micro-batch does."""
        spare = self._spare.setdefault(compiled, [])
        try:
            workspace = spare.pop()
        except IndexError:
            workspace = aligned_zeros(compiled.workspace_bytes)
        yield workspace
        spare.append(workspace)


def dropout_keys(ends: Indices) -> NDArray[np.uint32]:
    """A fresh random key for each window."""
    return np.frombuffer(os.urandom(4 * len(ends)), np.uint32)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
