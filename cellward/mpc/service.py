"""The trustee as a service. Only the aggregator may call it."""

import resource
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import ClassVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from cellward.errors import CellwardError
from cellward.federation.address import Address
from cellward.federation.binding import Binding, SumEngine
from cellward.federation.counter import RoundCounter
from cellward.federation.journal import Journal, open_journal
from cellward.federation.keys import TLS_KEY, sealing_key, tls_key
from cellward.federation.kit import Kit, PartySettings
from cellward.federation.roster import Role
from cellward.federation.serving import refusal, serving
from cellward.mpc.attestation import RunningTotals
from cellward.mpc.engine import EmbeddedEngine, Engine
from cellward.mpc.link import EdgeList, TrusteeStatus, pack_release
from cellward.mpc.mpspdz import MpSpdzEngine, MpSpdzSettings
from cellward.mpc.refusals import ContributionRefused
from cellward.mpc.trustee import Trustee
from cellward.settings import first_problem


class TrusteeSettings(PartySettings):
    ROLE: ClassVar[Role] = "trustee"

    listen: Address
    cohort: int = Field(default=3, ge=2)
    engine: SumEngine = "embedded"
    mpspdz: MpSpdzSettings = MpSpdzSettings()


def run_trustee(settings: TrusteeSettings) -> None:
    """Serve until interrupted."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold shares.
    kit = Kit(settings)
    with open_journal(settings) as journal:
        app = _Desk(settings, kit, journal).app()
        with serving(app, kit, settings.listen, callers="aggregator"):
            journal.report(None)
            threading.Event().wait()


class _Desk:
    """Passes requests to the trustee's rules, and writes down what came of them."""

    def __init__(self, settings: TrusteeSettings, kit: Kit, journal: Journal) -> None:
        self._settings, self._kit, self._journal = settings, kit, journal
        self._rounds = RoundCounter(settings.state / "round.json")
        engine: Engine = EmbeddedEngine()
        if settings.engine == "mpspdz":
            engine = MpSpdzEngine(settings.mpspdz, kit, settings.state / "mpspdz")
        self._trustee = Trustee(
            federation=kit.federation,
            seat=kit.roster.current().of("trustee").index(kit.member),
            key=sealing_key(kit.folder),
            roster=self._edges,
            cohort=settings.cohort,
            rounds=self._rounds,
            engine=engine,
            totals=RunningTotals(settings.state / "totals.json"),
        )
        self._tls_key = tls_key(kit.folder / TLS_KEY)

    def app(self) -> Starlette:
        routes: list[tuple[str, str, Callable[..., bytes | None]]] = [
            ("GET", "/v1/status", self._status),
            ("POST", "/v1/rounds", self._begin),
            ("GET", "/v1/rounds/{round:int}/attestations", self._attest),
            ("POST", "/v1/rounds/{round:int}/parcels", self._accept),
            ("POST", "/v1/rounds/{round:int}/release", self._release),
        ]
        return Starlette(
            routes=[Route(path, self._endpoint(act), methods=[verb]) for verb, path, act in routes]
        )

    def _endpoint(
        self, act: Callable[..., bytes | None]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                body = await request.body()
                return Response(await run_in_threadpool(act, body, **request.path_params))
            except ClientDisconnect:
                return Response(status_code=HTTPStatus.BAD_REQUEST)
            except ValidationError as error:
                status, reason = HTTPStatus.BAD_REQUEST, first_problem(error)
            except ContributionRefused as error:
                status, reason = HTTPStatus.UNPROCESSABLE_ENTITY, str(error)
            except CellwardError as error:
                status, reason = HTTPStatus.CONFLICT, str(error)
            except OSError as error:
                status, reason = HTTPStatus.INSUFFICIENT_STORAGE, "It cannot write to its disk."
                self._journal.report(f"The state folder cannot be written: make room. {error}")
            with suppress(OSError):
                self._journal.record("refused", request=request.url.path, reason=reason)
            return refusal(status, reason)

        return endpoint

    def _edges(self) -> dict[str, Ed25519PublicKey]:
        edges = self._kit.roster.current().of("edge")
        return {edge.name: Ed25519PublicKey.from_public_bytes(edge.raw_key()) for edge in edges}

    def _status(self, _: bytes) -> bytes:
        status = TrusteeStatus(
            engine=self._settings.engine,
            cohort=self._settings.cohort,
            last_round=self._rounds.last,
            edges=tuple(edge.name for edge in self._kit.roster.current().of("edge")),
        )
        return status.model_dump_json().encode()

    def _begin(self, body: bytes) -> None:
        binding = Binding.received(body)
        self._trustee.begin(binding)
        self._journal.record("begun", round=binding.round, digest=binding.digest)
        self._journal.report(None)

    def _attest(self, _: bytes, round: int) -> bytes:
        return b"\n".join(one.signed(self._tls_key) for one in self._trustee.attestations(round))

    def _accept(self, body: bytes, round: int) -> None:
        self._trustee.accept(round, body)

    def _release(self, body: bytes, round: int) -> bytes:
        asked = EdgeList.received(body).edges
        release = self._trustee.release(round, asked)
        rejected = sorted(set(asked) - set(release.edges))
        self._journal.record("released", round=round, edges=release.edges, rejected=rejected)
        return pack_release(release)
