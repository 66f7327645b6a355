"""Additive shares in the 64-bit ring. All but the last are kept as the seeds they grow from."""

import secrets

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from cellward.arrays import Ring
from cellward.federation.roster import TRUSTEES

SEED_BYTES = 32
WIRE = np.dtype("<u8")


def split(values: Ring) -> list[bytes]:
    """One packed share of `values` (size,) for each trustee. Any two say nothing about them."""
    seeds = [secrets.token_bytes(SEED_BYTES) for _ in range(TRUSTEES - 1)]
    rest = values.astype(WIRE)
    for seed in seeds:
        rest -= _grow(seed, values.size)
    return [*seeds, rest.tobytes()]


def packed_bytes(seat: int, size: int) -> int:
    """The length of the packed share of the trustee in `seat`."""
    return SEED_BYTES if seat < TRUSTEES - 1 else size * WIRE.itemsize


def unpack(packed: bytes, seat: int, size: int) -> Ring:
    """The share (size,) of the trustee in `seat`, read-only."""
    return _grow(packed, size) if seat < TRUSTEES - 1 else np.frombuffer(packed, WIRE)


def _grow(seed: bytes, size: int) -> Ring:
    # A seed is a fresh key that is used once, so its counter may start at zero.
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(size * WIRE.itemsize)), WIRE)
