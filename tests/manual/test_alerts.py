"""docs/alerts.md, against a real store and its API."""

import socket
import tomllib
from datetime import UTC, datetime

from cellward.alerts.incidents import Incident
from cellward.alerts.service import alerting
from cellward.alerts.settings import AlertSettings
from tests.manual.pages import sections


def blocks(language):
    return [
        text
        for name, own in sections().items()
        for kind, text in own
        if name.startswith("alerts.md#") and kind == language
    ]


def test_the_settings_on_the_page_are_valid_together():
    settings = AlertSettings.checked(**tomllib.loads("".join(blocks("toml")))["alerts"])
    assert all([settings.sinks, settings.watch_lists, settings.api, settings.nnwdaf])


def test_the_example_acknowledges_the_open_incidents_of_one_cell(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    now = datetime.now(UTC)
    seen = {"start": now, "raised": now, "end": now, "alerts": 36, "peak_score": 4}
    monkeypatch.chdir(tmp_path)
    (example,) = (text for kind, text in sections()["alerts.md#api"] if kind == "python")
    with alerting(
        AlertSettings.checked(api={"address": address}), tmp_path / "state", "n"
    ) as store:
        store.record([Incident(id=cell, entity=cell, cell=cell, **seen) for cell in "78"])
        exec(example.replace("127.0.0.1:8600", address), {})
    assert [store.incident(id).state for id in "78"] == ["acknowledged", "open"]
    assert store.history()[0].actor == "ana"
