"""The federation's certificate authority. It works offline and takes no part in a round."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from cellward.errors import CellwardError
from cellward.federation.keys import Request, tls_key, write_key

AUTHORITY = "authority.pem"
_KEY = "authority.key"
_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "cellward authority")])
_AUTHORITY_LIFE = timedelta(days=3650)
_PARTY_LIFE = timedelta(days=730)


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def create(cls, folder: Path) -> Self:
        authority = cls(ec.generate_private_key(ec.SECP256R1()))
        folder.mkdir(mode=0o700)
        write_key(folder / _KEY, authority.key)
        draft = (
            _draft(_NAME, authority.key.public_key(), _AUTHORITY_LIFE)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_signs_certificates_only(), critical=True)
        )
        (folder / AUTHORITY).write_text(authority._signed(draft))
        return authority

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(tls_key(folder / _KEY))

    def certify(self, request: Request, seat: int | None) -> str:
        """A certificate (PEM) for the request's TLS key. Only a trustee has a `seat`."""
        usage = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if request.role != "edge":
            usage.append(ExtendedKeyUsageOID.SERVER_AUTH)
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, request.name)])
        # MP-SPDZ knows its parties as P0 to P2. With a DNS name present TLS ignores the
        # subject, so an edge cannot pass for a party by calling itself P0.
        host = x509.DNSName(request.role if seat is None else f"P{seat}")
        draft = (
            _draft(subject, _proven_key(request), _PARTY_LIFE)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage(usage), critical=False)
            .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        )
        return self._signed(draft)

    def _signed(self, draft: x509.CertificateBuilder) -> str:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        certificate = draft.add_extension(issuer, critical=False).sign(self.key, hashes.SHA256())
        return certificate.public_bytes(Encoding.PEM).decode()


def _proven_key(request: Request) -> ec.EllipticCurvePublicKey:
    try:
        csr = x509.load_pem_x509_csr(request.csr.encode())
        if csr.is_signature_valid and isinstance(
            key := csr.public_key(), ec.EllipticCurvePublicKey
        ):
            return key
    except ValueError:
        pass
    raise CellwardError(f"The request of {request.name} is damaged: ask for a new one.")


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(_NAME, subject, key, x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))  # Another party's clock may be behind.
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _signs_certificates_only() -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
