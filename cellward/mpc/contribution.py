"""An edge's update as it travels: a signed label and one sealed share for each trustee.

The aggregator cuts a contribution into three parcels, each the label and one sealed share. The
label holds the digests of all three, so trustees that hold the same label hold matching shares.
"""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from cellward.arrays import Ring
from cellward.errors import CellwardError
from cellward.federation.binding import Binding
from cellward.federation.roster import TRUSTEES
from cellward.mpc import shares
from cellward.mpc.refusals import ContributionRefused

_VERSION = 2
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_SEAL_BYTES = hpke.KEM.X25519.enc_length() + 16
_NAME_BYTES = 255
_LABEL = struct.Struct(f"<B{_NAME_BYTES + 1}p{32 * TRUSTEES}s64sH")
_TOTAL_BYTES = 4096


@dataclass(frozen=True)
class Label:
    """Who made a contribution, and which three sealed shares belong to it."""

    edge: str
    digests: bytes
    signature: bytes
    total: bytes
    """The running total of the edge's ledger, for the trustees to keep."""

    @classmethod
    def read(cls, message: bytes) -> Self:
        """The label at the head of a contribution or a parcel. Nothing is verified yet."""
        if len(message) < _LABEL.size or message[0] != _VERSION:
            raise ContributionRefused("The contribution is cut short or of an unknown version.")
        _, edge, digests, signature, length = _LABEL.unpack_from(message)
        total = message[_LABEL.size : _LABEL.size + length]
        if length > min(len(total), _TOTAL_BYTES):
            raise ContributionRefused("The contribution's running total is cut short or too long.")
        return cls(edge.decode(errors="replace"), digests, signature, total)

    @property
    def size(self) -> int:
        return _LABEL.size + len(self.total)

    def packed(self) -> bytes:
        fields = self.edge.encode(), self.digests, self.signature, len(self.total)
        return _LABEL.pack(_VERSION, *fields) + self.total


@dataclass(frozen=True)
class Contributor:
    """An edge's side of the sum. `trustees` are the sealing keys in the order of the seats."""

    edge: str
    key: Ed25519PrivateKey
    trustees: Sequence[X25519PublicKey]

    def __post_init__(self) -> None:
        if len(self.edge.encode()) > _NAME_BYTES:
            raise CellwardError(f"An edge's name may have at most {_NAME_BYTES} bytes.")
        if len({key.public_bytes_raw() for key in self.trustees}) != TRUSTEES:
            raise CellwardError(f"A secure sum needs {TRUSTEES} trustees with different keys.")

    def contribute(self, binding: Binding, values: Ring, total: bytes = b"") -> bytes:
        """Share, seal and sign `values` (binding.size,). No share counts without the `total`."""
        if values.shape != (binding.size,):
            raise CellwardError(f"The round takes an update of {binding.size:,} values.")
        terms = _terms(binding, self.edge)
        sealed = [
            _SUITE.encrypt(share, self.trustees[seat], info=terms + bytes([seat]))
            for seat, share in enumerate(shares.split(values))
        ]
        digests = b"".join(hashlib.sha256(share).digest() for share in sealed)
        label = Label(self.edge, digests, self.key.sign(terms + digests + total), total)
        return b"".join([label.packed(), *sealed])


def sealed_bytes(seat: int, size: int) -> int:
    """The length of a sealed share for the trustee in `seat`."""
    return _SEAL_BYTES + shares.packed_bytes(seat, size)


def parcels(contribution: bytes, size: int) -> list[bytes]:
    """Cut a contribution of `size` values into one parcel for each trustee."""
    head = Label.read(contribution).size
    cuts = list(accumulate((sealed_bytes(seat, size) for seat in range(TRUSTEES)), initial=head))
    if len(contribution) != cuts[-1]:
        raise ContributionRefused("The contribution has the wrong length for this round.")
    view = memoryview(contribution)
    return [b"".join([view[:head], view[start:end]]) for start, end in pairwise(cuts)]


def verify(parcel: bytes, binding: Binding, seat: int, key: Ed25519PublicKey) -> None:
    """Refuse a parcel unless the owner of `key` made exactly it, for this round and seat."""
    label = Label.read(parcel)
    if len(parcel) != label.size + sealed_bytes(seat, binding.size):
        raise ContributionRefused("The share has the wrong length for this round.")
    try:
        key.verify(label.signature, _terms(binding, label.edge) + label.digests + label.total)
    except InvalidSignature:
        raise ContributionRefused("The edge's signature is not for this round.") from None
    digest = hashlib.sha256(memoryview(parcel)[label.size :]).digest()
    if digest != label.digests[32 * seat : 32 * (seat + 1)]:
        raise ContributionRefused("The share was altered after the edge signed it.")


def unseal(parcel: bytes, binding: Binding, seat: int, key: X25519PrivateKey) -> bytes:
    """The packed share in a verified parcel."""
    label = Label.read(parcel)
    info = _terms(binding, label.edge) + bytes([seat])
    try:
        return _SUITE.decrypt(memoryview(parcel)[label.size :], key, info=info)
    except InvalidTag:
        raise ContributionRefused("The share was not sealed to this trustee.") from None


def _terms(binding: Binding, edge: str) -> bytes:
    # The seal names the edge too, or another edge could sign a copy and have it counted twice.
    return b"cellward share 1" + binding.fingerprint() + hashlib.sha256(edge.encode()).digest()
