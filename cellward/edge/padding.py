"""Pads the time that an edge spends on private data, so that its replies do not time that data."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cellward.federation.journal import Journal

_FORGET_SECONDS = 86_400


class Padding:
    """Work that overruns its time is padded to a power of two times that, and later times double.

    This is predictive mitigation (Askarov, Zhang and Myers, 2010). An edge that is too slow for
    its setting shows the order of magnitude of its work, and can be probed only a few times a day.
    """

    def __init__(self, seconds: float, journal: Journal) -> None:
        self._seconds, self._journal = seconds, journal
        self._doublings, self._overran = 0, time.monotonic()

    @contextmanager
    def to(self, rounds: float) -> Iterator[None]:
        """The block ends after the time of so many `rounds`, also if it raises."""
        began = time.monotonic()
        if began - self._overran > _FORGET_SECONDS and self._doublings:
            self._doublings, self._overran = self._doublings - 1, began
        allowed = self._seconds * rounds * 2**self._doublings
        try:
            yield
        finally:
            excess = max(math.ceil(math.log2(max(time.monotonic() - began, 1e-9) / allowed)), 0)
            time.sleep(max(began + allowed * 2**excess - time.monotonic(), 0))
            if excess:
                self._doublings, self._overran = self._doublings + 1, time.monotonic()
                enough = self._seconds * 2 ** (self._doublings - 1 + excess)
                reason = f"A reply came after its time: set policy.reply_seconds to {enough:g}."
                self._journal.record("overran", reason=reason)
