import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.alerts import outbox, triage
from cellward.alerts.database import FORMAT, NotFound
from cellward.alerts.incidents import Explanation, Threat
from cellward.alerts.records import Filter, Rules, Silence, WatchList
from cellward.alerts.store import IncidentStore
from cellward.errors import CellwardError


def changes(events):
    return [(event.change, type(event.subject).__name__) for event in events]


def test_an_incident_is_told_when_it_opens_and_closes_not_as_it_grows(store, posted, incident):
    store.record([incident(alerts=40)])
    store.record([incident(alerts=50)])
    store.record(closed=[incident(alerts=60)])
    assert [(e.change, e.subject.alerts) for e in posted()] == [("opened", 40), ("closed", 60)]


@given(st.lists(st.integers(0, 3), max_size=12))
def test_a_replay_in_any_order_changes_nothing(tmp_path_factory, incident, replay):
    store = IncidentStore(tmp_path_factory.mktemp("store") / "incidents.sqlite")
    with store.database.writing() as db:
        outbox.add_reader(db, "test")
    crowd = [[incident(n, alerts=alerts, cell="1") for n in range(6)] for alerts in (40, 90, 400)]
    steps = [(crowd[0], ()), (crowd[1], ()), (crowd[2], ()), ((), crowd[2])]
    for step in steps:
        store.record(*step)
    store.set_state([incident().id], "false_positive", "ana")
    before = store.incidents(), store.campaigns(), store.status()
    for index in replay:
        store.record(*steps[index])
    assert (store.incidents(), store.campaigns(), store.status()) == before


def test_growth_keeps_the_analysts_state_and_what_others_filled_in(store, incident):
    why = Explanation(sentence="Uplink is high.", shares={"up": 1.0})
    threat = Threat(label="SYN flood", confidence=0.9)
    store.record([incident(cell="3", explanation=why)])
    store.set_state([incident().id], "acknowledged", "ana")
    store.record([incident(threat=threat)])
    store.record([incident(alerts=70)])
    kept = store.incident(incident().id)
    assert (kept.state, kept.alerts, kept.end) == ("acknowledged", 70, incident(alerts=70).end)
    assert (kept.cell, kept.explanation, kept.threat) == ("3", why, threat)


def test_an_incident_is_not_stored_without_its_event(store, posted, incident, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(triage, "post", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store.record([incident()])
    assert store.incidents().total == 0
    store.record([incident()])
    assert len(posted()) == 1


WRITER = """
import sys, pathlib
from cellward.alerts.incidents import Incident, moment
from cellward.alerts.store import IncidentStore
store = IncidentStore(pathlib.Path(sys.argv[1]))
for n in range(300):
    times = dict(start=moment(n), raised=moment(n), end=moment(n))
    store.record([Incident(id=str(n), entity=str(n), alerts=1, peak_score=1, **times)])
    print(n, flush=True)
"""


def test_kill_9_and_a_replay_leave_one_row_and_one_event_each(store, posted):
    command = [sys.executable, "-c", WRITER, store.database.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        for _ in range(20):
            assert writer.stdout.readline()
        writer.kill()
    assert store.incidents().total >= 20
    subprocess.run(command, check=True, capture_output=True)
    assert store.incidents().total == 300
    assert [event.subject.id for event in posted()] == [str(n) for n in range(300)]


def test_replicas_may_create_and_write_one_store_at_once(tmp_path, incident):
    def replica(_):
        store = IncidentStore(tmp_path / "shared.sqlite")
        for number in range(20):
            store.record([incident(number)])
        return store

    with ThreadPoolExecutor(6) as pool:
        stores = list(pool.map(replica, range(6)))
    assert stores[0].incidents().total == 20
    with stores[0].database.reading() as db:
        assert db.execute("SELECT count(*) FROM outbox").fetchone()[0] == 20


def test_a_newer_format_or_a_foreign_file_is_refused_untouched(store, tmp_path):
    with store.database.writing() as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(CellwardError, match="upgrade Cellward"):
        IncidentStore(store.database.path)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE other (x)")
    (tmp_path / "notes.txt").write_text("my notes\n" * 100)
    for path in (tmp_path / "other.db", tmp_path / "notes.txt"):
        before = path.read_bytes()
        with pytest.raises(CellwardError, match=path.name):
            IncidentStore(path)
        assert path.read_bytes() == before


def test_only_the_owner_can_read_the_store(store):
    assert stat.S_IMODE(store.database.path.stat().st_mode) == 0o600


def test_a_change_of_state_is_all_or_nothing_and_bears_a_name(store, incident):
    store.record([incident()])
    with pytest.raises(NotFound):
        store.set_state([incident().id, "absent"], "resolved", "ana")
    for state, actor in (("resolved", ""), ("done", "ana")):
        with pytest.raises(CellwardError):
            store.set_state([incident().id], state, actor)
    assert (store.incident(incident().id).state, store.history()) == ("open", [])


def test_filters_narrow_the_list_and_text_stays_text(store, incident):
    odd = "x' OR 1=1 --%"
    all_three = [incident(1, cell="a"), incident(2, 4000, 400), incident(3, 8000, entity=odd)]
    store.record(all_three[:2], all_three[2:])
    store.set_state([all_three[0].id], "acknowledged", "ana")

    def found(**fields):
        ids = [one.id for one in all_three]
        return [ids.index(one.id) for one in store.incidents(Filter(**fields)).incidents]

    assert found() == [2, 1, 0]
    assert found(states=["acknowledged"]) == found(cell="a") == found(search="0000001") == [0]
    assert found(severities=["high", "critical"]) == found(limit=1, offset=1) == [1]
    assert found(since=all_three[1].end, until=all_three[1].end) == [1]
    assert found(entity=odd) == found(search="%") == found(ongoing=False) == [2]
    assert found(search=store.incident(all_three[2].id).reference) == [2]
    assert store.incidents(Filter(limit=1)).total == 3


def test_many_subscribers_in_one_cell_at_one_time_become_one_campaign(store, posted, incident):
    apart = [incident(90, cell="b"), incident(91, at=5000, cell="a"), incident(92)]
    store.record(apart + [incident(n, at=n, cell="a") for n in range(4)])
    assert store.campaigns() == []
    for number in range(4, 20):
        store.record([incident(number, at=number, cell="a")])
    (campaign,) = store.campaigns()
    assert (campaign.cell, campaign.subscribers, campaign.severity) == ("a", 20, "high")
    assert [store.incident(one.id).campaign for one in apart] == [None] * 3
    told = [event.subject.subscribers for event in posted() if event.subject.id == campaign.id]
    assert told == [5, 8, 16]

    store.set_state([incident(0, at=0).id], "false_positive", "ana")
    store.set_state([campaign.id], "resolved", "ben")
    assert store.status().incidents == {"open": 3, "resolved": 19, "false_positive": 1}
    assert changes(posted())[-1] == ("closed", "Campaign")


def test_one_subscriber_alone_is_no_campaign(store, incident):
    store.record(closed=[incident(at=at, cell="a") for at in range(10)])
    assert store.campaigns() == []


def test_watch_lists_and_outside_indicators_move_the_severity(store, incident, clock):
    lists = [
        WatchList(name="lab", shift=-1, cells=["lab"]),
        WatchList(name="cameras", prefixes=["3557"]),
    ]
    store.configure(Rules(), lists)
    some = [incident(1, cell="lab"), incident(2, entity="35578211"), incident(3)]
    store.record(some)

    def severities():
        return [store.incident(one.id).severity for one in some]

    assert severities() == ["low", "high", "medium"]
    until = clock.now + timedelta(hours=1)
    named = [one.entity for one in some[1:]]
    store.watch(WatchList(name="feed", shift=3, subscribers=named, expires=until), "misp")
    assert severities() == ["low", "critical", "critical"]
    assert store.incident(some[2].id).reasons == ("watch-list feed (+3)",)
    clock.skip(hours=2)
    store.tidy()
    assert severities() == ["low", "high", "medium"]
    with pytest.raises(CellwardError, match="settings"):
        store.watch(WatchList(name="lab"), "misp")


def test_a_silence_holds_news_back_until_it_ends(store, posted, incident, clock):
    span = {"start": clock.now, "end": clock.now + timedelta(hours=1)}
    store.silence(Silence(cell="a", **span), "ana")
    store.record([incident(1, cell="a"), incident(2, cell="b")], [incident(3, cell="a")])
    assert [event.subject.id for event in posted()] == [incident(2).id]
    assert store.incidents(Filter(silenced=True)).total == 2
    clock.skip(hours=1)
    store.tidy()
    assert [event.subject.id for event in posted()] == [incident(1).id]
    assert store.silences() == []


def test_a_silence_never_holds_back_the_end_of_a_known_incident(store, posted, incident, clock):
    store.record([incident()])
    posted()
    span = {"start": clock.now, "end": clock.now + timedelta(hours=1)}
    store.silence(Silence(entity=incident().entity, **span), "ana")
    store.record([incident(alerts=400)])
    assert posted() == []
    store.record(closed=[incident(alerts=400)])
    assert [(e.change, e.earlier_severity) for e in posted()] == [("closed", "medium")]


def test_maintenance_goes_by_event_time_and_what_outlasts_it_is_told(store, posted, incident):
    start = incident().start
    store.silence(Silence(start=start, end=start + timedelta(minutes=5), maintenance=True), "ana")
    store.record([incident(n, cell="a") for n in range(6)])
    assert posted() == []
    store.record([incident(0, alerts=100, cell="a")])
    assert changes(posted()) == [("opened", "StoredIncident"), ("opened", "Campaign")]


def test_the_gravest_can_come_first_however_old(store, incident):
    store.record([incident(0, alerts=400), incident(1, at=60), incident(2, at=120)])
    for order, numbers in {"newest": "21", "gravest": "02"}.items():
        page = store.incidents(Filter(order=order, limit=2))
        assert "".join(one.entity[-1] for one in page.incidents) == numbers


def test_a_notice_is_told_once_until_it_is_cleared(store, posted):
    for _ in range(2):
        store.raise_notice("source silent", "No record for 60 s.")
    assert [notice.kind for notice in store.status().notices] == ["source silent"]
    for _ in range(2):
        store.clear_notice("source silent")
    assert changes(posted()) == [("opened", "Notice"), ("closed", "Notice")]


def test_a_notice_that_grows_graver_is_told_again(store, posted):
    for severity in ("high", "critical", "high"):
        store.raise_notice("drift", severity, severity)
    assert [notice.message for notice in store.status().notices] == ["critical"]
    assert [(one.change, one.earlier_severity) for one in posted()] == [
        ("opened", None),
        ("updated", "high"),
    ]


def test_retention_spares_ongoing_incidents_and_verdicts_longest(store, incident, clock):
    store.configure(Rules(keep_incidents=2, keep_days=30))
    store.record([incident(0)], [incident(n, cell="a") for n in range(1, 9)])
    store.set_state([incident(1).id], "resolved", "ana")
    store.tidy()
    assert {one.id for one in store.incidents().incidents} == {incident(0).id, incident(1).id}
    clock.skip(days=31)
    store.tidy()
    assert (store.incidents().total, store.campaigns(), store.history()) == (0, [], [])


def test_a_full_or_old_outbox_drops_the_oldest_and_counts_them(store, posted, incident, clock):
    store.configure(Rules(outbox_events=3, outbox_days=1))
    store.record([incident(n, at=n) for n in range(10)])
    store.tidy()
    assert [event.subject.id for event in posted()] == [incident(n, n).id for n in (7, 8, 9)]
    store.record([incident(10)])
    clock.skip(days=2)
    store.tidy()
    (sink,) = store.status().sinks
    assert (sink.delivered, sink.lost, sink.waiting) == (3, 8, 0)
    with store.database.reading() as db:
        assert db.execute("SELECT count(*) FROM outbox").fetchone()[0] == 0
