import time

import pytest

from tests.edge.rig import Rig

NOON = 1_700_049_600
"""Of 15 November 2023, the day after the synthetic table's rows."""


@pytest.fixture
def rig(tmp_path, make_table):
    return Rig(tmp_path, make_table(subscribers=40, rows=60))


@pytest.fixture
def clock(monkeypatch):
    """The wall clock, which stands still until a test moves it."""

    class Clock:
        now = NOON

        def advance(self, days=0, hours=0):
            self.now += 86_400 * days + 3600 * hours

    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock
