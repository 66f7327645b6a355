"""How an edge takes offered models, so that nothing which it shows depends on its verdict."""

import logging
import time
from collections import deque

from cellward.detector import reply_times
from cellward.detector.engine.interface import compile_kernels
from cellward.detector.offer import Offer
from cellward.edge.guard import Guard
from cellward.edge.keeper import Keeper
from cellward.edge.padding import Padding
from cellward.errors import CellwardError

_HOUR = 3600
_log = logging.getLogger("cellward")


class Offers:
    """Each offer within the rate limit gets the whole check, padded to a public time."""

    def __init__(self, keeper: Keeper, guard: Guard) -> None:
        self._keeper, self._policy, self._guard = keeper, keeper.policy, guard
        self._version = 0
        self._padding = Padding(self._policy.reply_seconds, keeper.journal)
        self._checked = deque[float](maxlen=self._policy.most_offers)

    def take(self, offer: Offer, weights: bytes) -> None:
        now, checked = time.monotonic(), self._checked
        if len(checked) == checked.maxlen and now - checked[0] < _HOUR:
            _log.warning("An offer was ignored: policy.most_offers were checked within an hour.")
            return
        checked.append(now)
        try:
            self._policy.check_size(offer.architecture)
        except CellwardError as error:
            self._keeper.journal.record("model refused", model=offer.version, reason=str(error))
            return
        compile_kernels(offer.architecture)
        with self._padding.to(reply_times.of_pass(offer.architecture)):
            if offer.version != self._version:  # A new model ends a training.
                self._version = offer.version
                self._guard.rest()
            try:
                self._keeper.consider(offer, weights)
            except Exception:  # Even writing the traceback must not show in the time.
                _log.exception("An offered model could not be checked.")
