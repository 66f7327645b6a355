import json
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
from jsonschema import ValidationError

from cellward.alerts.calling import tls_context
from cellward.alerts.incidents import Threat
from cellward.alerts.listening import MAX_BODY_BYTES
from cellward.alerts.nnwdaf import subscriptions
from cellward.alerts.nnwdaf.behaviour import Behaviours
from cellward.alerts.nnwdaf.messages import Subscription
from cellward.alerts.nnwdaf.server import ANALYTICS, SUBSCRIPTIONS
from cellward.alerts.pseudonyms import IncidentPseudonyms
from cellward.alerts.records import ReplicaStatus
from cellward.alerts.settings import AlertSettings, NnwdafSettings, Tls
from cellward.errors import CellwardError

DDOS = "SUSPICION_OF_DDOS_ATTACK"
ANY = {"event": "ABNORMAL_BEHAVIOUR", "tgtUe": {"anyUe": True}, "exptAnaType": "COMMUN"}


@pytest.fixture
def consumer(receiver, pki):
    return receiver(**pki.core)


@pytest.fixture
def settings(consumer, pki, free_address):
    fields = {"address": free_address(), "callbacks": [consumer.address], "server_name": pki.name}
    return fields | pki.core


@pytest.fixture
def dial(settings, pki):
    def client(tls=pki.core, http2=True):
        context = tls_context(Tls(**tls | {"authority": pki.core["authority"]}))
        context.check_hostname = False
        url = f"https://{settings['address']}"
        return httpx.Client(base_url=url, verify=context, http2=http2, trust_env=False)

    return client


@pytest.fixture
def nwdaf(edge, settings, dial, consumer):
    @contextmanager
    def run(**fields):
        with edge(nnwdaf=settings | fields) as store, dial() as http:

            def subscribe(*events, **members):
                asked = {"eventSubscriptions": events or [ANY], "notificationURI": consumer.url}
                return http.post(SUBSCRIPTIONS, json=asked | members)

            def analytics(target=ANY["tgtUe"], **reporting):
                query = {
                    "tgt-ue": target,
                    "event-filter": {"excepIds": [DDOS]},
                    "ana-req": reporting,
                }
                fixed = {"event-id": ANY["event"], "supported-features": "ff"}
                return http.get(
                    ANALYTICS, params=fixed | {k: json.dumps(v) for k, v in query.items()}
                )

            yield SimpleNamespace(store=store, http=http, subscribe=subscribe, analytics=analytics)

    return run


def heard(consumer):
    return [
        (supi, behaviour["excep"]["excepLevel"], behaviour["excep"]["excepTrend"])
        for (notification,) in consumer.bodies
        for event in notification["eventNotifications"]
        for behaviour in event.get("abnorBehavrs", ())
        for supi in behaviour["supis"]
    ]


def supi(incident):
    return f"imsi-{incident.entity}"


def test_every_message_conforms_to_3gpp(nwdaf, consumer, incident, eventually, conforms):
    with nwdaf(population=10) as edge:
        edge.store.record([incident(1)])
        members = {"notifCorrId": "c", "supportedFeatures": "3f", "evtReq": {"immRep": True}}
        created = edge.subscribe(ANY, {"event": "NF_LOAD"}, **members)
        assert {"eventNotifications", "failEventReports"} <= created.json().keys()
        assert created.json()["supportedFeatures"] == "10"
        conforms(created.json(), "NnwdafEventsSubscription")
        edge.store.record([incident(2), incident(1, alerts=400)], [incident(3)])
        ((notification,),) = eventually(lambda: consumer.bodies)
        assert notification["notifCorrId"] == "c"
        conforms(notification, "NnwdafEventsSubscriptionNotification")
        assert edge.analytics().json()["suppFeat"] == "20"
        conforms(edge.analytics().json(), "AnalyticsData", "TS29520_Nnwdaf_AnalyticsInfo")
        for refusal in (edge.subscribe({"event": 1}), edge.http.delete(f"{SUBSCRIPTIONS}/x")):
            assert refusal.headers["content-type"] == "application/problem+json"
            conforms(refusal.json(), "ProblemDetails", "TS29571_CommonData")
    for wrong in ({"excepId": DDOS, "excepTrend": "UNKNOWN"}, {"excepId": DDOS, "level": 1}):
        with pytest.raises(ValidationError):
            conforms(wrong, "Exception")


def test_a_subscription_survives_a_restart_and_misses_nothing(
    nwdaf, consumer, incident, eventually
):
    consumer.answer = lambda _: 503
    with nwdaf(imsis=True) as edge:
        created = edge.subscribe()
        assert (created.status_code, created.http_version) == (201, "HTTP/2")
        edge.store.record([incident()])
        eventually(lambda: consumer.requests)
    consumer.answer = lambda _: 204
    with nwdaf(imsis=True) as edge:
        edge.store.record([incident(alerts=400)])
        edge.store.record(closed=[incident(alerts=400)])
        eventually(lambda: len(heard(consumer)) == 3)
        location = created.headers["location"]
        assert location.endswith(consumer.bodies[0][0]["subscriptionId"])
        assert [edge.http.delete(location).status_code for _ in range(2)] == [204, 404]
        assert edge.store.status().sinks == []
    name = supi(incident())
    assert heard(consumer) == [(name, 2, "UP"), (name, 3, "UP"), (name, 0, "DOWN")]
    assert {request.scope["http_version"] for request in consumer.requests} == {"2"}


def test_a_consumer_hears_only_of_its_ues_exceptions_and_levels(
    nwdaf, consumer, incident, eventually
):
    surge = Threat(label="benign surge", confidence=0.9)
    some = [incident(1), incident(2, alerts=400), incident(3, alerts=400, threat=surge)]
    wanted = {
        "event": ANY["event"],
        "tgtUe": {"supis": [supi(one) for one in some]},
        "excepRequs": [{"excepId": DDOS, "excepLevel": 3}],
    }
    with nwdaf(imsis=True) as edge:
        location = edge.subscribe(wanted).headers["location"]
        edge.store.record([*some, incident(4, alerts=400)])
        eventually(lambda: edge.store.status().sinks[0].waiting == 0)
        assert heard(consumer) == [(supi(some[1]), 3, "UP")]
        wider = {"eventSubscriptions": [ANY], "notificationURI": consumer.url}
        assert edge.http.put(location, json=wider).status_code == 200
        edge.store.record([incident(5)])
        eventually(lambda: (supi(incident(5)), 2, "UP") in heard(consumer))


def test_supis_leave_only_by_the_operators_choice(nwdaf, incident, tmp_path):
    def named(edge):
        return sorted(edge.analytics().json()["abnorBehavrs"][0]["supis"])

    with nwdaf() as edge:
        edge.store.record([incident(1), incident(2)])
        masked = named(edge)
        assert not any(incident(n).entity in name for n in (1, 2) for name in masked)
        assert edge.analytics({"supis": [supi(incident(1))]}).status_code == 400
        assert edge.analytics({"supis": masked[:1]}).status_code == 200
    table = tmp_path / "supis.csv"
    table.write_text(f"entity,supi\n{incident(1).entity},imsi-262011234567890\n")
    with nwdaf(supis=table) as edge:
        mapped, unmapped = named(edge)
        assert (mapped, unmapped in masked) == ("imsi-262011234567890", True)
    table.write_text("entity,supi\na,262011234567890\n")
    with pytest.raises(CellwardError, match="line 2"), nwdaf(supis=table):
        pass


def test_analytics_give_the_present_or_a_past_period(nwdaf, incident):
    with nwdaf(imsis=True, population=8) as edge:
        assert edge.analytics().status_code == 204
        edge.store.record([incident(n, at=9000) for n in (1, 2, 3)], [incident(4)])
        edge.store.set_state([incident(3, at=9000).id], "false_positive", "ana")
        (now,) = edge.analytics().json()["abnorBehavrs"]
        assert (now["supis"], now["ratio"]) == ([supi(incident(1)), supi(incident(2))], 25)
        assert len(edge.analytics(maxSupiNbr=1).json()["abnorBehavrs"][0]["supis"]) == 1
        span = {"startTs": incident().start.isoformat(), "endTs": incident().end.isoformat()}
        assert edge.analytics(**span).json()["abnorBehavrs"][0]["supis"] == [supi(incident(4))]
        future = edge.analytics(**span | {"endTs": "2999-01-01T00:00:00Z"})
        assert future.json()["cause"] == "BOTH_STAT_PRED_NOT_ALLOWED"


def test_a_consumer_learns_neither_the_population_nor_a_lasting_pseudonym(nwdaf, incident):
    with nwdaf() as edge:
        edge.store.report(ReplicaStatus(replica="a", at=datetime.now(UTC), subscribers=8))
        edge.store.record([incident(1), incident(1, at=9000), incident(1, at=86_400)])
        (now,) = edge.analytics().json()["abnorBehavrs"]
    assert "ratio" not in now
    assert len(now["supis"]) == 2


def test_only_http_2_with_a_certificate_of_the_cores_authority_is_served(nwdaf, dial, pki):
    with nwdaf():
        for tls in ({}, pki.stranger):
            with dial(tls) as http, pytest.raises(httpx.TransportError):
                http.get(ANALYTICS)
        with dial(http2=False) as http:
            assert http.get(ANALYTICS).status_code == 505


def test_callbacks_go_only_where_the_operator_allows(
    nwdaf, consumer, receiver, pki, incident, eventually
):
    other = receiver(**pki.core)

    def trouble(edge):
        return edge.store.status().sinks[0].trouble or ""

    with nwdaf() as edge:
        for uri in (
            other.url,
            f"http://{consumer.address}/",
            f"https://{consumer.address}@{other.address}/",
            f"https://{other.address}#@{consumer.address}/",
            f"https://{other.address}/{consumer.address}",
            "",
        ):
            assert edge.subscribe(notificationURI=uri).status_code == 403
        location = edge.subscribe().headers["location"]
        moved = {"eventSubscriptions": [ANY], "notificationURI": other.url}
        assert edge.http.put(location, json=moved).status_code == 403
        consumer.answer, consumer.headers = lambda _: 307, {"location": other.url}
        edge.store.record([incident()])
        eventually(lambda: "307" in trouble(edge))
    consumer.requests.clear()
    with nwdaf(callbacks=[]) as edge:
        eventually(lambda: "callbacks" in trouble(edge))
    assert consumer.requests == other.requests == []


def test_requests_that_could_never_be_served_are_refused(nwdaf, monkeypatch):
    monkeypatch.setattr(subscriptions, "MAX_SUBSCRIPTIONS", 1)
    with nwdaf() as edge:
        for event in (
            {"event": "NF_LOAD"},
            ANY | {"tgtUe": None},
            ANY | {"tgtUe": {"gpsis": ["msisdn-491700000000"]}},
            ANY | {"exptAnaType": None},
            ANY | {"exptAnaType": "MOBILITY"},
            ANY | {"notificationMethod": "PERIODIC"},
        ):
            assert edge.subscribe(event).status_code == 400
        assert edge.http.post(SUBSCRIPTIONS, content="{}").status_code == 415
        assert edge.subscribe(notifCorrId="x" * 2 * MAX_BODY_BYTES).status_code == 413
        query = {"event-id": ANY["event"], "tgt-ue": "[" * 2000}
        assert edge.http.get(ANALYTICS, params=query).json()["cause"] == "INVALID_QUERY_PARAM"
        assert [edge.subscribe().status_code for _ in range(2)] == [201, 503]


@pytest.fixture
def timed(store, settings, consumer):
    """Subscribes, and returns the notifier with the book of subscriptions, on the test's clock."""
    core = NnwdafSettings(**settings, imsis=True)
    behaviours = Behaviours(core, store.database, IncidentPseudonyms("k" * 32, AlertSettings()))
    book = subscriptions.Subscriptions(core, store.database, behaviours)
    with ExitStack() as stack:

        def subscribe(event=ANY, **request):
            asked = {"eventSubscriptions": [event], "notificationURI": consumer.url}
            id, _ = book.put(Subscription(**asked, evtReq=request))
            notifier = subscriptions.Notifier(book, id, book.current()[id])
            return stack.enter_context(closing(notifier)), book

        yield subscribe


def test_evt_req_overrides_the_period_and_counts_reports(timed, store, consumer, incident, clock):
    slow = ANY | {"notificationMethod": "THRESHOLD", "repetitionPeriod": 9999}
    notifier, book = timed(slow, notifMethod="PERIODIC", repPeriod=60, maxReportNbr=2)
    store.record([incident()])
    reports = []
    for _ in range(6):
        clock.skip(seconds=30)
        notifier.idle()
        reports.append(len(heard(consumer)))
    assert (reports, book.current()) == ([0, 1, 1, 2, 2, 2], {})


def test_a_subscription_ends_when_served_once_expired_or_abandoned(
    timed, store, posted, consumer, incident, clock
):
    store.record([incident()])
    notifier, book = timed(notifMethod="ONE_TIME")
    notifier.idle()
    assert (len(heard(consumer)), book.current()) == (1, {})

    notifier, book = timed(monDur=clock.now + timedelta(minutes=1))
    clock.skip(minutes=1)
    notifier.send(events := posted())
    assert (len(heard(consumer)), book.current()) == (1, {})

    notifier, book = timed()
    consumer.answer = lambda _: 404
    for left in (1, 0):
        with pytest.raises(CellwardError, match="404"):
            notifier.send(events)
        assert len(book.current()) == left
        clock.skip(hours=25)
