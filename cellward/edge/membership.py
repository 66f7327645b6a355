"""An edge's place in its federation, by its own roster and by the trustees' attestations."""

from contextlib import suppress
from statistics import median_low
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from cellward.edge.policy import OrderRefused
from cellward.federation import messages
from cellward.federation.binding import Binding
from cellward.federation.keys import signing_key
from cellward.federation.kit import Kit
from cellward.federation.roster import TRUSTEES
from cellward.mpc.attestation import Attestation
from cellward.mpc.contribution import Contributor
from cellward.privacy.balance import RunningTotal

_CONTEXT = b"cellward running total 1"


class Attested(NamedTuple):
    """What the trustees say of a round."""

    edges: int
    """In the federation."""
    totals: list[RunningTotal]
    """What this edge had spent when it last contributed."""


class Membership:
    """Follows the edge's roster file, so that a new one needs no restart."""

    def __init__(self, kit: Kit) -> None:
        self._kit, self._key = kit, signing_key(kit.folder)
        self.federation = kit.federation

    def edges(self) -> int:
        return len(self._kit.roster.current().of("edge"))

    def trustee_keys(self) -> tuple[str, ...]:
        return self._kit.roster.current().trustee_keys()

    def contributor(self) -> Contributor:
        """Seals to the trustees of the edge's own roster. No order can name others."""
        keys = [X25519PublicKey.from_public_bytes(bytes.fromhex(k)) for k in self.trustee_keys()]
        return Contributor(self._kit.member.name, self._key, keys)

    def attested(self, binding: Binding, attestations: bytes) -> Attested:
        """Raise `OrderRefused` unless every trustee will take this edge's share of the round."""
        lines, found = attestations.split(b"\n", TRUSTEES) + [b""] * TRUSTEES, []
        own = self._kit.member.name, self._key.public_key().public_bytes_raw().hex()
        for seat, trustee in enumerate(self._kit.roster.current().of("trustee")):
            one = Attestation.verified(lines[seat], trustee)
            wanted = binding.fingerprint().hex(), seat, trustee.share_key, *own
            if not one or wanted != (
                one.round,
                one.seat,
                one.sealing_key,
                one.edge,
                one.signing_key,
            ):
                raise OrderRefused(messages.ROSTERS_DIFFER)
            found.append(one)
        # One trustee alone can neither invent edges nor spending.
        texts = [one.total for one in found]
        totals = (self._total(text, agreed=texts.count(text) > 1) for text in set(texts))
        return Attested(median_low(one.edges for one in found), list(filter(None, totals)))

    def signed(self, total: RunningTotal) -> bytes:
        text = total.model_dump_json().encode()
        return self._key.sign(_CONTEXT + text).hex().encode() + b" " + text

    def _total(self, signed: str, *, agreed: bool) -> RunningTotal | None:
        """A total that trustees have `agreed` on counts also if an earlier key signed it."""
        signature, _, text = signed.partition(" ")
        with suppress(ValueError, InvalidSignature):
            if not agreed:
                self._key.public_key().verify(bytes.fromhex(signature), _CONTEXT + text.encode())
            return RunningTotal.received(text.encode())
        return None
