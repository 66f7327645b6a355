"""Kafka's four compressions, undone only up to a limit. kafka-python itself has none."""

import gzip
import io
from collections.abc import Iterator

import lz4.frame
import zstandard
from cramjam import snappy
from kafka.record.default_records import DefaultRecordBatch as Codecs

_SNAPPY_BLOCKS = b"\x82SNAPPY\0"
"""Java's producers begin with this and two versions, and put its length before each block."""


def unpacked(data: bytes, codec: int, largest: int) -> bytes | None:
    """None if there are more than `largest` bytes."""
    match codec:
        case Codecs.CODEC_GZIP:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(largest + 1)
        case Codecs.CODEC_LZ4:
            data = lz4.frame.LZ4FrameFile(io.BytesIO(data)).read(largest + 1)
        case Codecs.CODEC_ZSTD:
            reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            data = reader.read(largest + 1)
        case Codecs.CODEC_SNAPPY:
            blocks = list(_snappy_blocks(data))
            if sum(map(snappy.decompress_raw_len, blocks)) > largest:
                return None
            data = b"".join(bytes(snappy.decompress_raw(block)) for block in blocks)
    return data if len(data) <= largest else None


def _snappy_blocks(data: bytes) -> Iterator[bytes]:
    if not data.startswith(_SNAPPY_BLOCKS):
        yield data
        return
    framed = io.BytesIO(data[16:])
    while length := framed.read(4):
        yield framed.read(int.from_bytes(length))
