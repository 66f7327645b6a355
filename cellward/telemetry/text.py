"""Text files, gzipped or not, in blocks of whole lines."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from cellward.errors import CellwardError
from cellward.telemetry.source import MAX_LINE

BLOCK = 8_000_000
"""Characters read at a time."""


def open_text(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        while line := _rest_of_line(file, path, 0):
            yield line


def blocks(path: Path, skip: int = 0) -> Iterator[str]:
    """The text after `skip` lines, cut at line ends outside quotes. Each block ends a line."""
    with open_text(path) as file:
        for _ in range(skip):
            _rest_of_line(file, path, 0)
        while block := file.read(BLOCK):
            parts = [block, _rest_of_line(file, path, len(block) - block.rfind("\n") - 1)]
            quotes = sum(part.count('"') for part in parts if '"' in part)
            beyond = 0
            # A quote that stays open ends the block too, and the parser names its line.
            while quotes % 2 and parts[-1] and beyond < MAX_LINE:
                parts.append(_rest_of_line(file, path, 0))
                quotes += parts[-1].count('"')
                beyond += len(parts[-1])
            block = "".join(parts)
            yield block if block.endswith("\n") else block + "\n"


def _rest_of_line(file: TextIO, path: Path, begun: int) -> str:
    line = file.readline(MAX_LINE + 1)
    if begun + len(line) > MAX_LINE:
        raise CellwardError(f"{path} has a line of more than {MAX_LINE:,} characters: split it.")
    return line
