"""A trustee's rules: known edges only, the smallest cohort, and one sum for each round."""

import hashlib
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from cellward.arrays import Ring
from cellward.federation.binding import Binding
from cellward.federation.counter import RoundCounter
from cellward.mpc import contribution, shares
from cellward.mpc.attestation import Attestation, RunningTotals
from cellward.mpc.contribution import Label
from cellward.mpc.engine import Engine, Job
from cellward.mpc.refusals import ContributionRefused, RoundAborted

_MEMORY_BYTES = 32 << 20


@dataclass(frozen=True)
class Release:
    """A trustee's share (size,) of the sum over `edges`, and the digest of what it was given."""

    edges: tuple[str, ...]
    agreement: bytes
    share: Ring


class _OpenRound:
    """Parcels wait still sealed, and past a few megabytes in a file that has no name."""

    def __init__(self, binding: Binding, roster: Mapping[str, Ed25519PublicKey]) -> None:
        self.binding = binding
        self.roster = roster
        self.held: dict[str, tuple[Label, int]] = {}
        self.spool = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115


class Trustee:
    """One of the three holders of shares. It trusts nothing that the aggregator says."""

    def __init__(
        self,
        *,
        federation: str,
        seat: int,
        key: X25519PrivateKey,
        roster: Callable[[], Mapping[str, Ed25519PublicKey]],
        cohort: int,
        rounds: RoundCounter,
        engine: Engine,
        totals: RunningTotals | None = None,
    ) -> None:
        self._federation = federation
        self._seat = seat
        self._key = key
        self._roster = roster
        self._cohort = cohort
        self._rounds = rounds
        self._engine = engine
        self._totals = totals or RunningTotals()
        self._open: _OpenRound | None = None
        self._lock = threading.Lock()

    def begin(self, binding: Binding) -> None:
        """Open a round and drop any unfinished one. A round's number is good only once."""
        if binding.federation != self._federation:
            raise RoundAborted(f"The trustee serves the federation {self._federation!r} only.")
        if binding.summing.engine != self._engine.name:
            raise RoundAborted(
                f"The round asks for the {binding.summing.engine} engine and the trustee runs "
                f"{self._engine.name}: give all parties the same engine."
            )
        with self._lock:
            if not self._rounds.claim(binding.round):
                raise RoundAborted(f"The trustee {self._rounds.refusal(binding.round)}.")
            if self._open:
                self._open.spool.close()
            self._open = _OpenRound(binding, self._roster())

    def attestations(self, round: int) -> list[Attestation]:
        """One for each edge whose share of the open round this trustee would take."""
        with self._lock:
            current = self._current(round)
            return [
                Attestation(
                    round=current.binding.fingerprint().hex(),
                    seat=self._seat,
                    sealing_key=self._key.public_key().public_bytes_raw().hex(),
                    edge=edge,
                    signing_key=key.public_bytes_raw().hex(),
                    edges=len(current.roster),
                    total=self._totals.of.get(edge, ""),
                )
                for edge, key in current.roster.items()
            ]

    def accept(self, round: int, parcel: bytes) -> None:
        """Keep one edge's parcel, or raise `ContributionRefused`."""
        with self._lock:
            current = self._current(round)
            label = Label.read(parcel)
            if label.edge not in current.roster:
                raise ContributionRefused("The edge is not on the trustee's roster.")
            if label.edge in current.held:
                raise ContributionRefused("The edge has already contributed to this round.")
            contribution.verify(parcel, current.binding, self._seat, current.roster[label.edge])
            contribution.unseal(parcel, current.binding, self._seat, self._key)
            current.held[label.edge] = label, current.spool.tell()
            current.spool.write(parcel)

    def release(self, round: int, edges: Sequence[str]) -> Release:
        """Close the round, whatever comes of it, and give a share of the sum over `edges`."""
        with self._lock:
            current, self._open = self._current(round), None
            # First, so that no sum is ever released of which the cost could be forgotten.
            self._totals.keep({edge: label.total for edge, (label, _) in current.held.items()})
        with current.spool:
            return self._sum(current, sorted(set(edges)))

    def _current(self, round: int) -> _OpenRound:
        if self._open is None or self._open.binding.round != round:
            raise RoundAborted(f"Round {round} is not open: a trustee gives one sum a round.")
        return self._open

    def _sum(self, current: _OpenRound, edges: list[str]) -> Release:
        binding, seat = current.binding, self._seat
        if not current.held.keys() >= set(edges):
            raise RoundAborted("The trustee lacks the share of an edge on the list.")
        cohort = max(self._cohort, binding.summing.cohort)
        _require(len(edges), cohort, "contributed")

        def share(index: int) -> Ring:
            label, start = current.held[edges[index]]
            current.spool.seek(start)
            parcel = current.spool.read(label.size + contribution.sealed_bytes(seat, binding.size))
            packed = contribution.unseal(parcel, binding, seat, self._key)
            return shares.unpack(packed, seat, binding.size)

        labels = b"".join(current.held[edge][0].packed() for edge in edges)
        agreement = hashlib.sha256(binding.fingerprint() + labels).digest()
        verdicts, total = self._engine.run(Job(binding, len(edges), share, agreement))
        passed = tuple(edge for edge, good in zip(edges, verdicts, strict=True) if good)
        _require(len(passed), cohort, "passed the check")
        return Release(passed, agreement, total)


def _require(edges: int, cohort: int, what: str) -> None:
    if edges < cohort:
        raise RoundAborted(f"Too few edges {what}: {edges}, and the smallest cohort is {cohort}.")
