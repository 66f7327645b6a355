"""Seconds until each view of the dashboard is drawn in Chromium, the first time it is opened.

The telemetry is synthetic. Every figure includes the browser's own drawing.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

import cellward
from cellward.cli.terminal import show_table
from cellward.datasets.generator import write_network
from cellward.datasets.scenario import ATTACKS, Scenario
from servers.dashboard import DEADLINE_MS, chromium, dashboard, open_tab, settled, visit

_CALM = Scenario(subscribers=1000, minutes=30)
_ROWS_A_MINUTE = 11_500
_PLOTLY = "performance.getEntriesByType('resource').find(r => r.name.includes('PlotlyChart'))?.name"


def _views(page: Page, url: str) -> Iterator[tuple[str, Callable[[], object]]]:
    def first() -> None:
        page.goto(url)
        settled(page, "Cells over time")

    def plotly() -> None:
        script = page.wait_for_function(_PLOTLY, polling=50)
        page.evaluate("async script => { await import(script) }", script)

    def incident(row: int = 0) -> None:
        page.locator("tr[data-id]").nth(row).click()
        settled(page, "Comments and record")

    def slide() -> None:
        page.get_by_role("slider").press("ArrowLeft")
        settled(page, "; ")

    yield "Overview, in a new browser", first
    yield "Plotly, in the background", plotly
    yield "Incidents", partial(visit, page, "Incidents", "Export CSV")
    yield "One incident", incident
    yield "Its deeper explanations, at once", partial(open_tab, page, "Deeper", "LIME")
    visit(page, "Incidents", "Export CSV")
    incident(1)
    yield "Those of another", partial(open_tab, page, "Deeper", "LIME")
    yield "Explore", partial(visit, page, "Explore", "Long lines")
    yield "Distributions", partial(open_tab, page, "Distributions", "Share of the class")
    yield "Correlations", partial(open_tab, page, "Correlations", "never changes")
    yield "Data quality", partial(open_tab, page, "Data quality", "One device paused")
    yield "Detector", partial(visit, page, "Detector", "Confusion matrix")
    yield "Another threshold", slide
    yield "What it goes by", partial(open_tab, page, "What it goes by", "across edges")
    yield "Federation and privacy", partial(visit, page, "Federation", "Ledgers")
    yield "Overview, again", partial(visit, page, "Overview", "Campaigns")


def _timed(run: Path, data: Path) -> dict[str, float]:
    start = time.perf_counter()
    with dashboard(run, "--data", data) as url:
        seconds = {"Starting: read, score, import": time.perf_counter() - start}
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            page.set_default_timeout(DEADLINE_MS)
            for name, look in _views(page, url):
                start = time.perf_counter()
                look()
                seconds[name] = time.perf_counter() - start
    return seconds


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[700_000, 7_000_000])
    parser.add_argument("--folder", type=Path, help="keep the run and the telemetry here")
    given, columns = parser.parse_args(arguments), {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        if not (run := folder / "run").exists():
            write_network(_CALM, folder / "calm.parquet")
            cellward.train(folder / "calm.parquet", run)
        for rows in given.rows:
            if not (data := folder / f"{rows}.parquet").exists():
                later = _CALM.start + timedelta(minutes=_CALM.minutes)
                minutes = rows / _ROWS_A_MINUTE
                write_network(_CALM.changed(start=later, minutes=minutes, attacks=ATTACKS), data)
            columns[f"{rows:,} rows"] = seconds = _timed(run, data)
    show_table(
        [{"": view} | {n: f"{own[view]:.1f}" for n, own in columns.items()} for view in seconds]
    )
