"""What sinks can link, and what they learn of other subscribers."""

import hashlib
import json
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from cellward.alerts.drift import DRIFT, Drift
from cellward.alerts.incidents import Explanation, Threat, micros
from cellward.alerts.service import PSEUDONYM_KEY
from cellward.alerts.settings import AlertSettings
from cellward.alerts.store import STORE, IncidentStore
from cellward.errors import CellwardError
from cellward.privacy.pseudonyms import Pseudonyms
from cellward.privacy.secret import read_secret

DAY = 86_400
KINDS = ["webhook", "alertmanager", "stix"]
TOKEN = r"[0-9a-f]{8}[0-9a-f-]{12,}"


@pytest.fixture
def heard(edge, receiver, eventually):
    """Runs an edge on the test's folder, and gives what its sink gets until `act` is delivered."""

    def run(act, kind="webhook", identities="pseudonym", **settings):
        far = receiver()
        sink = {"kind": kind, "name": "soc", "url": far.url, "identities": identities}
        with edge(sinks=[sink], **settings) as store:
            act(store)
            eventually(lambda: not any(one.waiting for one in store.status().sinks))
        return far.bodies

    return run


def entities(bodies):
    return [body["incident"]["entity"] for body in bodies if body["kind"] == "incident"]


@pytest.mark.parametrize("kind", KINDS)
def test_no_name_or_id_links_a_subscribers_incidents_of_two_days(heard, incident, kind):
    def tokens(number, at):
        def act(store):
            store.record([incident(number, at)])
            store.record(closed=[incident(number, at)])

        return set(re.findall(TOKEN, json.dumps(heard(act, kind))))

    today, tomorrow, stranger = tokens(1, 0), tokens(1, DAY), tokens(2, 0)
    assert today - stranger
    assert today & tomorrow <= stranger


@pytest.mark.parametrize("kind", KINDS)
def test_the_phase_of_a_devices_reports_is_not_sent(heard, incident, kind):
    crowd = [incident(number, 0.123457, cell="7") for number in range(5)]
    sent = json.dumps(heard(lambda store: store.record(crowd), kind))
    assert "campaign" in sent
    assert ".123457" not in sent
    assert hashlib.sha256(f"{micros(crowd[0].raised)} 7".encode()).hexdigest()[:19] not in sent


def test_an_incident_keeps_its_pseudonym_past_midnight_and_under_a_new_setting(heard, incident):
    late = DAY // 2 - 600
    opened = heard(lambda store: store.record([incident(at=late)]))
    grown = heard(lambda store: store.record([incident(at=late, alerts=400)]), rotate_days=7)
    closed = heard(lambda store: store.record([], [incident(at=late, alerts=400)]), rotate_days=0)
    (name,) = entities(opened)
    assert entities(grown) == entities(closed) == [name]
    later = [incident(at=DAY), incident(at=900 * DAY)]
    (lasting,) = set(entities(heard(lambda store: store.record(later), rotate_days=0)))
    assert lasting != name


def test_a_rotation_of_under_an_hour_is_refused():
    with pytest.raises(CellwardError, match="an hour or more"):
        AlertSettings.checked(rotate_days=0.01)


@pytest.mark.parametrize("days", [None, 7])
def test_a_store_of_format_1_ends_its_incidents_under_their_names_and_without_explanations(
    heard, tmp_path, incident, days
):
    (state := tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).parents[2] / "formats" / "1" / STORE, state)
    stored = IncidentStore(state / STORE).incidents().incidents
    new = incident(entity=stored[0].entity)
    bodies = heard(lambda store: store.record([new]), **{"rotate_days": days} if days else {})
    key = read_secret(state / PSEUDONYM_KEY)
    before, now = Pseudonyms(key, days and timedelta(days)), Pseudonyms(key, timedelta(days or 1))
    *queued, last = entities(bodies)
    assert set(queued) == {before.of(one.entity, one.start) for one in stored}
    assert last == now.of(new.entity, new.start)
    assert all("times the usual" in one.explanation.sentence for one in stored)
    assert "times the usual" not in json.dumps(bodies)


@pytest.mark.parametrize("identities", ["pseudonym", "raw"])
@pytest.mark.parametrize("kind", KINDS)
def test_numbers_that_were_learnt_without_noise_stay_in_the_store(
    heard, incident, kind, identities
):
    one = incident(
        peak_score=4.3219,
        explanation=Explanation(sentence="Up is 90 times the usual.", shares={"up": 0.8642}),
        threat=Threat(label="SYN flood", confidence=0.7531),
    )
    drift = str(Drift(start=one.start, end=one.end, threshold=2.468, alerting=0.83))

    def act(store):
        store.record([one])
        store.raise_notice(DRIFT, drift, "critical")
        assert store.incident(one.id).explanation == one.explanation
        assert store.status().notices[0].message == drift

    sent = json.dumps(heard(act, kind, identities))
    assert "SYN flood" in sent
    assert kind == "stix" or "scores have risen" in sent
    numbers = ("90 times", "0.8642", "4.3219", "0.7531", "75%", '"confidence": 75', "2.468", "83%")
    assert [number for number in numbers if number in sent] == []
