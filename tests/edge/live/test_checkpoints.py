"""The stored state: fencing, bounds, and what training and calibration are given."""

from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from cellward.alerts.database import utc_now
from cellward.alerts.verdicts import Verdict, rows_within
from cellward.edge.holdout import benign, held_out
from cellward.edge.live.archive import Archive
from cellward.edge.live.checkpoints import Checkpoint, Checkpoints, Fenced, Parcel
from cellward.edge.live.settings import Keep, Live
from cellward.edge.site import training_units
from cellward.errors import CellwardError
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode_points


@pytest.fixture
def checkpoints(tmp_path):
    return Checkpoints(tmp_path, {"keyed": True})


@pytest.fixture
def fill(checkpoints, network):
    """Stores the network's rows, without their labels, in ten checkpoints."""
    mapping = network.run.record.mapping.changed(label=None, declined=("label",))

    def run(tier=None, **keep):
        archive, claim = (
            Archive(checkpoints.database, mapping, Keep(**keep)),
            checkpoints.claim([0]),
        )
        for number, part in enumerate(network.parts(10)):
            rows = decode_points(part, mapping, Counter()).rows.drop(POSITION).with_columns(lane=0)
            tiers = {tier: rows} if tier else archive.divide(rows)
            checkpoints.save(Checkpoint(claim.owner, number, {0: {}}, None, tiers, [], True))
            archive.prune()
        return archive

    return run


def stored_rows(checkpoints):
    with checkpoints.database.reading() as db:
        return db.execute("SELECT total(size) FROM segments JOIN contents USING (id)").fetchone()[0]


def verdict(incident, attack):
    return Verdict(entity=incident.entity, start=incident.start, end=incident.end, attack=attack)


def test_a_replica_that_lost_one_lane_can_save_nothing(checkpoints):
    old = checkpoints.claim([0, 1])
    checkpoints.save(Checkpoint(old.owner, 1, {0: {"0": 5}, 1: {"1": 5}}, None, {}, [], False))
    assert checkpoints.claim([1]).positions == {1: {"1": 5}}
    parcel = Parcel("incidents", pl.DataFrame())
    with pytest.raises(Fenced):
        checkpoints.save(Checkpoint(old.owner, 2, {0: {"0": 9}, 1: {}}, None, {}, [parcel], False))
    assert checkpoints.claim([0]).positions == {0: {"0": 5}}
    assert checkpoints.oldest_parcel("incidents") is None


def test_state_of_another_layout_is_refused(checkpoints, tmp_path):
    with pytest.raises(CellwardError, match="keyed = true"):
        Checkpoints(tmp_path, {"keyed": False})


def test_training_gets_the_rows_of_a_file_with_confirmed_attacks_marked(fill, network):
    wanted, (first, second, *_) = network.scores.telemetry, network.incidents.values()
    found = fill().training([verdict(first, True), verdict(second, False)], 24)
    assert np.array_equal(found.values, wanted.values)
    assert np.array_equal(found.attack, rows_within(wanted, [verdict(first, True)], lead=23))
    assert found.attack.any()


def test_a_share_is_picked_by_a_secret_of_the_site_and_anew_each_day(tmp_path, network, clock):
    rows = pl.DataFrame({"entity": list(map(str, range(2000)))})

    def picked(site):
        (tmp_path / site).mkdir(exist_ok=True)
        database = Checkpoints(tmp_path / site, {}).database
        archive = Archive(database, network.run.record.mapping, Keep(share=0.5))
        return set(archive.divide(rows)["training"]["entity"])

    today, replica, elsewhere = picked("north"), picked("north"), picked("south")
    clock.advance(days=1)
    assert today == replica
    for other in (elsewhere, picked("north")):
        assert len(today & other) == pytest.approx(500, abs=150)


def test_one_odd_clock_does_not_end_the_warm_up(checkpoints, network):
    mapping, claim = network.run.record.mapping, checkpoints.claim([0])
    archive = Archive(checkpoints.database, mapping, Keep(warmup_minutes=5))
    rows = decode_points(network.rows, mapping, Counter()).rows.drop(POSITION).with_columns(lane=0)
    early = rows.filter(pl.col("time") < pl.min("time") + 60e6)
    odd = early.head(1).with_columns(pl.col("time") + 86_400 * 10**6)
    for number, (part, ready) in enumerate([(pl.concat([early, odd]), False), (rows, True)]):
        tiers = archive.divide(part)
        checkpoints.save(Checkpoint(claim.owner, number, {0: {}}, None, tiers, [], True))
        assert archive.ready() == ready


def test_a_clock_that_stands_still_does_not_stop_the_training(checkpoints, network):
    mapping, claim = network.run.record.mapping, checkpoints.claim([0])
    archive = Archive(checkpoints.database, mapping, Keep())
    rows = decode_points(network.rows, mapping, Counter()).rows.drop(POSITION).with_columns(lane=0)
    stuck = rows.with_columns(
        pl.int_range(pl.len()).cast(pl.Float32).alias("feature 0"),
        entity=pl.lit("stuck"),
        time=pl.min("time"),
    )
    tiers = archive.divide(pl.concat([rows, stuck]))
    checkpoints.save(Checkpoint(claim.owner, 0, {0: {}}, None, tiers, [], True))
    assert len(archive.training([], 24).time) == rows.height + 1


def test_an_edge_without_rows_trains_on_none_instead_of_declining(checkpoints, network):
    archive = Archive(checkpoints.database, network.run.record.mapping, Keep())
    rows = archive.training([], 24)
    assert not len(training_units(rows, benign(rows) & ~held_out(rows, 24), 24, "subscriber"))


def test_a_share_keeps_whole_subscribers_and_nothing_of_the_others(
    fill, network, checkpoints, clock, monkeypatch
):
    monkeypatch.setattr("secrets.token_hex", lambda size: "ab" * size)
    found = fill(share=0.5).training([], 24)
    assert 3 < len(found.subscribers) < 21
    own = network.rows.filter(pl.col("imeisv").is_in(found.subscribers))
    assert len(found.time) == own.height == stored_rows(checkpoints)


def test_too_many_rows_are_cut_and_then_not_trained_on(fill, checkpoints):
    archive = fill(rows=2000)
    assert 0 < stored_rows(checkpoints) <= 2000
    with pytest.raises(CellwardError, match=r"lower live\.keep\.share"):
        archive.training([], 24)


def test_rows_are_deleted_after_their_hours(fill, checkpoints):
    archive = fill()
    checkpoints.database.clock = lambda: utc_now() + timedelta(hours=2.1)
    archive.prune()
    assert (stored_rows(checkpoints), archive.ready()) == (0, False)


def test_verdicts_give_calibration_their_windows_days_later(fill, network, checkpoints):
    archive, (first, second, *_) = fill("incident"), network.incidents.values()
    checkpoints.database.clock = lambda: utc_now() + timedelta(days=3)
    archive.prune()
    verdicts, scores = [verdict(second, False), verdict(first, True)], network.scores
    for one, found in zip(verdicts, archive.judged(verdicts, network.run.model), strict=True):
        assert len(found)
        assert np.array_equal(
            found, scores.values[rows_within(scores.telemetry, [one])[scores.ends]]
        )
    assert first.entity in archive.around(first).subscribers


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "name a run"),
        ({"run": "r", "columns": {"features": ["a"]}}, "the run decides"),
        ({"run": "r", "dead_letters": "in"}, "of their own"),
        ({"run": "r", "dead_letter_bodies": True, "anonymise": {}}, "would undo"),
        ({"run": "r", "copy_to": "kafka://127.0.0.1:1/out"}, "copy_to"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, reason):
    with pytest.raises(CellwardError, match=reason):
        Live.checked(source="kafka://127.0.0.1:1/in", **fields)
