"""A dashboard in a process of its own, and Chromium to look at it, for tests and benchmarks."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

DEADLINE_MS = 120_000
_SETTLED = """heading => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  return document.querySelector(".stApp")?.dataset.testScriptState === "notRunning"
    && document.querySelector("[data-testid=stMain]").textContent.includes(heading)
    && !all("[data-testid=stSkeleton], [data-stale=true]").length
    && all("[data-testid=stPlotlyChart]").every((chart) => chart.querySelector(".main-svg"));
}"""


@contextmanager
def dashboard(*arguments: object) -> Iterator[str]:
    """Yields the URL that `cellward dashboard` prints, with any token, on a port of loopback."""
    command = [sys.executable, "-m", "cellward", "dashboard", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            if (url := re.search(r"https?://\S+", process.stdout.readline())) is None:
                raise RuntimeError("The dashboard did not start: see its error above.")
            yield url[0]
        finally:
            process.terminate()


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on the PATH. Playwright's own flags keep it from calling anybody."""
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def settled(page: Page, text: str) -> None:
    """Wait until the page holds `text`, its script has ended and every chart is drawn."""
    page.wait_for_function(_SETTLED, arg=text, timeout=DEADLINE_MS, polling=50)


def visit(page: Page, title: str, text: str) -> None:
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    settled(page, text)


def open_tab(page: Page, name: str, text: str) -> None:
    page.get_by_role("tab", name=name).click()
    settled(page, text)
