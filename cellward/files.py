"""Files and folders that appear whole or not at all, who may read them, and reading with a limit.

Whatever names subscribers, or holds telemetry or statistics without noise, must be `private`:
only its owner has access, whatever the umask. A draft is out of others' reach in any case.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cellward.errors import CellwardError

LARGEST_FILE = 8 << 20
"""Bytes of settings, a record, a roster or a key."""


def read_whole(path: Path, largest: int = LARGEST_FILE) -> bytes:
    """The file's content, unless it has more than `largest` bytes."""
    with path.open("rb") as file:
        # A pipe or a device tells no size.
        if path.stat().st_size <= largest and len(content := file.read(largest + 1)) <= largest:
            return content
    raise CellwardError(f"{path} has more than {largest:,} bytes: it is damaged or the wrong file.")


def make_private(*paths: Path) -> None:
    """Take all access to these files or folders from group and others.

    Left as they are: a sticky folder such as /tmp, and what only somebody else may change, such
    as the root of a Kubernetes volume.
    """
    for path in paths:
        with suppress(OSError):
            if not (mode := path.stat().st_mode) & stat.S_ISVTX:
                path.chmod(stat.S_IMODE(mode) & ~(stat.S_IRWXG | stat.S_IRWXO))


@contextmanager
def whole_file(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a draft to write; on success it is flushed to disk and replaces `path`."""
    if path.is_dir():
        raise CellwardError(f"{path} is a folder: name a file to write.")
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device such as /dev/stdout must be written, not replaced.
        return
    with _draft_of(path.resolve()) as draft:
        yield draft
        if private:
            make_private(draft)
        _flush(draft)
        draft.replace(path.resolve())
    _flush(path.resolve().parent)


@contextmanager
def whole_folder(path: Path, *, replace: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a draft folder that becomes `path` on success. Only `replace` removes an old one."""
    path = path.resolve()
    if not replace and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise CellwardError(f"{path} already exists: choose another folder.")
    with _draft_of(path) as draft:
        draft.mkdir(0o700 if private else 0o777)
        yield draft
        if replace and path.exists():
            path.rename(draft.with_name(f"{draft.name}.old"))
        draft.rename(path)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".draft-", dir=path.parent))
    try:
        yield scratch / path.name
    finally:
        shutil.rmtree(scratch)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
