import os
from types import SimpleNamespace

import pytest

from cellward.edge.restoring import RESTORED, Unspent, trains_from
from cellward.privacy.ledger import BudgetSpent
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame

HOUR = 1_700_002_800
"""The start of one, 2,800 s into the table."""


def test_a_restored_edge_trains_only_on_periods_that_begin_later(tmp_path, make_table):
    telemetry = read_frame(make_table(subscribers=2, rows=600), Columns())

    def read():
        return Unspent(SimpleNamespace(read=lambda: telemetry), trains_from(tmp_path, 1)).read()

    assert read() is telemetry
    (tmp_path / RESTORED).touch()
    os.utime(tmp_path / RESTORED, (0, HOUR - 1))
    assert (read().time.min(), len(read().time)) == (HOUR * 10**6, 2 * 40)
    os.utime(tmp_path / RESTORED, (0, HOUR))
    with pytest.raises(BudgetSpent, match="restored"):
        read()
