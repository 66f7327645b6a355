"""Checks of a party's kit. Each gives a short finding, or raises with the cause and the cure."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from cellward.errors import CellwardError
from cellward.federation.audit import AUDIT_LOG, entries
from cellward.federation.authority import AUTHORITY
from cellward.federation.keys import SHARE_KEY, TLS_KEY, sealing_key, signing_key
from cellward.federation.kit import CERTIFICATE, Kit, PartySettings

Checks = Iterable[tuple[str, Callable[[], str]]]
_RENEWAL = timedelta(days=30)


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    text: str


def examine(settings: PartySettings, own_checks: Callable[[Kit], Checks]) -> Iterator[Finding]:
    """Nothing is changed, and the service may be running."""
    try:
        kit = Kit(settings)
    except CellwardError as error:
        yield Finding("roster", False, str(error))
        return
    yield Finding("roster", True, f"{kit.federation}, {len(kit.roster.current().of('edge'))} edges")
    checks: Checks = [
        ("certificate", partial(_certificate, kit)),
        ("keys", partial(_keys, kit)),
        ("audit log", partial(_audit_log, settings)),
        *own_checks(kit),
    ]
    yield from findings_of(checks)


def findings_of(checks: Checks) -> Iterator[Finding]:
    for subject, check in checks:
        try:
            yield Finding(subject, True, check())
        except (CellwardError, OSError) as error:
            yield Finding(subject, False, str(error))


def _certificate(kit: Kit) -> str:
    kit.serving()
    own, authority = (
        x509.load_pem_x509_certificate((kit.folder / name).read_bytes())
        for name in (CERTIFICATE, AUTHORITY)
    )
    if own != x509.load_der_x509_certificate(kit.member.der()):
        raise CellwardError("It is not the one on the roster: copy both from the authority.")
    try:
        own.verify_directly_issued_by(authority)
    except (ValueError, InvalidSignature):
        raise CellwardError(f"{AUTHORITY} did not sign it: copy the kit again.") from None
    end = min(own.not_valid_after_utc, authority.not_valid_after_utc)
    if end - _RENEWAL < datetime.now(UTC):
        raise CellwardError(
            f"It ends on {end:%Y-%m-%d}: have request.json signed with `cellward provision sign`."
        )
    return f"valid until {end:%Y-%m-%d}"


def _keys(kit: Kit) -> str:
    paths = [kit.folder / TLS_KEY]
    if kit.member.share_key:
        key = signing_key(kit.folder) if kit.member.role == "edge" else sealing_key(kit.folder)
        paths.append(kit.folder / SHARE_KEY)
        if key.public_key().public_bytes_raw() != kit.member.raw_key():
            raise CellwardError(f"{paths[-1]} is not the key on the roster: restore it.")
    for path in paths:
        status = path.stat()
        # A Kubernetes secret belongs to root, and the service reads it through its group.
        if status.st_mode & (0o077 if status.st_uid == os.getuid() else 0o007):
            raise CellwardError(f"Other users can read {path}: run `chmod 600` on it.")
    return "private, and as on the roster"


def _audit_log(settings: PartySettings) -> str:
    path = settings.state / AUDIT_LOG
    return f"{sum(1 for _ in entries(path)):,} entries, unbroken" if path.exists() else "empty"
