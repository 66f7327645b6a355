"""A file that another program keeps up to date while the edge runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from cellward.errors import CellwardError

Content = TypeVar("Content")
LARGEST_LIST = 512 << 20
"""Bytes."""


class Followed(Generic[Content]):
    """`content` is that of the last version that could be read."""

    def __init__(self, path: Path, parse: Callable[[str], Content]) -> None:
        self._path, self._parse = path, parse
        self._version: tuple[int, ...] = ()
        self.content: Content
        self.refresh()

    def refresh(self) -> bool:
        """Whether the file has changed."""
        try:
            status = self._path.stat()
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            if version == self._version:
                return False
            if status.st_size > LARGEST_LIST:
                raise ValueError(f"it has more than {LARGEST_LIST:,} bytes.")
            self.content = self._parse(self._path.read_text("utf-8-sig"))
        except (OSError, ValueError, CellwardError) as error:
            raise CellwardError(f"{self._path} cannot be used: {error}") from None
        self._version = version
        return True
