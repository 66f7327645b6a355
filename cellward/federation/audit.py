"""An append-only log of rounds. Each line holds the digest of the one before it."""

import errno
import hashlib
import json
import os
import threading
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cellward.errors import CellwardError

AUDIT_LOG = "audit.jsonl"


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        with path.open("a+b") as file:
            file.seek(0)
            last = b"".join(deque(file, maxlen=1))
            if last and not last.endswith(b"\n"):
                file.write(b"\n")  # A crash tore this line. It stays, and the chain covers it.
        self._previous = _digest(last)

    def append(self, event: str, **fields: object) -> None:
        """The entry is on disk when this returns."""
        with self._lock, self._path.open("ab", buffering=0) as file:
            time = datetime.now(UTC).isoformat(timespec="milliseconds")
            entry = {"version": 1, "time": time, "event": event, **fields}
            line = json.dumps(entry | {"previous": self._previous}).encode()
            end = file.tell()
            try:
                if file.write(line + b"\n") <= len(line):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path))
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)  # The next entry would be glued to this one, and look edited.
                raise
            self._previous = _digest(line)


def entries(path: Path) -> Iterator[dict[str, Any]]:
    """The log's entries. Raises at the first one whose predecessor was changed or removed."""
    previous = _digest(b"")
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                entry = json.loads(line)
            except ValueError:
                pass
            else:
                if not isinstance(entry, dict) or entry.get("previous") != previous:
                    raise CellwardError(
                        f"{path} was edited at or before line {number}: "
                        "keep it as evidence and move it aside."
                    )
                yield entry
            previous = _digest(line)


def _digest(line: bytes) -> str:
    return hashlib.sha256(line.removesuffix(b"\n")).hexdigest()
