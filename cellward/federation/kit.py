"""A party's kit: its settings file and, beside it, keys, certificates and roster."""

import ssl
import tomllib
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, ValidationError

from cellward.errors import CellwardError
from cellward.federation.address import Address
from cellward.federation.authority import AUTHORITY
from cellward.federation.binding import Name
from cellward.federation.keys import TLS_KEY
from cellward.federation.roster import Member, Role, RosterFile
from cellward.files import read_whole
from cellward.settings import Located, Settings, first_problem

CERTIFICATE = "certificate.pem"
ROSTER = "roster.json"


class PartySettings(Settings):
    """What every party's TOML file holds."""

    ROLE: ClassVar[Role]

    version: Literal[1] = 1
    role: Role
    name: Name
    kit: Located = Field(default=Path(), validate_default=True)
    state: Located = Field(default=Path("state"), validate_default=True)
    monitor: Address | None = None
    """Where /health and /metrics answer, over plain HTTP."""
    monitor_token_file: Located | None = None
    """Holds the bearer token for the private metrics. An edge makes one in `state` by default."""

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = read_toml(path)
        if fields.get("role") != cls.ROLE:
            raise CellwardError(f'{path} is not for this service: it needs role = "{cls.ROLE}".')
        try:
            return cls.model_validate(fields, context=path.parent)
        except ValidationError as error:
            raise CellwardError(f"{path} cannot be used: {first_problem(error)}") from None


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(read_whole(path).decode())
    except (OSError, ValueError, RecursionError) as error:
        raise CellwardError(f"{path} cannot be read as TOML: {error}") from None


class Kit:
    """A party's identity, and TLS in which both ends prove theirs."""

    def __init__(self, settings: PartySettings) -> None:
        self.folder = settings.kit
        self.roster = RosterFile(self.folder / ROSTER)
        roster = self.roster.current()
        self.federation = roster.federation
        member = roster.named(settings.name)
        if member is None or member.role != settings.role:
            raise CellwardError(
                f"{self.folder / ROSTER} lists no {settings.role} named {settings.name}: "
                "it was revoked, or the roster is out of date."
            )
        self.member = member

    def serving(self) -> ssl.SSLContext:
        """Admits any certificate of the authority; the server then looks it up on the roster."""
        return self._context(ssl.PROTOCOL_TLS_SERVER)

    def dialling(self, peer: Member) -> ssl.SSLContext:
        """Trusts the peer's certificate on the roster and no other, whatever its address."""
        return self._context(ssl.PROTOCOL_TLS_CLIENT, peer)

    def _context(self, protocol: int, peer: Member | None = None) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_cert_chain(self.folder / CERTIFICATE, self.folder / TLS_KEY)
            if peer:
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                context.load_verify_locations(cadata=peer.certificate)
            else:
                context.load_verify_locations(self.folder / AUTHORITY)
        except OSError:
            raise CellwardError(
                f"{self.folder} lacks {AUTHORITY}, or a {CERTIFICATE} that matches its {TLS_KEY}: "
                "copy the kit again."
            ) from None
        return context
