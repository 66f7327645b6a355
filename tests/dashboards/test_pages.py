"""Every page and the triage flow, in Chromium, against `cellward dashboard` itself."""

import csv
import getpass
import os
import shutil
import socket
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from urllib.parse import urljoin

import polars as pl
import pytest
from playwright.sync_api import expect

import cellward
from cellward.aggregator.store import ModelStore
from cellward.alerts.context import context_of
from cellward.alerts.records import Filter, ReplicaStatus
from cellward.alerts.service import API_TOKEN, alerting
from cellward.alerts.settings import AlertSettings
from cellward.alerts.store import STORE, IncidentStore
from cellward.dashboards.analysts import set_password
from cellward.dashboards.views.incidents import PAGE
from cellward.federation.audit import AUDIT_LOG, AuditLog
from cellward.privacy.anonymisation import FILE, Anonymisation
from cellward.studies.audit import findings
from cellward.studies.run import Run
from cellward.studies.standings import Comparison, Contender, Standing
from cellward.telemetry.streams.influx_client import Influx
from cellward.telemetry.streams.places import stream_at
from servers.dashboard import DEADLINE_MS, chromium, dashboard, open_tab, settled, visit

SUBSCRIBER = "=1+1 <img src=/leak> ![a](/leak)"
KPI = "<a href=/leak>up</a> **b**"
COMMENT = "@SUM(1) <img src=/leak onerror=alert(1)> ![a](/leak) [b](/leak) :red[c] $d$"
PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("there is no chromium on the PATH: apt-get install chromium")
    expect.set_options(timeout=DEADLINE_MS / 2)
    with chromium() as started:
        yield started


@contextmanager
def tab_on(browser, url):
    """A tab, and the list of what it asked for beyond the dashboard or was not allowed to do."""
    faults = []
    size = {"width": 1440, "height": 1000}
    with browser.new_context(viewport=size, reduced_motion="reduce") as context:
        page = context.new_page()
        page.set_default_timeout(DEADLINE_MS / 2)
        origin = url.partition("/?")[0]
        own = (origin, f"blob:{origin}", "data:")
        page.on(
            "request",
            lambda r: ("leak" in r.url or not r.url.startswith(own)) and faults.append(r.url),
        )
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.goto(url)
        yield page, faults


def assert_sound(page, faults):
    assert not page.get_by_test_id("stException").count()
    assert not page.get_by_text("This page failed").count()
    assert not page.locator("[href*=leak], [src*=leak]").count()
    assert not faults


@contextmanager
def looking(browser, url):
    with tab_on(browser, url) as (page, faults):
        yield page
        assert_sound(page, faults)


def tile(page, label):
    return page.locator(".cw-tile", has=page.get_by_text(label, exact=True)).locator("strong")


def press(page, name, text):
    page.get_by_role("button", name=name).first.click()
    settled(page, text)


def choose(page, box, option):
    page.get_by_role("combobox", name=box).click()
    page.get_by_role("option", name=option).click()


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def study(make_table, tmp_path_factory):
    """A run, and 18 attackers in three cells. A subscriber and a KPI have awkward names."""
    folder = tmp_path_factory.mktemp("study")
    for name, attackers in (("benign", 0), ("attacked", 18)):
        table = make_table(120, attackers=attackers, seed=attackers).rename({"up": KPI})
        table = table.with_columns(pl.col("imsi").replace(f"{0:015}", SUBSCRIBER))
        table.write_csv(folder / f"{name}.csv")
    run = cellward.train(
        folder / "benign.csv", folder / "run", window=12, epsilon=8, importance=True
    )
    results = [{"AUC": 0.875, "F1": 0.5}]
    standings = [Standing.over(Contender(name, 1.0), results) for name in ("central", "federated")]
    Comparison(unit="subscriber", runs=1, standings=standings).write(run.folder)
    risk = findings.Risk(asset=KPI, adversary="a", defence="b", measured="c", verdict="fails")
    tables = {"t": findings.Table(title="Canary audit", method="m", rows=[{"ε at least": 0.625}])}
    parts = dict.fromkeys(("privacy", "evasion", "poisoning", "fairness"), tables)
    findings.Audit(model="older", notes=[], risks=[risk], **parts).save(run.folder / findings.FILE)
    return cellward.score(run, folder / "attacked.csv"), folder / "attacked.csv"


class TestRun:
    @pytest.fixture(scope="class")
    @classmethod
    def served(cls, study, tmp_path_factory):
        run = shutil.copytree(study[0].run.folder, tmp_path_factory.mktemp("served") / "run")
        with dashboard(run, "--data", study[1]) as url:
            yield url, run

    @pytest.fixture(scope="class")
    @classmethod
    def tab(cls, browser, served):
        """One for all these tests: loading Streamlit and Plotly takes longer than most of them."""
        with tab_on(browser, served[0]) as opened:
            yield opened

    @pytest.fixture
    def page(self, tab):
        yield tab[0]
        assert_sound(*tab)

    def test_an_analyst_gets_from_the_overview_to_a_verdict(self, page, served, study):
        run, total = served[1], len(study[0].incidents)
        settled(page, "Campaigns")
        expect(tile(page, "Open incidents")).to_have_text(str(total))
        page.locator("tr[data-id]").first.click()
        settled(page, "Comments and record")
        (shown,) = [one for one in study[0].incidents if one.id in page.url]
        for answer in (shown.entity, f"{shown.start:%H:%M:%S}", shown.explanation.sentence):
            expect(page.locator(".cw-answers")).to_contain_text(answer)
        expect(page.locator(".legend").nth(1)).to_contain_text("expected")
        open_tab(page, "Beside its peers", "other subscribers in its cell")
        open_tab(page, "Time steps", "Samples before")
        open_tab(page, "Deeper explanations", "within the threshold of")
        expect(page.get_by_text("Points of the score")).to_have_count(3)

        press(page, "Acknowledge", "Give a verdict")
        page.get_by_role("textbox", name="Comment").fill(COMMENT)
        press(page, "Add comment", "Comment added")
        expect(page.locator(".cw-history p")).to_have_text(COMMENT)
        page.get_by_role("button", name="Silence").click()
        press(page, "Start silence", "Silenced.")
        press(page, "check_circle Resolve", "confirmed attack")
        page.get_by_role("button", name="Next waiting").click()
        settled(page, "Acknowledge it")
        assert shown.id not in page.url

        visit(page, "Incidents", f"of {total - 1}")
        for row in (1, 2):
            page.get_by_role("checkbox", name="Select", exact=True).nth(row).check()
        settled(page, "2 selected")
        press(page, "Mark false", f"of {total - 3}")
        assert len(exported(page)) == total - 3
        open_tab(page, "Silences", shown.entity)
        page.get_by_role("checkbox", name="Select all").check()
        press(page, "End silence", "Nothing is silenced")
        open_tab(page, "Record", COMMENT)
        assert f"'{COMMENT}" in [row["comment"] for row in exported(page)]
        page.get_by_text(COMMENT).click()
        settled(page, f"Incident {shown.id}")

        store = IncidentStore(run / "local" / STORE)
        assert store.status().incidents == {"open": total - 3, "resolved": 1, "false_positive": 2}
        assert [(one.actor, one.action) for one in store.history(shown.id)] == [
            (getpass.getuser(), action) for action in ("acknowledged", "comment", "resolved")
        ]

    def test_every_view_draws_and_keeps_text_as_text(self, page):
        page.emulate_media(color_scheme="dark")
        visit(page, "Overview", "Needs attention")
        page.get_by_text("cell 0", exact=True).last.click()
        settled(page, " selected")
        press(page, "One campaign only", "Tick incidents")
        page.get_by_role("button", name="Clear all").first.click()
        page.keyboard.press("Escape")
        page.get_by_role("textbox", name="Subscriber").fill("<img")
        page.keyboard.press("Enter")
        settled(page, "1 to 1 of 1")
        assert [row["entity"] for row in exported(page)] == [f"'{SUBSCRIBER}"]
        page.get_by_text(SUBSCRIBER).click()
        settled(page, "Comments and record")
        press(page, "Explore subscriber", "Long lines")
        expect(page.locator(".legend")).to_contain_text(SUBSCRIBER)
        expect(page.locator(".legend")).to_contain_text("labelled attack")
        expect(page.locator(".annotation").first).to_have_text(KPI)
        peak = "Math.max(...document.querySelector('.js-plotly-plot')._fullData[0].y)"
        raw = page.evaluate(peak)
        choose(page, "Rolling mean", "120 steps")
        page.wait_for_function(f"() => {{ try {{ return {peak} < {raw / 2} }} catch {{}} }}")
        open_tab(page, "Distributions", "Share of the class")
        open_tab(page, "Correlations", "never changes")
        open_tab(page, "Data quality", "One device paused")
        expect(tile(page, "Outages")).to_have_text("0")
        visit(page, "Federation", "A coin is right")
        expect(page.locator(".cw-meter")).to_have_count(3)
        expect(page.get_by_role("row", name="federated")).to_contain_text("0.875")
        visit(page, "Detector", "Confusion matrix")
        open_tab(page, "What it goes by", "Whiskers")
        assert float(tile(page, "Fidelity").inner_text().rstrip("%")) > 90

    def test_risks_are_shown_as_text_and_settings_are_saved(self, page, served):
        _, run = served
        Anonymisation(drop=("notes",)).save(run / FILE)
        visit(page, "Audit", KPI)
        for text in ("audit of model older", "0.625"):
            settled(page, text)
        visit(page, "Anonymisation", "4.74 km")
        page.get_by_label("ε per km of one report").fill("0.5")
        page.keyboard.press("Enter")
        settled(page, "9.49 km")
        press(page, "Save", "Saved.")
        saved = Anonymisation.load(run / FILE)
        assert (saved.locations.epsilon, saved.locations.reports) == (0.5, 5)
        assert saved.drop == ("notes",)

    def test_the_slider_shows_the_incidents_that_applying_it_gives(self, page, served, study):
        _, run = served
        visit(page, "Overview", "Needs attention")
        visit(page, "Detector", f"{len(study[0].incidents)} incidents in")
        page.get_by_role("slider").press("Home")
        settled(page, "; ")
        promised = page.locator(".cw-tile small").first.inner_text().split("; ")[1].split()[0]
        press(page, "Apply threshold", "training fitted")
        assert Run.open(run).threshold.value < study[0].run.threshold.value
        found = cellward.score(run, study[1]).incidents
        assert len(found) == int(promised) > len(study[0].incidents)
        stored = IncidentStore(run / "local" / STORE).incidents(Filter(limit=10_000)).incidents
        assert {one.entity for one in stored} == {one.entity for one in found}

    def test_one_click_closes_all_that_are_listed_and_a_search_finds_them(self, page, served):
        _, run = served
        store = IncidentStore(run / "local" / STORE)
        waiting = store.incidents(Filter(states=["open"]))
        assert waiting.total > PAGE
        page.goto(urljoin(served[0], "/incidents"))  # A new session, with the first filters.
        settled(page, "Tick incidents")
        page.get_by_text(f"All {waiting.total}", exact=True).click()
        settled(page, f"{waiting.total} selected")
        press(page, "Resolve", "No incident matches")
        page.get_by_role("textbox", name="Subscriber").fill(waiting.incidents[0].id)
        page.keyboard.press("Enter")
        press(page, "Show 1 more", "1 to 1 of 1")
        assert "open" not in store.status().incidents


def test_a_browser_without_the_printed_token_is_asked_for_it(browser, trained, tmp_path):
    run = shutil.copytree(trained.folder, tmp_path / "run")
    (run / "local").chmod(0o755)
    with dashboard(run) as url:
        origin, _, token = url.partition("/?token=")
        with looking(browser, origin) as page:
            assert page.request.get(f"{origin}/_stcore/health").status == 401
            page.get_by_label("Token").fill(token)
            press(page, "Log in", "Overview")
            assert token not in page.url
    assert (run / "local").stat().st_mode & 0o077 == 0


def test_a_bare_file_is_explored_and_the_other_pages_say_what_to_do(browser, attacked_csv):
    with dashboard(attacked_csv) as url, looking(browser, url) as page:
        settled(page, "cellward train FILE")
        visit(page, "Incidents", "No detector is watching")
        visit(page, "Explore", "12,000 rows of 60 subscribers")
        visit(page, "Detector", "No model is open")
        visit(page, "Federation", "No log of rounds is open")
        visit(page, "Audit", "No audit is open")
        visit(page, "Anonymisation", "4.74 km")


@pytest.fixture
def north(study, tmp_path):
    """An edge's real store and API, with one incident. Calling the last item stops it."""
    scores, (model, threshold) = study[0], (study[0].run.model, study[0].run.threshold.value)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = AlertSettings.checked(api={"address": address})

    def context(incident):
        return context_of(incident, scores.telemetry, model, threshold)

    with ExitStack() as running:
        store = running.enter_context(alerting(settings, tmp_path / "north", "north", context))
        store.record(ongoing=scores.incidents[:1])
        yield (
            store,
            f"http://{address}?name=north&token_file={tmp_path / 'north' / API_TOKEN}",
            running.close,
        )


def report(store, run):
    privacy = {"unit": "subscriber", "epsilon_budget": 1, "epsilon_left": 1, "epsilon_total": 4}
    privacy |= {"epsilon_year": 2.5, "epsilon_year_cap": 3, "year_left": 0.25}
    scoring = {"model": run.model.digest, "threshold": run.threshold.value, "lag_seconds": 7}
    store.report(ReplicaStatus(replica="one", at=datetime.now(UTC), **scoring, **privacy))


def test_live_edges_behind_a_login(browser, study, north, influxdb, tmp_path):
    scores, (store, edge, stop) = study[0], north
    ModelStore(tmp_path).publish(scores.run.model, "first", 60, "ε = 1 per subscriber")
    AuditLog(tmp_path / AUDIT_LOG).append(
        "summed", round=0, edges=["north"], rejected={"south": COMMENT}
    )
    set_password(tmp_path / "analysts.json", "Zoë", PASSWORD)
    points = pl.read_csv(study[1]).cast({pl.Int64: pl.Float64}).rename({"imsi": "entity"})
    points = points.with_columns(pl.col("time").cast(pl.Int64) * 10**9)
    measurement = f"influxdb://{influxdb.address()}/{influxdb.database()}/kpis"
    Influx(stream_at(measurement)).write(points, ["entity"])
    sources = ["--edge", edge, "--aggregator", tmp_path, "--data", measurement]

    with (
        dashboard(*sources, "--analysts", tmp_path / "analysts.json") as url,
        looking(browser, url) as page,
    ):
        report(store, scores.run)
        page.get_by_label("Name").fill("Zoë")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Log in", "Healthy edges")
        for label, value in {
            "Open incidents": "1",
            "Lag": "7 s",
            "Privacy budget left": "25%",
        }.items():
            expect(tile(page, label)).to_have_text(value)
        expect(page.get_by_text("Reading the telemetry")).to_have_count(0)
        choose(page, "Measure", "Mean down")
        store.record(ongoing=scores.incidents[1:2])
        store.raise_notice("drift", "All scores have risen.")
        expect(tile(page, "Open incidents")).to_have_text("2")
        expect(tile(page, "Drift")).to_have_text("Yes")
        expect(page.get_by_role("combobox", name="Measure")).to_have_value("Mean down")

        page.locator("tr[data-id]").first.click()
        settled(page, "Comments and record")
        open_tab(page, "Deeper explanations", "within the threshold of")
        press(page, "Acknowledge", "Give a verdict")
        report(store, scores.run)
        visit(page, "Detector", "north uses")
        page.get_by_role("slider").press("End")
        settled(page, "; ")
        press(page, "Apply threshold", "The threshold is now")
        assert store.applied_threshold().value > scores.run.threshold.value
        assert [(one.actor, one.action) for one in store.history()] == [
            ("Zoë", "acknowledged"),
            ("Zoë", "threshold"),
        ]
        visit(page, "Federation", "1, current")
        expect(page.get_by_role("row", name="rejected")).to_contain_text(COMMENT)

        stop()
        visit(page, "Overview", "Healthy edges")
        expect(page.get_by_role("alert")).to_contain_text("check that it runs")
        expect(tile(page, "Healthy edges")).to_have_text("0 of 1")
        page.get_by_role("link", name="Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()
