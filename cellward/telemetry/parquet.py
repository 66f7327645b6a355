"""Parquet files, which are weighed before Polars unpacks them.

Polars tells no sizes and trusts each page's header, so those headers are read here first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
from thrift.protocol.TBase import TBase
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated
from thrift.Thrift import TException, TType
from thrift.transport.TTransport import TBufferedTransport, TFileObjectTransport

from cellward.errors import CellwardError
from cellward.telemetry.source import Source, lazy_source

ALWAYS_ALLOWED = 256 << 20
"""Unpacked bytes of a file, and of one batch's text."""
LARGEST_RATIO = 1000
"""Of unpacked to packed bytes, in a larger file. It is also the most that gzip reaches."""
_VALUE_BYTES = 4


def _struct(**fields: tuple[int, int, object]) -> list[Any]:
    """As much of a struct in parquet.thrift as is needed: (number, type, contents) by name."""
    spec: list[object] = [None] * (max(number for number, _, _ in fields.values()) + 1)
    for name, (number, kind, contents) in fields.items():
        spec[number] = number, kind, name, contents, None
    members = dict.fromkeys(fields) | {"thrift_spec": tuple(spec)}
    return [type("Struct", (TBase,), members), tuple(spec)]


_PAGE = _struct(unpacked=(2, TType.I32, None), packed=(3, TType.I32, None))
_CHUNK = _struct(
    values=(5, TType.I64, None),
    packed=(7, TType.I64, None),
    data_at=(9, TType.I64, None),
    dictionary_at=(11, TType.I64, None),
)
_COLUMN = _struct(chunk=(3, TType.STRUCT, _CHUNK))
_GROUP = _struct(columns=(1, TType.LIST, (TType.STRUCT, _COLUMN, False)), rows=(3, TType.I64, None))
_FOOTER = _struct(groups=(4, TType.LIST, (TType.STRUCT, _GROUP, False)))


def parquet_source(path: Path) -> Source:
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            unpacked = sum(_unpacked_sizes(file, size))
        except (TException, EOFError, TypeError, ValueError, OverflowError):
            raise CellwardError(f"{path} cannot be read: it is damaged or not Parquet.") from None
    if unpacked > max(ALWAYS_ALLOWED, LARGEST_RATIO * size):
        raise CellwardError(
            f"{path} unpacks to more than {LARGEST_RATIO:,} times its size: check or split it."
        )
    source = lazy_source(str(path), pl.scan_parquet(path.resolve(), glob=False))

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for batch in source.batches(wanted):
            # Rows share a dictionary's entry until they are parsed, and then each has a copy.
            if max(map(_text_bytes, batch)) > ALWAYS_ALLOWED:
                raise CellwardError(
                    f"{path} has more than {ALWAYS_ALLOWED >> 20} MiB of text in "
                    f"{batch.height:,} rows of one column: export it without that column."
                )
            yield batch

    return replace(source, batches=batches)


def _text_bytes(column: pl.Series) -> int:
    if column.dtype in (pl.Categorical, pl.Enum):
        entries, counts = column.alias("entry").value_counts()
        return int((entries.cast(pl.String).str.len_bytes().cast(pl.Int64) * counts).sum())
    return int(column.str.len_bytes().cast(pl.Int64).sum()) if column.dtype == pl.String else 0


def _unpacked_sizes(file: BinaryIO, size: int) -> Iterator[int]:
    """Bytes of each page, and of each chunk's values, since a page may hold long runs of them."""
    file.seek(max(size - 8, 0))
    tail = file.read()
    if tail[4:] != b"PAR1":
        raise ValueError
    footer, _ = _read(_FOOTER, file, size - 8 - int.from_bytes(tail[:4], "little"))
    left = size
    for group in footer.groups:
        for chunk in (column.chunk for column in group.columns):
            if chunk is None or chunk.packed < 0 or (left := left - chunk.packed) < 0:
                raise ValueError
            yield _VALUE_BYTES * max(chunk.values, group.rows, 0)
            at = chunk.dictionary_at or chunk.data_at
            end = at + chunk.packed
            while at < end:
                page, at = _read(_PAGE, file, at)
                if min(page.packed, page.unpacked) < 0:
                    raise ValueError
                yield page.unpacked
                at += page.packed


def _read(struct: list[Any], file: BinaryIO, at: int) -> tuple[Any, int]:
    """The struct that starts at the byte `at`, and where it ends."""
    if at < 0:
        raise ValueError
    file.seek(at)
    transport, found = TBufferedTransport(TFileObjectTransport(file)), struct[0]()
    found.read(TCompactProtocolAccelerated(transport, container_length_limit=1_000_000))
    return found, file.tell() - len(transport.cstringio_buf.read())
