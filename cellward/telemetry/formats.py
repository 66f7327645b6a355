"""Which reader a file needs."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry.delimited import csv_source
from cellward.telemetry.influx import annotated_source
from cellward.telemetry.messages import json_source
from cellward.telemetry.source import MAX_LINE, Source
from cellward.telemetry.text import lines, open_text

HEAD_LINES = 50
_HEAD_CHARACTERS = 130_000  # Just below the longest field that the csv module takes.


def file_source(path: Path) -> Source:
    with read_errors(path):
        return _opened(Path(path))


def _opened(path: Path) -> Source:
    if not path.is_file():
        cause = "is not a plain file" if path.exists() else "does not exist"
        raise CellwardError(f"{path} {cause}: name a CSV, Parquet or JSON lines file.")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if path.suffix.lower() in (".parquet", ".pq"):
        from cellward.telemetry.parquet import parquet_source

        return parquet_source(path)
    with open_text(path) as file:
        text = file.read(_HEAD_CHARACTERS)
    if not text.strip():
        raise CellwardError(f"{path} is empty: export it again.")
    if text.lstrip().partition("\n")[0].strip() in ("[", "{"):  # One indented document.
        with open_text(path) as file:
            document = [file.read(MAX_LINE + 1)]
        return json_source(str(path), lambda: document, "document")
    if suffixes & {".json", ".jsonl", ".ndjson"} or text.lstrip().startswith("{"):
        return json_source(str(path), lambda: lines(path), "line")
    head = text.split("\n")[:HEAD_LINES]
    return annotated_source(path, head) or csv_source(path, head)


@contextmanager
def read_errors(origin: object) -> Iterator[None]:
    """Turn what a library says about a damaged table into one line."""
    try:
        yield
    except UnicodeDecodeError:
        raise CellwardError(
            f"{origin} is not UTF-8 text: save it as UTF-8, or end its name in .gz or .parquet "
            "if it is one of those."
        ) from None
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise CellwardError(f"{origin} cannot be read: {cause}") from None
