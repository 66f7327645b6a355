"""Secrets in files of their own, so that settings can be shared."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cellward.errors import CellwardError
from cellward.files import read_whole

SHORTEST = 32


def read_secret(path: Path, shortest: int = SHORTEST) -> str:
    try:
        secret = read_whole(path).decode("ascii").strip()
    except (OSError, ValueError):
        secret = ""
    if len(secret) < shortest or not secret.isprintable():
        raise CellwardError(f"{path} must hold one line of {shortest} or more ASCII characters.")
    return secret


def own_secret(path: Path) -> str:
    """The secret in `path`, made on first use. Processes that race for it get the same one."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            print(secrets.token_hex(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return read_secret(path)
