import numpy as np
import pytest

from cellward.alerts.context import MAX_POINTS, context_of
from cellward.alerts.incidents import Incident, moment
from cellward.alerts.verdicts import confirmed_attacks, labelled
from cellward.detector.architecture import Architecture
from cellward.detector.model import Model
from cellward.detector.threshold import Aim, fit_threshold
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame
from cellward.telemetry.windows import window_ends


@pytest.fixture
def telemetry(make_table):
    return read_frame(make_table(subscribers=9, attackers=1).drop("label"), Columns())


def spanning(telemetry, first, last):
    start, end = moment(int(telemetry.time[first])), moment(int(telemetry.time[last]))
    entity = telemetry.subscribers[telemetry.subscriber[first]]
    return Incident(
        id=str(first), entity=entity, start=start, raised=start, end=end, alerts=9, peak_score=1
    )


def test_only_confirmed_attacks_leave_training_with_their_first_window(store, telemetry):
    spans = [(60, 139), (203, 210), (450, 470), (650, 670), (850, 870)]
    store.record(closed=[spanning(telemetry, *span) for span in spans])
    store.set_state(["60", "203"], "resolved", "ana")
    store.set_state(["450"], "false_positive", "ana")
    store.set_state(["650"], "acknowledged", "ana")
    rows = np.flatnonzero(confirmed_attacks(telemetry, store.verdicts(), window=12))
    assert rows.tolist() == [*range(49, 140), *range(200, 211)]


def test_verdicts_move_the_next_threshold_above_a_false_positive(store, telemetry):
    scores = np.zeros(len(telemetry.time), np.float32)
    scores[60:140], scores[450:460] = 9, 5
    store.record(closed=[spanning(telemetry, 60, 139), spanning(telemetry, 450, 459)])

    def threshold():
        attack = labelled(telemetry, store.verdicts()).attack
        return fit_threshold(scores[~attack], scores[attack], Aim(rule="youden")).value

    store.set_state(["60", "450"], "resolved", "ana")
    assert 0 < threshold() < 5
    store.set_state(["450"], "false_positive", "ana")
    assert 5 < threshold() < 9


def test_a_verdict_overrides_a_label_only_within_its_span(store, make_table):
    telemetry = read_frame(make_table(subscribers=2, attackers=1), Columns())
    store.record(closed=[spanning(telemetry, 60, 99)])
    store.set_state(["60"], "false_positive", "ana")
    assert np.flatnonzero(labelled(telemetry, store.verdicts()).attack).tolist() == [
        *range(100, 140)
    ]


def untrained(telemetry):
    features = telemetry.mapping.features
    architecture = Architecture(features=len(features), window=12, encoder=(4,), decoder=(4,))
    return Model(features, architecture, architecture.initial_weights(0))


def test_the_context_holds_the_models_scores_and_the_cells_other_subscribers(telemetry):
    model = untrained(telemetry)
    context = context_of(spanning(telemetry, 60, 139), telemetry, model, 1.5)
    scores = model.score(telemetry.values, window_ends(telemetry, 12))
    assert context.scores[:11] == [None] * 11
    assert context.scores[11:] == pytest.approx(scores[:189].tolist(), rel=1e-5)
    assert context.peer_count == 5  # Two share the cell at first, and three move in later.
    assert max(context.peers["up"].high) < 1e4 < max(context.actual["up"])
    absent = spanning(telemetry, 60, 139).changed(entity="nobody")
    assert context_of(absent, telemetry, model, 1.5) is None


def test_a_long_context_is_thinned_and_keeps_its_highest_score(make_table):
    telemetry = read_frame(make_table(subscribers=1, rows=9000, attackers=1), Columns())
    model = untrained(telemetry)
    context = context_of(spanning(telemetry, 0, 8999), telemetry, model, 1.5)
    assert (len(context.times), context.peer_count) == (MAX_POINTS, 0)
    highest = model.score(telemetry.values, window_ends(telemetry, 12)).max()
    assert max(score for score in context.scores if score is not None) == highest
