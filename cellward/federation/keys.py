"""A party's private keys, and the request that asks the authority to vouch for them."""

import os
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, x25519
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from cellward.errors import CellwardError
from cellward.federation.binding import Name
from cellward.federation.roster import Role, ShareKey
from cellward.files import read_whole
from cellward.settings import Settings

TLS_KEY = "tls.key"
SHARE_KEY = "share.key"
REQUEST = "request.json"
_SHARE_KEY_TYPES: dict[Role, type[ed25519.Ed25519PrivateKey | x25519.X25519PrivateKey]] = {
    "edge": ed25519.Ed25519PrivateKey,
    "trustee": x25519.X25519PrivateKey,
}


class Request(Settings):
    """The public halves of a party's keys."""

    version: Literal[1] = 1
    name: Name
    role: Role
    share_key: ShareKey | None
    csr: str


def make_keys(folder: Path, name: str, role: Role) -> Request:
    """Write new private keys and their request into `folder`."""
    tls = ec.generate_private_key(ec.SECP256R1())
    share = _SHARE_KEY_TYPES[role].generate() if role in _SHARE_KEY_TYPES else None
    csr = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(tls, hashes.SHA256())
    request = Request.checked(
        name=name,
        role=role,
        share_key=share.public_key().public_bytes_raw().hex() if share else None,
        csr=csr.public_bytes(serialization.Encoding.PEM).decode(),
    )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_key(folder / TLS_KEY, tls)
    if share:
        write_key(folder / SHARE_KEY, share)
    request.save(folder / REQUEST)
    return request


def write_key(path: Path, key: PrivateKeyTypes) -> None:
    """Only the owner can read the file, and it never replaces another."""
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(pem)
    except FileExistsError:
        raise CellwardError(f"{path} already exists: choose another folder.") from None


def tls_key(path: Path) -> ec.EllipticCurvePrivateKey:
    if isinstance(key := _read(path), ec.EllipticCurvePrivateKey):
        return key
    raise _unusable(path)


def signing_key(kit: Path) -> ed25519.Ed25519PrivateKey:
    if isinstance(key := _read(kit / SHARE_KEY), ed25519.Ed25519PrivateKey):
        return key
    raise _unusable(kit / SHARE_KEY)


def sealing_key(kit: Path) -> x25519.X25519PrivateKey:
    if isinstance(key := _read(kit / SHARE_KEY), x25519.X25519PrivateKey):
        return key
    raise _unusable(kit / SHARE_KEY)


def _read(path: Path) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(read_whole(path), None)
    except (OSError, ValueError, TypeError):
        raise _unusable(path) from None


def _unusable(path: Path) -> CellwardError:
    return CellwardError(f"{path} is missing or is not this party's key: restore it.")
