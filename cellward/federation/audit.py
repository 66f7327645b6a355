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
_VERSION = 1


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        with path.open("a+b") as file:
            file.seek(0)
            last = b"".join(deque(file, maxlen=1))
            _entry(last, path)
            if last and not last.endswith(b"\n"):
                file.write(b"\n")  # A crash tore this line. It stays, and the chain covers it.
        self._previous = _digest(last)

    def append(self, event: str, **fields: object) -> None:
        """The entry is on disk when this returns."""
        with self._lock, self._path.open("ab", buffering=0) as file:
            time = datetime.now(UTC).isoformat(timespec="milliseconds")
            entry = {"version": _VERSION, "time": time, "event": event, **fields}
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


def entries(path: Path, *, verify: bool = True) -> Iterator[dict[str, Any]]:
    """The log's entries. `verify` raises at the first whose predecessor was changed or removed."""
    previous = _digest(b"")
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if (entry := _entry(line, path)) is not None:
                if verify and entry.get("previous") != previous:
                    raise CellwardError(
                        f"{path} was edited at or before line {number}: "
                        "keep it as evidence and move it aside."
                    )
                yield entry
            previous = _digest(line)


def _entry(line: bytes, path: Path) -> dict[str, Any] | None:
    """None for a line that a crash tore."""
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    if not isinstance(entry, dict):
        return {}
    if entry.get("version", _VERSION) != _VERSION:
        raise CellwardError(f"{path} has a later format than {_VERSION}: upgrade Cellward.")
    return entry


def _digest(line: bytes) -> str:
    return hashlib.sha256(line.removesuffix(b"\n")).hexdigest()
