import pytest

from cellward.errors import CellwardError
from cellward.federation.audit import AuditLog, entries


@pytest.fixture
def path(tmp_path):
    for round in range(3):
        AuditLog(tmp_path / "log").append("summed", round=round, reason="two\nlines")
    return tmp_path / "log"


def test_the_log_goes_on_after_a_restart_and_after_a_torn_line(path):
    before = path.read_bytes() + b'{"version": 1, "ti'
    path.write_bytes(before)
    AuditLog(path).append("summed", round=3)
    assert path.read_bytes().startswith(before)
    assert [entry["round"] for entry in entries(path)] == [0, 1, 2, 3]


def test_a_log_of_a_later_version_is_neither_read_nor_added_to(path):
    path.write_text(later := path.read_text().replace('"version": 1', '"version": 2'))
    for use in (lambda: list(entries(path)), lambda: AuditLog(path)):
        with pytest.raises(CellwardError, match="later format"):
            use()
    assert path.read_text() == later


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: lines[1:],
        lambda lines: [lines[0], lines[2]],
        lambda lines: [lines[0], lines[1].replace('"round": 1', '"round": 7'), lines[2]],
        lambda lines: [lines[0], "garbage", lines[2]],
    ],
)
def test_a_changed_or_removed_line_is_noticed(path, edit):
    path.write_text("\n".join(edit(path.read_text().splitlines())) + "\n")
    with pytest.raises(CellwardError, match="was edited"):
        list(entries(path))
