"""A state folder whose SQLite files were deleted, emptied or replaced."""

import shutil
from pathlib import Path

import pytest

from cellward.alerts.service import LOCK, alerting
from cellward.alerts.settings import AlertSettings
from cellward.alerts.store import STORE, IncidentStore
from cellward.edge.live.checkpoints import FILE, Checkpoints
from cellward.edge.live.stores import check_stores, record_losses, watch_stores
from cellward.errors import CellwardError

FORMAT_1 = Path(__file__).parents[2] / "formats" / "1"


def start(state):
    """As an edge does. Gives its notices, and what it reports as its health."""
    record_losses(state)
    stream, trouble = Checkpoints(state, {}).database, None
    with alerting(AlertSettings(), state, "north") as store:
        try:
            watch_stores(store, stream)
        except CellwardError as error:
            trouble = str(error)
        notices = [one.kind for one in store.status().notices if one.kind.endswith("lost")]
    for database in (stream, store.database):
        while database._idle:  # The process ends.
            database._idle.pop().close()
    return notices, trouble


def replace_by_empty(path):
    other = path.parent.with_name("other")
    start(other)
    shutil.copy(other / path.name, path)


def truncate(path):
    path.write_bytes(b"")


@pytest.fixture
def released(tmp_path):
    """The folder of an edge of format 1 that has run."""
    state = shutil.copytree(FORMAT_1 / "edge-state", tmp_path / "state")
    shutil.copy(FORMAT_1 / STORE, state)
    (state / LOCK).touch()
    return state


def test_a_first_start_is_no_loss(tmp_path):
    assert check_stores(state := tmp_path / "state") == "none yet"
    assert not state.exists()
    assert start(state) == start(state) == ([], None)
    assert check_stores(state) == f"{STORE}, {FILE}"


def test_an_upgrade_is_no_loss(released):
    assert check_stores(released)
    assert start(released) == start(released) == ([], None)
    assert IncidentStore(released / STORE).incidents().total == 2


@pytest.mark.parametrize("name", [STORE, FILE])
@pytest.mark.parametrize(
    ("upgraded", "damage"),
    [
        (True, Path.unlink),
        (True, truncate),
        (True, replace_by_empty),
        (False, Path.unlink),
        (False, truncate),
    ],
)
def test_a_loss_is_reported_until_the_operator_accepts_it(released, name, upgraded, damage):
    if upgraded:
        start(released)
    damage(released / name)
    for _ in range(2):
        with pytest.raises(CellwardError, match=f"{name} was deleted.*restore.*delete") as doctor:
            check_stores(released)
        assert start(released) == ([f"{name} lost"], str(doctor.value))
    (released / name).with_suffix(".id").unlink()
    assert start(released) == ([], None)


def test_a_store_from_a_backup_ends_the_report(released):
    start(released)
    backup = (released / STORE).rename(released.with_name("backup"))
    assert start(released)[0] == [f"{STORE} lost"]
    backup.replace(released / STORE)
    assert start(released) == ([], None)


def test_the_stream_state_may_be_deleted_on_purpose_with_its_id(released):
    start(released)
    for name in (FILE, "stream.id"):
        (released / name).unlink()
    assert check_stores(released) == STORE
    assert start(released) == ([], None)


def test_the_log_that_a_crash_left_does_not_hide_a_replacement(released):
    start(released)
    store = IncidentStore(released / STORE)
    store.raise_notice("drift", "Written to the log, as the edge's status always is.")
    crashed = shutil.copytree(released, released.with_name("crashed"))
    assert (crashed / f"{STORE}-wal").stat().st_size
    replace_by_empty(crashed / STORE)
    with pytest.raises(CellwardError, match=f"{STORE} was deleted"):
        check_stores(crashed)
