import csv
import io
import shutil
import socket
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import cellward
from cellward import CellwardError
from cellward.alerts.records import Action, Filter, ReplicaStatus, Status
from cellward.federation.audit import AuditLog
from cellward.studies import metrics
from cellward.studies.run import Run
from cellward.studies.workspace.chronicle import read_chronicle
from cellward.studies.workspace.desks import Desks, incidents_over_time
from cellward.studies.workspace.health import health, in_plain_words
from cellward.studies.workspace.opening import THIS_RUN, Workspace
from cellward.studies.workspace.sources import Sources, dial
from cellward.studies.workspace.spreadsheet import history_csv, incidents_csv
from cellward.studies.workspace.sweep import Sweep
from cellward.studies.workspace.thresholds import apply_threshold, setting_of


@pytest.fixture
def sources(trained, attacked_csv, tmp_path):
    return Sources(run=shutil.copytree(trained.folder, tmp_path / "run"), data=(str(attacked_csv),))


@pytest.fixture
def deaf():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def move_threshold(workspace, value):
    model = workspace.model()
    sweep = workspace.scored(workspace.table, model).sweep()
    setting = setting_of(workspace, workspace.desks(), model, sweep)
    apply_threshold(workspace, setting, sweep, value, "ada")


def test_work_survives_a_restart_and_any_threshold(sources, trained):
    workspace = Workspace(sources)
    cases = workspace.desks().everything(Filter())
    assert len(cases) >= 4
    workspace.desks().set_state(cases[:1], "resolved", "ada")
    move_threshold(workspace, 1e9)
    (left,) = Workspace(sources).desks().everything(Filter())
    assert (left.incident.id, left.incident.state) == (cases[0].incident.id, "resolved")
    move_threshold(workspace, trained.threshold.value)
    assert Run.open(sources.run).threshold == trained.threshold
    again = Workspace(sources).desks().everything(Filter())
    assert [case.incident.id for case in again] == [case.incident.id for case in cases]


def test_thresholds_by_cell_give_the_incidents_of_score_and_outlast_the_slider(sources, trained):
    factors = {"0": 1e3, "1": 0.5}
    trained.threshold.changed(factors=factors).save(sources.run / "local" / "threshold.json")
    workspace = Workspace(sources)
    cases = workspace.desks().everything(Filter())
    found = {one.id for one in cellward.score(sources.run, sources.data).incidents}
    assert found == {case.incident.id for case in cases}
    assert found != {one.id for one in cellward.score(trained, sources.data).incidents}
    case = next(case for case in cases if case.incident.cell == "1")
    assert workspace.context(*case).threshold == trained.threshold.value / 2
    move_threshold(workspace, 9.0)
    assert Run.open(sources.run).threshold.factors == factors


def test_the_export_has_every_comment_however_long_the_record(sources):
    desks = Workspace(sources).desks()
    first, *others = desks.everything(Filter())
    desks.set_state([first], "resolved", "ada", "a flood")
    for _ in range(1000 // len(others) + 1):
        desks.set_state(others, "acknowledged", "bob")
    desks.edges[THIS_RUN].comment(first.incident.id, "=blocked", "bob")
    exported = incidents_csv([first, *others], desks.record()).decode("utf-8-sig")
    comments = [row["comments"] for row in csv.DictReader(io.StringIO(exported))]
    assert comments == ["ada: a flood\nbob: =blocked"] + [""] * len(others)
    assert desks.next_waiting(first.incident.id).incident.id == others[0].incident.id
    assert desks.next_waiting(others[-1].incident.id).incident.id == others[0].incident.id
    assert desks.next_waiting(others[0].incident.id).incident.id == others[1].incident.id


def test_a_run_takes_another_label_and_no_other_column(sources, make_table, tmp_path):
    make_table(attackers=1).rename({"label": "Scenario"}).write_csv(tmp_path / "data.csv")
    named = sources.changed(data=(str(tmp_path / "data.csv"),), columns={"label": "Scenario"})
    assert Workspace(named).table.telemetry.attack.sum() == 80
    with pytest.raises(CellwardError, match="knows its columns"):
        Workspace(sources.changed(columns={"entity": "cell"}))


def test_a_run_without_its_data_keeps_its_incidents(sources):
    before = Workspace(sources).desks().everything(Filter())
    bare = Workspace(sources.changed(data=()))
    assert bare.table is None
    assert bare.desks().everything(Filter()) == before
    assert bare.context(*before[0]) is None


def test_an_unreachable_edge_hides_no_other_and_takes_no_action(sources, deaf, tmp_path):
    (tmp_path / "token").write_text("t" * 32)
    far = dial((f"http://{deaf}?name=far&token_file={tmp_path / 'token'}",))
    desks = Desks(Workspace(sources).edges | far)
    cases = desks.queue(Filter()).cases
    assert {case.edge for case in cases} == {THIS_RUN}
    assert "check that it runs" in desks.troubles["far"]
    with pytest.raises(CellwardError, match="Nothing changed at far"):
        desks.set_state([cases[1]._replace(edge="far"), cases[0]], "resolved", "ada")
    assert [verdict.entity for verdict in desks.verdicts()] == [cases[0].incident.entity]
    assert incidents_over_time(cases, None).values.sum(axis=0).max() == 4


def test_an_unreachable_stream_is_reported_and_stops_nothing(deaf):
    workspace = Workspace(Sources(data=(f"influxdb://{deaf}/db/kpis",)))
    deadline = time.monotonic() + 60
    while workspace.table is None and not workspace.feed.trouble and time.monotonic() < deadline:
        time.sleep(0.02)
    assert "check that InfluxDB runs" in workspace.feed.trouble


def test_a_sweep_agrees_with_the_evaluation(trained, make_table, tmp_path):
    make_table(300, attackers=80).write_csv(tmp_path / "data.csv")
    scores = cellward.score(trained, tmp_path / "data.csv")
    noisy = scores.values + np.random.default_rng(0).normal(
        0, scores.values.std(), len(scores.ends)
    )
    values, attack = noisy.astype(np.float32), scores.telemetry.attack[scores.ends]
    sweep = Sweep(scores.telemetry, scores.ends, values, 12)
    assert len(sweep.summary.scores) < len(values) / 2
    for threshold in (float(values[7]), np.nextafter(float(values[7]), -np.inf), *sweep.spaced(6)):
        exact = metrics.window_metrics(attack, values, values > np.float64(threshold))
        counts = sweep.confusion(threshold)
        assert (counts.recall, counts.false_positive_rate) == (
            exact.recall,
            exact.false_positive_rate,
        )
    assert sweep.areas == pytest.approx((exact.roc_auc, exact.average_precision), abs=1e-3)

    raised = Sweep(scores.telemetry, scores.ends, scores.values, 12).raised(trained.threshold.value)
    assert raised.incidents == len(scores.incidents)
    assert raised.incidents - raised.false == 80
    assert raised.per_day == pytest.approx(raised.incidents * 86_400 / (188 * 5))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@A", " =1", "\t=1", "a;=1", "a\n=1", 'a;"=1']
)
@pytest.mark.parametrize("separator", [",", ";"])
def test_no_exported_cell_can_start_a_formula(text, separator):
    action = Action(at=datetime.now(UTC), actor=text, action="comment", subject="a", comment=text)
    exported = history_csv([action]).decode("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(exported), delimiter=separator) for cell in row]
    assert not any(cell.strip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert next(csv.DictReader(io.StringIO(exported)))["comment"].replace("'", "") == text


def test_the_chronicle_tells_who_was_rejected_and_refuses_an_edited_log(tmp_path):
    log = AuditLog(path := tmp_path / "audit.jsonl")
    log.append("training", edges=["a", "b", "c"])
    log.append("declined", round=0, edge="c", reason="budget")
    log.append("summed", round=0, edges=["a"], rejected={"b": "too long"})
    log.append("aborted", round=1, reason="a trustee is down")
    assert read_chronicle(path).rounds == {
        0: {"a": "took part", "b": "rejected", "c": "declined"},
        1: dict.fromkeys("abc", "round aborted"),
    }
    path.write_text(path.read_text().replace("too long", "fine"))
    with pytest.raises(CellwardError, match="was edited"):
        read_chronicle(path)


def test_a_replica_that_fell_silent_is_not_healthy():
    now = datetime.now(UTC)
    replica = ReplicaStatus(replica="one", at=now, lag_seconds=3)
    status = Status(replicas=[replica], sinks=[], notices=[], incidents={})
    assert not health("north", status, now).troubles
    late = health("north", status, now + timedelta(minutes=10))
    assert "No replica reports" in late.troubles[0]
    assert late.lag_seconds is None


def test_the_plain_words_never_promise_more_than_epsilon_does():
    assert "at most 74 times in 100" in in_plain_words(1, "subscriber")
    assert "almost always" in in_plain_words(8, "subscriber")
    assert "protected far less" in in_plain_words(1, "window")
