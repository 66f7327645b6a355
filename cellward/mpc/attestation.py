"""What a trustee signs for an edge at the start of a round, and the running totals that it keeps.

Edges never talk to trustees. The aggregator relays the attestations, and cannot alter them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field

from cellward.federation.binding import Name
from cellward.federation.roster import Member, ShareKey
from cellward.settings import Settings

_CONTEXT = b"cellward attestation 1"
_SCHEME = ec.ECDSA(hashes.SHA256())


class Attestation(Settings):
    """The trustee has begun this round, and will take a share that this edge seals to this key."""

    round: str
    """The fingerprint of the round's binding."""
    seat: int
    sealing_key: ShareKey
    edge: Name
    signing_key: ShareKey
    edges: int = Field(ge=1, le=1_000_000)
    """On the trustee's roster."""
    total: str
    """The last running total that the edge sent, as the edge signed it; empty if none."""

    def signed(self, key: ec.EllipticCurvePrivateKey) -> bytes:
        """One line: the edge's name, the signature and the JSON."""
        text = self.model_dump_json().encode()
        signature = key.sign(_CONTEXT + text, _SCHEME).hex()
        return b" ".join([self.edge.encode(), signature.encode(), text])

    @classmethod
    def verified(cls, line: bytes, trustee: Member) -> Self | None:
        """None unless `trustee` signed the line with the key of its certificate."""
        key = x509.load_der_x509_certificate(trustee.der()).public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        try:
            _, signature, text = line.split(b" ", 2)
            key.verify(bytes.fromhex(signature.decode()), _CONTEXT + text, _SCHEME)
            return cls.received(text)
        except (ValueError, InvalidSignature):
            return None


def by_edge(lines: bytes) -> dict[str, bytes]:
    """A trustee's signed attestations by the edge that each is for. Nothing is verified."""
    return {line.partition(b" ")[0].decode(errors="replace"): line for line in lines.splitlines()}


class _Stored(Settings):
    format: Literal[1] = 1
    totals: dict[str, str]


class RunningTotals:
    """The last signed total of each edge's ledger. With a `path`, they are kept on disk."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.of = _Stored.load(path).totals if path and path.exists() else {}

    def keep(self, totals: Mapping[str, bytes]) -> None:
        new = {edge: total.decode(errors="replace") for edge, total in totals.items() if total}
        if new and self._path:
            _Stored(totals=self.of | new).save(self._path)
        self.of |= new
