"""Who belongs to a federation. Each party keeps its own copy and trusts no other."""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cellward.errors import CellwardError
from cellward.federation.address import Address
from cellward.federation.binding import Name
from cellward.settings import Settings

TRUSTEES = 3
Role = Literal["aggregator", "trustee", "edge"]
ShareKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Member(Settings):
    name: Name
    role: Role
    address: Address | None = None
    """Where others reach it. Edges have none: they only dial out."""
    share_key: ShareKey | None = None
    """An edge signs its shares with this Ed25519 key; a trustee's are sealed to this X25519 key."""
    certificate: str

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.address is None) != (self.role == "edge"):
            raise ValueError("the aggregator and the trustees have an address, and edges none")
        if (self.share_key is None) != (self.role == "aggregator"):
            raise ValueError("edges and trustees have a share key, and the aggregator none")
        self.der()
        return self

    def der(self) -> bytes:
        """The certificate as TLS presents it."""
        return ssl.PEM_cert_to_DER_cert(self.certificate)

    def raw_key(self) -> bytes:
        return bytes.fromhex(self.share_key or "")


class Roster(Settings):
    """The trustees' order here is the order of their seats."""

    version: Literal[1] = 1
    federation: Name
    members: tuple[Member, ...]

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if len(self.of("aggregator")) != 1 or len(self.of("trustee")) != TRUSTEES:
            raise ValueError(f"a federation has one aggregator and {TRUSTEES} trustees")
        for field in ("name", "share_key", "certificate"):
            if len({getattr(member, field) for member in self.members}) != len(self.members):
                raise ValueError(f"two members have the same {field}")
        return self

    def of(self, role: Role) -> list[Member]:
        return [member for member in self.members if member.role == role]

    def trustee_keys(self) -> tuple[str, ...]:
        """The keys to which shares are sealed, in the order of the seats."""
        return tuple(trustee.share_key or "" for trustee in self.of("trustee"))

    def named(self, name: str) -> Member | None:
        return next((member for member in self.members if member.name == name), None)


class RosterFile:
    """Follows the file, so that adding or revoking an edge needs no restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: tuple[tuple[int, int, int], Roster, dict[bytes, Member]] | None = None

    def current(self) -> Roster:
        return self._read()[0]

    def holder(self, certificate: bytes) -> Member | None:
        """The member whose certificate (DER) this is."""
        return self._read()[1].get(certificate)

    def _read(self) -> tuple[Roster, dict[bytes, Member]]:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            raise CellwardError(f"{self._path} is missing: copy it from the authority.") from None
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if self._known is None or self._known[0] != stamp:
            roster = Roster.load(self._path)
            self._known = stamp, roster, {member.der(): member for member in roster.members}
        return self._known[1:]
