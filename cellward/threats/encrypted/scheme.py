"""CKKS parameters at 128-bit security, and SEAL's objects as bytes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from tenseal import sealapi

from cellward.errors import CellwardError
from cellward.threats.encrypted.unpacking import unpacked

seal: Any = sealapi
Ciphertext: TypeAlias = Any

# A result has 60 bits: 36 for its fraction, and the rest for values up to some millions.
_LAST_BITS, _SCALE_BITS = 60, 36
# SEAL asks for a larger prime here to keep key switching quiet, but every switch is followed
# by a rescale, which removes that noise.
_SWITCHING_BITS = 50
_DEEPEST_SMALL_RING = 3


class Scheme:
    """Room for `depth` multiplications in a row. A level counts those that are left."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.degree = 8192 if depth <= _DEEPEST_SMALL_RING else 16384
        self.slots = self.degree // 2
        bits = [_LAST_BITS, *[_SCALE_BITS] * depth, _SWITCHING_BITS]
        primes = seal.CoeffModulus.Create(self.degree, bits)
        parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.CKKS)
        parameters.set_poly_modulus_degree(self.degree)
        parameters.set_coeff_modulus(primes)
        self.context = seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)
        if not self.context.parameters_set():
            raise CellwardError(f"{depth} multiplications in a row do not fit 128-bit security.")
        self.encoder = seal.CKKSEncoder(self.context)
        self.primes: list[int] = [prime.value() for prime in primes[:-1]]

        # With one scale for each level, ciphertexts of a level can always be added.
        data = self.context.first_context_data()
        self.ids, self.scales = [data.parms_id()], [2.0**_SCALE_BITS]
        for prime in self.primes[:0:-1]:
            data = data.next_context_data()
            self.ids.insert(0, data.parms_id())
            self.scales.insert(0, self.scales[0] ** 2 / prime)

    def blocks(self, rows: int) -> int:
        """Ciphertexts that one column of `rows` fills."""
        return -(-rows // self.slots)

    def load(self, empty: Any, data: bytes) -> Any:
        """Fill one of SEAL's objects. SEAL checks it against these parameters."""
        with _scratch() as path:
            try:
                path.write_bytes(unpacked(data, type(empty).__name__))
                empty.load(self.context, str(path))
            except (RuntimeError, ValueError, MemoryError):
                raise CellwardError("A key or ciphertext is damaged: send it again.") from None
        return empty

    def ciphertext(self, data: bytes, level: int) -> Ciphertext:
        loaded = self.load(seal.Ciphertext(), data)
        form = loaded.size(), loaded.parms_id(), loaded.scale, loaded.is_ntt_form()
        if form != (2, self.ids[level], self.scales[level], True):
            raise CellwardError("A ciphertext is not at the stage expected here: encrypt again.")
        return loaded


scheme_for = cache(Scheme)


def dump(thing: Any) -> bytes:
    with _scratch() as path:
        thing.save(str(path))
        return path.read_bytes()


@contextmanager
def _scratch() -> Iterator[Path]:
    """The bindings read and write only by path. On Linux it leads to memory, never to a disk."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("seal")) as memory:
            yield Path(f"/proc/self/fd/{memory.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "seal")
