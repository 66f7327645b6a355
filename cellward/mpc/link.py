"""A trustee as the aggregator reaches it over the network, and what the two say to each other."""

from collections.abc import Sequence
from http import HTTPStatus

import numpy as np

from cellward.federation.binding import Binding, Name, SumEngine
from cellward.federation.dialling import LinkError, dial, reaching
from cellward.federation.kit import Kit
from cellward.federation.roster import Member
from cellward.mpc.attestation import by_edge
from cellward.mpc.refusals import ContributionRefused, RoundAborted
from cellward.mpc.shares import WIRE
from cellward.mpc.trustee import Release
from cellward.settings import Settings


class TrusteeStatus(Settings):
    engine: SumEngine
    cohort: int
    last_round: int
    edges: tuple[Name, ...]


class EdgeList(Settings):
    edges: tuple[Name, ...]


def pack_release(release: Release) -> bytes:
    edges = EdgeList(edges=release.edges).model_dump_json().encode()
    return b"".join([edges, b"\n", release.agreement, release.share.astype(WIRE).tobytes()])


def _unpack_release(body: bytes) -> Release:
    edges, _, rest = body.partition(b"\n")
    share = np.frombuffer(rest, WIRE, offset=32)
    return Release(EdgeList.received(edges).edges, rest[:32], share)


class RemoteTrustee:
    """Every failure but a refused contribution aborts the round."""

    def __init__(self, kit: Kit, member: Member, seconds: float) -> None:
        self.member = member
        self._client = dial(kit, member, seconds)

    def status(self, engine: SumEngine) -> TrusteeStatus:
        """Raises `RoundAborted` unless the trustee is ready to sum with `engine`."""
        try:
            status = TrusteeStatus.received(self._call("GET", "/v1/status"))
        except ValueError:
            raise self._garbled() from None
        if status.engine != engine:
            raise RoundAborted(
                f"{self.member.name} runs the {status.engine} engine and the aggregator asks for "
                f"{engine}: give all parties the same engine."
            )
        return status

    def begin(self, binding: Binding) -> None:
        self._call("POST", "/v1/rounds", binding.model_dump_json().encode())

    def attestations(self, round: int) -> dict[str, bytes]:
        """By edge, for the round that it has begun."""
        return by_edge(self._call("GET", f"/v1/rounds/{round}/attestations"))

    def accept(self, round: int, parcel: bytes) -> None:
        self._call("POST", f"/v1/rounds/{round}/parcels", parcel, refusable=True)

    def release(self, round: int, edges: Sequence[str]) -> Release:
        request = EdgeList(edges=tuple(edges)).model_dump_json().encode()
        try:
            return _unpack_release(self._call("POST", f"/v1/rounds/{round}/release", request))
        except ValueError:
            raise self._garbled() from None

    def close(self) -> None:
        self._client.close()

    def _call(
        self, method: str, path: str, body: bytes | None = None, *, refusable: bool = False
    ) -> bytes:
        try:
            with reaching(self.member):
                return self._client.request(method, path, content=body).content
        except LinkError as error:
            if refusable and error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                raise ContributionRefused(str(error)) from None
            raise RoundAborted(str(error)) from None

    def _garbled(self) -> RoundAborted:
        return RoundAborted(f"{self.member.name} gave a garbled answer: compare versions with it.")
