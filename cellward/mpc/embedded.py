"""A whole secure sum in one process, with keys that last as long as it does."""

from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from cellward.federation.counter import RoundCounter
from cellward.federation.roster import TRUSTEES
from cellward.mpc.contribution import Contributor
from cellward.mpc.engine import EmbeddedEngine, Engine
from cellward.mpc.secure_sum import SecureSum
from cellward.mpc.trustee import Trustee

FEDERATION = "embedded"


def embedded_federation(
    edges: Sequence[str],
    *,
    federation: str = FEDERATION,
    cohort: int | None = None,
    engines: Sequence[Engine] = (EmbeddedEngine(),) * TRUSTEES,
) -> tuple[dict[str, Contributor], SecureSum]:
    """A contributor for each edge, and their sum. The smallest cohort defaults to all of them."""
    sealing = [X25519PrivateKey.generate() for _ in range(TRUSTEES)]
    public = [key.public_key() for key in sealing]
    contributors = {edge: Contributor(edge, Ed25519PrivateKey.generate(), public) for edge in edges}
    roster = {edge: one.key.public_key() for edge, one in contributors.items()}
    trustees = [
        Trustee(
            federation=federation,
            seat=seat,
            key=key,
            roster=lambda: roster,
            cohort=cohort or len(roster),
            rounds=RoundCounter(),
            engine=engines[seat],
        )
        for seat, key in enumerate(sealing)
    ]
    return contributors, SecureSum(trustees)
