"""Kits for the parties of a federation, in one folder beside the authority that signed them."""

import shutil
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from pydantic import Field

from cellward.errors import CellwardError
from cellward.federation.address import Address, host_and_port
from cellward.federation.authority import AUTHORITY, Authority
from cellward.federation.binding import Name
from cellward.federation.keys import REQUEST, SHARE_KEY, TLS_KEY, Request, make_keys
from cellward.federation.kit import CERTIFICATE, ROSTER
from cellward.federation.roster import TRUSTEES, Member, Role, Roster
from cellward.files import whole_folder
from cellward.settings import Settings

_HOME = "authority"
_FIRST_MONITOR_PORT = 9470


class Layout(Settings):
    """The parties of a new federation, and where the others reach them."""

    federation: Name = "cellward"
    edges: tuple[Name, ...]
    aggregator: Address = "127.0.0.1:8470"
    trustees: tuple[Address, ...] = Field(
        default=("127.0.0.1:8471", "127.0.0.1:8472", "127.0.0.1:8473"),
        min_length=TRUSTEES,
        max_length=TRUSTEES,
    )


def provision(folder: Path, layout: Layout) -> Roster:
    """Write a new authority and one kit for each party into `folder`."""
    parties: list[tuple[str, Role, str | None, int | None]] = [
        ("aggregator", "aggregator", layout.aggregator, None)
    ]
    parties += [(f"trustee-{i + 1}", "trustee", layout.trustees[i], i) for i in range(TRUSTEES)]
    parties += [(edge, "edge", None, None) for edge in layout.edges]
    _require_distinct([name for name, *_ in parties])
    with whole_folder(folder) as draft:
        authority = Authority.create(draft / _HOME)
        members = [
            _member(authority, make_keys(draft / name, name, role), address, seat)
            for name, role, address, seat in parties
        ]
        roster = Roster.checked(federation=layout.federation, members=members)
        for member in members:
            _write_settings(draft, roster, member)
        return _publish(draft, roster)


def add_edge(folder: Path, name: str) -> Roster:
    """Make keys and a kit for one more edge."""
    _require_distinct([*(member.name for member in _roster(folder).members), name])
    Layout.checked(edges=[name])
    return sign(folder, make_keys(folder / name, name, "edge"))


def sign(folder: Path, request: Request) -> Roster:
    """Vouch for keys that a party made: a new edge's, or a member's in place of its old ones."""
    roster, authority = _roster(folder), Authority.open(folder / _HOME)
    old = roster.named(request.name)
    role = old.role if old else "edge"
    if request.role != role:
        raise CellwardError(f"{request.name} can only ask for the role of {role}.")
    seat = roster.of("trustee").index(old) if old and role == "trustee" else None
    new = _member(authority, request, old.address if old else None, seat)
    members = [new if member is old else member for member in roster.members]
    if not old:
        members.append(new)
        _require_distinct([member.name for member in members])
    roster = roster.changed(members=members)
    kit = folder / request.name
    if (kit / REQUEST).exists() and Request.load(kit / REQUEST) != request:
        # Left in the kit, the superseded keys would be copied over the party's own.
        for superseded in (TLS_KEY, SHARE_KEY):
            (kit / superseded).unlink(missing_ok=True)
    kit.mkdir(mode=0o700, exist_ok=True)
    request.save(kit / REQUEST)
    if not old:  # A member has its own by now, which a fresh one must not be copied over.
        _write_settings(folder, roster, new)
    return _publish(folder, roster)


def revoke(folder: Path, name: str) -> Roster:
    """Strike an edge off the roster. Each party refuses it once it has the new roster."""
    roster = _roster(folder)
    member = roster.named(name)
    if member is None or member.role != "edge":
        raise CellwardError(f"The roster lists no edge named {name}.")
    return _publish(folder, roster.changed(members=[m for m in roster.members if m is not member]))


def settings_file(folder: Path, member: Member) -> Path:
    return folder / member.name / f"{member.role}.toml"


def _roster(folder: Path) -> Roster:
    if not (folder / _HOME / ROSTER).is_file():
        raise CellwardError(f"{folder} holds no authority: make one with `cellward provision new`.")
    return Roster.load(folder / _HOME / ROSTER)


def _require_distinct(names: Sequence[str]) -> None:
    # Names become folders, and some file systems ignore case.
    if len({_HOME, *(name.lower() for name in names)}) != len(names) + 1:
        raise CellwardError(f"Every party needs a name of its own, other than {_HOME!r}.")


def _member(
    authority: Authority, request: Request, address: str | None, seat: int | None
) -> Member:
    return Member.checked(
        name=request.name,
        role=request.role,
        address=address,
        share_key=request.share_key,
        certificate=authority.certify(request, seat),
    )


def _publish(folder: Path, roster: Roster) -> Roster:
    """Bring the kits that are still in `folder` up to date."""
    roster.save(folder / _HOME / ROSTER)
    for member in roster.members:
        kit = folder / member.name
        if not kit.is_dir():
            continue
        roster.save(kit / ROSTER)
        shutil.copyfile(folder / _HOME / AUTHORITY, kit / AUTHORITY)
        (kit / CERTIFICATE).write_text(member.certificate)
    return roster


def _write_settings(folder: Path, roster: Roster, member: Member) -> None:
    if not (path := settings_file(folder, member)).exists():
        template = Template(files(__package__).joinpath("templates", path.name).read_text())
        port = host_and_port(member.address)[1] if member.address else None
        monitor = _FIRST_MONITOR_PORT + roster.members.index(member)
        path.write_text(template.substitute(name=member.name, port=port, monitor=monitor))
