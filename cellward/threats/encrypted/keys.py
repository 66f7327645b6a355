"""The operator's secret key, and the public keys with which a provider computes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from cellward.arrays import Doubles
from cellward.errors import CellwardError
from cellward.files import whole_folder
from cellward.threats.card import MOST_HIDDEN_LAYERS
from cellward.threats.encrypted import messages
from cellward.threats.encrypted.messages import Digest, Header, Oversized
from cellward.threats.encrypted.scheme import Scheme, dump, scheme_for, seal

SECRET_FILE, PUBLIC_FILE = "secret.key", "public.keys"
STRIDE = 4
"""Rotation keys exist for its powers. Those for all powers of two would be twice the size."""
# A true result is real to some millionths. A wrong key gives millions.
_LARGEST_IMAGINARY = 0.01


class _Public(Header):
    KIND: ClassVar[str] = "public keys"
    depth: int = Field(ge=1, le=2 * MOST_HIDDEN_LAYERS + 1)
    rotations: bool


class _Secret(_Public):
    KIND: ClassVar[str] = messages.SECRET
    name: Digest


@dataclass(frozen=True)
class _Keys:
    scheme: Scheme
    name: str
    """The digest of the public keys. Every message carries it."""

    def require(self, name: str) -> None:
        if name != self.name:
            raise CellwardError(
                f"Wrong key: this was encrypted under key {name[:8]}, not {self.name[:8]}."
            )


@dataclass(frozen=True)
class PublicKeys(_Keys):
    """Enough to multiply and rotate, and neither to encrypt nor to decrypt."""

    relinearisation: Any
    rotations: Any | None

    @classmethod
    def unpack(cls, message: bytes) -> Self:
        header, parts = _Public.unpack(message)
        messages.require_count(parts, 1 + header.rotations)
        scheme = scheme_for(header.depth)
        rotations = scheme.load(seal.GaloisKeys(), parts[1]) if header.rotations else None
        name = hashlib.sha256(message).hexdigest()
        return cls(scheme, name, scheme.load(seal.RelinKeys(), parts[0]), rotations)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Given the operator's whole folder, it finds the secret key and refuses."""
        if path.is_dir():
            path /= SECRET_FILE if (path / SECRET_FILE).exists() else PUBLIC_FILE
        return cls.unpack(messages.read_message(path))


@dataclass(frozen=True)
class SecretKey(_Keys):
    rotations: bool
    key: Any

    @classmethod
    def generate(cls, depth: int, *, rotations: bool = False) -> tuple[Self, bytes]:
        """A new key, and the public keys to hand to the provider."""
        header = _Public.checked(depth=depth, rotations=rotations)
        scheme = scheme_for(depth)
        generator = seal.KeyGenerator(scheme.context)
        parts = [dump(generator.create_relin_keys())]
        if rotations:
            # The bindings take SEAL's Galois elements, of which 3 rotates by one slot.
            elements = [pow(3, step, 2 * scheme.degree) for step in strides(scheme)]
            parts.append(dump(generator.create_galois_keys(elements)))
        public = header.pack(parts)
        name = hashlib.sha256(public).hexdigest()
        return cls(scheme, name, rotations, generator.secret_key()), public

    def save(self, folder: Path, public: bytes) -> None:
        """Only the owner can enter the folder, and it never replaces other keys."""
        header = _Secret(depth=self.scheme.depth, rotations=self.rotations, name=self.name)
        with whole_folder(folder, private=True) as draft:
            (draft / SECRET_FILE).touch(0o600)
            (draft / SECRET_FILE).write_bytes(header.pack([dump(self.key)]))
            (draft / PUBLIC_FILE).write_bytes(public)

    @classmethod
    def load(cls, path: Path) -> Self:
        """From the folder of keys, or from the file in it."""
        message = messages.read_message(path / SECRET_FILE if path.is_dir() else path)
        header, parts = _Secret.unpack(message)
        messages.require_count(parts, 1)
        scheme = scheme_for(header.depth)
        return cls(scheme, header.name, header.rotations, scheme.load(seal.SecretKey(), parts[0]))

    def encrypt(self, table: Doubles) -> list[bytes]:
        """A ciphertext for each column of each block of (rows, columns), padded with zeros."""
        scheme = self.scheme
        # A coefficient takes its prime's bits, and about a byte more once compressed.
        each = scheme.degree * sum(prime.bit_length() + 10 for prime in scheme.primes) // 8
        if each * table.shape[1] * scheme.blocks(len(table)) > messages.LARGEST_MESSAGE:
            raise Oversized("The encrypted table", messages.LARGEST_MESSAGE)
        encryptor, plain, parts = seal.Encryptor(scheme.context, self.key), seal.Plaintext(), []
        for start in range(0, len(table), scheme.slots):
            for column in table[start : start + scheme.slots].T:
                scheme.encoder.encode(column.tolist(), scheme.scales[-1], plain)
                # With the secret key, half of a ciphertext can be sent as a seed.
                parts.append(dump(encryptor.encrypt_symmetric(plain)))
        return parts

    def decrypt(self, parts: Sequence[bytes], rows: int, columns: int) -> Doubles:
        """(rows, columns) from results laid out as `encrypt` lays out its inputs."""
        scheme = self.scheme
        messages.require_count(parts, scheme.blocks(rows) * columns)
        decryptor, plain, decoded = seal.Decryptor(scheme.context, self.key), seal.Plaintext(), []
        for part in parts:
            decryptor.decrypt(scheme.ciphertext(part, level=0), plain)
            slots = np.array(scheme.encoder.decode_complex(plain))
            if not np.median(np.abs(slots.imag)) < _LARGEST_IMAGINARY:
                raise CellwardError(
                    "The answer decrypts to noise: it is damaged or for another key, or its "
                    "polynomials went far out of their range."
                )
            decoded.append(slots.real)
        blocks = np.reshape(decoded, (-1, columns, scheme.slots))
        return blocks.transpose(0, 2, 1).reshape(-1, columns)[:rows]


def strides(scheme: Scheme) -> list[int]:
    return [step for power in range(16) if (step := STRIDE**power) < scheme.slots]
