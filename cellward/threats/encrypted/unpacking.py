"""SEAL's objects, decompressed within a bound. SEAL itself would unpack them to any size."""

import struct

import zstandard

from cellward.errors import CellwardError

LARGEST_RATIO = 2
"""Keys and ciphertexts are random numbers of at least 36 bits in 64, so none packs tighter."""

_HEADER = struct.Struct("<5sB2xQ")
"""Magic number and version; the kind of compression; bytes, with the header."""
_PLAIN, _ZSTANDARD = 0, 2
_WORD, _PARAMETERS = 8, 32
# The bytes of an object's own fields, before the objects within it.
_FIELDS = {"Ciphertext": 73, "SecretKey": 48}


def unpacked(data: bytes, kind: str) -> bytes:
    """The object of SEAL's class `kind` without compression. Damage raises `ValueError`."""
    try:
        version, compression, _ = _HEADER.unpack_from(data)
        largest = LARGEST_RATIO * len(data)
        with zstandard.ZstdDecompressor().stream_reader(data[_HEADER.size :]) as reader:
            body = reader.read(largest + 1)
        if len(body) > largest:
            raise CellwardError(
                f"A key or ciphertext unpacks to over {LARGEST_RATIO} times its size, "
                "which no real one does: make it again."
            )
        if compression != _ZSTANDARD:
            raise ValueError
        view = memoryview(body)
        if kind in _FIELDS:
            _require_plain(view[_FIELDS[kind] :], version)
        else:
            _require_plain_keys(view, version)
    except (struct.error, zstandard.ZstdError):
        raise ValueError from None
    return _HEADER.pack(version, _PLAIN, _HEADER.size + len(body)) + body


def _require_plain_keys(view: memoryview, version: bytes) -> None:
    """A list of lists of ciphertexts. Each object within may name a compression of its own."""
    lists, view = _count(view[_PARAMETERS:])
    for _ in range(lists):
        keys, view = _count(view)
        for _ in range(keys):
            key, view = _first(view, version)
            _require_plain(key[_FIELDS["Ciphertext"] :], version)


def _require_plain(objects: memoryview, version: bytes) -> None:
    """Coefficients, and perhaps a seed."""
    _, rest = _first(objects, version)
    if rest and _first(rest, version)[1]:
        raise ValueError


def _first(view: memoryview, version: bytes) -> tuple[memoryview, memoryview]:
    """The body of the uncompressed object with which `view` starts, and what follows it."""
    *form, size = _HEADER.unpack_from(view)
    if form != [version, _PLAIN] or not _HEADER.size <= size <= len(view):
        raise ValueError
    return view[_HEADER.size : size], view[size:]


def _count(view: memoryview) -> tuple[int, memoryview]:
    if (count := struct.unpack_from("<Q", view)[0]) > 1 << 15:  # Twice the largest ring.
        raise ValueError
    return count, view[_WORD:]
