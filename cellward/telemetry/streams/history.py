"""All that a topic or a measurement holds, read like a file."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns, Mapping
from cellward.telemetry.messages import json_source, message_rows
from cellward.telemetry.reading import from_rows
from cellward.telemetry.rows import feature_columns
from cellward.telemetry.settling import settle
from cellward.telemetry.source import POSITION, Source, lazy_source
from cellward.telemetry.streams.decoding import Decoded, decode, decode_points
from cellward.telemetry.streams.places import Measurement, Stream, Topic, is_stream, stream_at
from cellward.telemetry.table import Telemetry

_SAMPLE = 5_000
"""The messages that settle a mapping."""
_PROBED = 100
"""The newest messages of each partition that the doctor tries."""
_PAGE_POINTS = 200_000
_DAY = 86_400 * 10**9
"""In nanoseconds, the longest page: InfluxDB 3 Core refuses queries over about three days."""

Chunk = list[bytes] | pl.DataFrame


def read_streams(urls: Sequence[str], columns: Columns | Mapping) -> Telemetry:
    """Read streams as one table. Nobody can mend a bad message, so it is counted and skipped."""
    if not all(map(is_stream, urls)):
        raise CellwardError("Files and streams cannot be read together: name one kind.")
    places = [stream_at(url) for url in urls]
    origin = ", ".join(map(str, places))
    chunks: Iterator[Chunk] = chain.from_iterable(
        _messages(place) if isinstance(place, Topic) else _points(place, columns.time)
        for place in places
    )
    if (first := next(chunks, None)) is None:
        raise CellwardError(f"{origin} is empty: check the name.")
    mapping = columns if isinstance(columns, Mapping) else settle(_sample(first, origin), columns)
    notes: Counter[str] = Counter()
    parts, example = [], None
    for chunk in chain([first], chunks):
        rows, refused = _decoded(chunk, mapping, notes)
        if refused:
            example = example or next(iter(refused.values())).rstrip(".")
            notes[f"bad messages or points skipped (the first: {example})"] += len(refused)
        parts.append(rows.drop(POSITION).cast({pl.String: pl.Categorical}))
    rows = pl.concat(parts)
    if example and rows.is_empty():
        raise CellwardError(f"{origin} has no usable row: {example}.")
    return from_rows(rows, origin, columns, mapping, notes)


def probe(place: Stream, mapping: Mapping) -> str:
    """Try some of a stream's messages, or say why an edge could not read them."""
    if isinstance(place, Topic):
        chunks = _messages(place, newest=_PROBED)
    else:
        chunks = _points(place, mapping.time)
    if (chunk := next(chunks, None)) is None:
        return f"{place} is empty"
    rows, refused = _decoded(chunk, mapping, Counter())
    if rows.is_empty():
        raise CellwardError(f"{place} has no usable row: {next(iter(refused.values()), 'none.')}")
    names = dict(zip(feature_columns(mapping), mapping.features, strict=True))
    absent = [name for column, name in names.items() if rows[column].is_null().all()]
    if len(absent) == len(names):
        raise CellwardError(f"{place} has none of the features: check their names.")
    empty = f"; no value of {', '.join(absent)}" if absent else ""
    return f"{place} gave {rows.height:,} rows and {len(refused):,} bad messages{empty}"


def _decoded(chunk: Chunk, mapping: Mapping, notes: Counter[str]) -> Decoded:
    if isinstance(chunk, list):
        return decode(chunk, mapping, notes)
    return decode_points(chunk, mapping, notes)


def _sample(chunk: Chunk, origin: str) -> Source:
    if isinstance(chunk, pl.DataFrame):
        return lazy_source(origin, chunk.lazy(), "point")
    readable = []
    for message in chunk[:_SAMPLE]:
        with suppress(CellwardError):
            readable += [message] if list(message_rows(message)) else []
    if not readable:
        raise CellwardError(f"{origin} begins with no JSON records: check the topic's name.")
    return json_source(origin, lambda: readable, "message")


def _messages(topic: Topic, newest: int | None = None) -> Iterator[Chunk]:
    """Up to the end that the topic has now, with no group and no commit."""
    from cellward.telemetry.streams.records import batch_consumer, fetch

    with closing(batch_consumer(topic)) as consumer, topic.explained():
        partitions = topic.partitions(consumer)
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        consumer.assign(partitions)
        for each in partitions if newest else ():
            firsts[each] = max(firsts[each], ends[each] - newest)
            consumer.seek(each, firsts[each])
        chunk, heard = list[bytes](), time.monotonic()
        while any((consumer.position(each, 0) or 0) < ends[each] for each in partitions):
            for partition, messages in fetch(consumer, 0.2).items():
                wanted = (messages.offset >= firsts[partition]) & (
                    messages.offset < ends[partition]
                )
                chunk += messages.value[wanted].tolist()
                if messages.offset.max(initial=0) >= ends[partition]:
                    consumer.pause(partition)
                heard = time.monotonic()
            if time.monotonic() - heard > topic.timeout_seconds:
                raise CellwardError(f"{topic} stopped answering before its end: try again.")
            if len(chunk) >= _SAMPLE or sum(map(len, chunk)) > 16 << 20:
                yield chunk
                chunk, heard = [], time.monotonic()
        if chunk:
            yield chunk


def _points(place: Measurement, time_column: str | None) -> Iterator[Chunk]:
    """In half-open ranges of time, since a page that ends at a count may end within one time."""
    from cellward.telemetry.streams.influx_client import Influx, nanoseconds, with_time_as

    with closing(Influx(place)) as influx:
        stop, span = nanoseconds(place.since), 60 * 10**9
        while (start := influx.first(stop, until := nanoseconds(place.until))) is not None:
            stop, count = min(start + span, until), 0
            for points in influx.points(start, stop):
                count += points.height
                yield with_time_as(points, time_column)
            span = max(span // 2, 1) if count > _PAGE_POINTS else min(span * 4, _DAY)
