"""The pages of audits and anonymisation, in Chromium."""

import shutil

import pytest

from cellward.privacy.anonymisation import FILE, Anonymisation
from cellward.studies.audit import findings
from servers.dashboard import chromium, dashboard, settled


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on the PATH")
def test_the_risks_are_shown_as_text_and_settings_are_saved(trained, tmp_path):
    run = shutil.copytree(trained.folder, tmp_path / "run")
    Anonymisation(drop=("notes",)).save(run / FILE)
    asset = "<img src=/leak> **cells**"
    risk = findings.Risk(asset=asset, adversary="a", defence="b", measured="c", verdict="fails")
    table = {"t": findings.Table(title="Canary audit", method="m", rows=[{"ε at least": 0.875}])}
    parts = dict.fromkeys(("privacy", "evasion", "poisoning", "fairness"), table)
    findings.Audit(model="older", notes=[], risks=[risk], **parts).save(run / findings.FILE)

    with dashboard(run) as url, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{url.rstrip('/')}/audit")
        for text in (asset, "audit of model older", "0.875"):
            settled(page, text)
        page.goto(f"{url.rstrip('/')}/anonymisation")
        settled(page, "4.74 km")
        page.get_by_label("ε per km of one report").fill("0.5")
        page.keyboard.press("Enter")
        settled(page, "9.49 km")
        page.get_by_role("button", name="Save").click()
        settled(page, "Saved.")
    saved = Anonymisation.load(run / FILE)
    assert (saved.locations.epsilon, saved.locations.reports, saved.drop) == (0.5, 5, ("notes",))
