"""Notices that one of a live edge's SQLite files was deleted, emptied or replaced.

Each file holds a random id, and a file beside it repeats that id. An edge whose two ids differ
goes on detecting, and reports the loss until the operator restores the store or deletes the copy.
"""

import secrets
from pathlib import Path

from cellward.alerts.database import Database, stored_id
from cellward.alerts.service import LOCK
from cellward.alerts.store import STORE, IncidentStore
from cellward.edge.live.checkpoints import FILE
from cellward.errors import CellwardError
from cellward.files import read_whole, whole_file

_CONTENTS = {
    STORE: "incidents, verdicts, silences, subscriptions and undelivered events",
    FILE: "offsets, open windows, rows for training and undelivered incidents",
}


def check_stores(state: Path) -> str:
    """For `cellward doctor`: raises if a store in the state folder is lost. It changes nothing."""
    if lost := [path for name in _CONTENTS if _is_lost(path := state / name)]:
        raise CellwardError(" ".join(map(_loss, lost)))
    return ", ".join(name for name in _CONTENTS if (state / name).exists()) or "none yet"


def record_losses(state: Path) -> None:
    """Call this before the stores are opened, which makes a missing one anew."""
    for path in [state / name for name in _CONTENTS if _is_lost(state / name)]:
        if not _id_file(path).exists():
            _write_id(path, "lost")


def watch_stores(store: IncidentStore, stream: Database) -> None:
    """Register a store that has no copy of its id, and raise or clear the notices of a loss."""
    for database in (store.database, stream):
        if not _id_file(database.path).exists():
            _write_id(database.path, database.identify(secrets.token_hex(16)))
    for path in (store.database.path, stream.path):
        if _is_lost(path):
            message = f"The edge has lost its {_CONTENTS[path.name]}: run `cellward doctor`."
            store.raise_notice(f"{path.name} lost", message, "critical")
        else:
            store.clear_notice(f"{path.name} lost")
    check_stores(stream.path.parent)


def _is_lost(path: Path) -> bool:
    if _id_file(path).exists():
        return stored_id(path) != read_whole(_id_file(path)).decode(errors="replace").strip()
    # Earlier versions wrote no ids, but made the lock only once they had both stores.
    earlier = (path.parent / LOCK).exists() and not any(
        _id_file(path.parent / name).exists() for name in _CONTENTS
    )
    return earlier and not (path.exists() and path.stat().st_size)


def _loss(path: Path) -> str:
    return (
        f"{path} was deleted, emptied, damaged or replaced, so the edge's {_CONTENTS[path.name]} "
        "are lost: stop the edge and restore its state folder from a backup, or, to go on without "
        f"them, restart the edge and then delete {_id_file(path).name} in that folder."
    )


def _id_file(path: Path) -> Path:
    return path.with_suffix(".id")


def _write_id(path: Path, id: str) -> None:
    with whole_file(_id_file(path)) as draft:
        draft.write_text(id + "\n", encoding="ascii")
