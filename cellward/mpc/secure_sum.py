"""The aggregator's side of the sum: relay sealed shares, then add what the trustees release."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cellward.arrays import Ring
from cellward.federation.binding import Binding
from cellward.mpc.contribution import Label, parcels
from cellward.mpc.encoding import could_be_sum
from cellward.mpc.refusals import ContributionRefused, RoundAborted
from cellward.mpc.trustee import Release


class TrusteeLink(Protocol):
    """A `Trustee`, in this process or across the network."""

    def begin(self, binding: Binding) -> None: ...
    def accept(self, round: int, parcel: bytes) -> None: ...
    def release(self, round: int, edges: Sequence[str]) -> Release: ...


@dataclass(frozen=True)
class Opened:
    """The sum (size,) over `edges`, and why each other contribution was left out."""

    total: Ring
    edges: tuple[str, ...]
    rejected: Mapping[str, str]


@dataclass(frozen=True)
class SecureSum:
    """`trustees` are in the order of their seats."""

    trustees: Sequence[TrusteeLink]

    def open(self, binding: Binding, contributions: Iterable[bytes]) -> Opened:
        """Sum the contributions that all trustees accept, holding one at a time.

        Raises `RoundAborted` if the trustees release no sum.
        """
        for trustee in self.trustees:
            trustee.begin(binding)
        complete, rejected = self._relay(binding, contributions)
        # All at once, since an engine may have the trustees compute together.
        with ThreadPoolExecutor(len(self.trustees)) as pool:
            releases = list(pool.map(lambda t: t.release(binding.round, complete), self.trustees))
        agreement, edges = releases[0].agreement, releases[0].edges
        told = {(one.agreement, one.edges, one.share.size) for one in releases}
        if told != {(agreement, edges, binding.size)}:
            raise RoundAborted("The trustees do not agree on the contributions.")
        total = np.zeros(binding.size, np.uint64)
        for release in releases:
            total += release.share
        if not could_be_sum(total, len(edges)):
            raise RoundAborted(
                "The sum is larger than honest updates can make it: an edge or a trustee is at "
                "fault. The mpspdz engine leaves such an edge out."
            )
        for edge in set(complete) - set(edges):
            rejected[edge] = "The update is out of range or its norm is over the bound."
        return Opened(total, edges, rejected)

    def _relay(
        self, binding: Binding, contributions: Iterable[bytes]
    ) -> tuple[list[str], dict[str, str]]:
        complete, rejected = [], {}
        for contribution in contributions:
            edge = "(unreadable)"
            try:
                edge = Label.read(contribution).edge
                cut = parcels(contribution, binding.size)
                for trustee, parcel in zip(self.trustees, cut, strict=True):
                    trustee.accept(binding.round, parcel)
                complete.append(edge)
            except ContributionRefused as refusal:
                rejected[edge] = str(refusal)
        # A forgery in an edge's name says nothing against that edge's own contribution.
        for edge in complete:
            rejected.pop(edge, None)
        return complete, rejected
