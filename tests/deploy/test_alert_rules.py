import re
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import yaml

from cellward.edge.live.health import DEAD_LETTERS, ROWS
from cellward.edge.live.tracker import CROWDED_OUT, LATE, WINDOWS
from cellward.federation.journal import open_journal
from cellward.federation.provision import Layout, provision
from cellward.mpc.service import TrusteeSettings
from cellward.studies.loopback import free_addresses
from cellward.telemetry.streams.influx_feed import BAD_POINTS
from cellward.telemetry.streams.kafka_feed import SKIPPED


def stream(what):
    return f'cellward_stream_total{{what="{what}"}}'


def events(event):
    return f'cellward_events_total{{event="{event}"}}'


# One value a minute for two hours, in promtool's notation.
WELL = {
    'up{job="cellward"}': "1x120",
    "cellward_healthy": "0x5 1x114",
    "cellward_certificate_expiry_seconds": f"{40 * 86400}x120",
    "cellward_lanes": "4x120",
    "cellward_data_faults": "0x120",
    "cellward_delay_seconds_sum": "0+100x120",
    "cellward_delay_seconds_count": "0+1000x120",
    stream(ROWS): "0+1000x120",
    stream(WINDOWS): "0+1000x120",
    stream(CROWDED_OUT): "0x120",
    stream(LATE): "0+1x120",
    events("aborted"): "_x110 1x9",
    events("model refused"): "1x120",
}
TROUBLES = [
    (None, {}),
    ("Down", {'up{job="cellward"}': "1x110 0x9"}),
    ("Unhealthy", {"cellward_healthy": "1x100 0x19"}),
    ("MetricsWithheld", {"cellward_metrics_withheld": "1x120"}),
    ("Refusal", {events("ledger caught up"): "_x100 1x20"}),
    ("CertificateEnds", {"cellward_certificate_expiry_seconds": f"{20 * 86400}x120"}),
    ("NotScoring", {stream(WINDOWS): "0+1000x60 60000x59"}),
    ("NotScoring", {stream(WINDOWS): "_x120"}),
    ("Behind", {"cellward_delay_seconds_sum": "0+90000x120"}),
    ("RowsLost", {stream(CROWDED_OUT): "0x115 7x4"}),
    ("RowsLost", {stream(SKIPPED): "_x115 7x5"}),
    *(("BadRows", {stream(what): "0+50x120"}) for what in (DEAD_LETTERS, BAD_POINTS, LATE)),
    ("BadFiles", {"cellward_data_faults": "0x100 1x19"}),
    ("RoundsAbort", {events("aborted"): "0+1x120"}),
    ("Refusal", {events("model refused"): "1x100 2x19"}),
    ("Refusal", {events("cut short"): "_x100 1x20"}),
]


@pytest.fixture
def rules(deploy):
    return deploy / "prometheus" / "alerts.yaml"


def test_each_trouble_fires_its_own_alert_and_no_other(rules, tool, tmp_path):
    def case(alert, changes):
        firing = [{"labels": f'{{alertname="Cellward{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": s, "values": v} for s, v in (WELL | changes).items()],
            "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": firing}],
        }

    suite = {"rule_files": [str(rules)], "tests": [case(*trouble) for trouble in TROUBLES]}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    subprocess.run([tool("promtool"), "test", "rules", tmp_path / "suite.yaml"], check=True)
    tried = {alert for alert, _ in TROUBLES if alert}
    assert tried == set(re.findall(r"alert: Cellward(\w+)", rules.read_text()))


def test_a_party_tells_its_health_and_the_end_of_its_certificate(tmp_path):
    provision(tmp_path / "kits", Layout(edges=("north",)))
    (monitor,) = free_addresses(1)
    settings = TrusteeSettings.read(tmp_path / "kits" / "trustee-1" / "trustee.toml")

    def metric(name):
        text = httpx.get(f"http://{monitor}/metrics", trust_env=False).text
        return float(re.search(rf"^cellward_{name} (\S+)", text, re.M)[1])

    with open_journal(settings.changed(monitor=monitor)) as journal:
        assert metric("healthy") == 0
        journal.report(None)
        assert metric("healthy") == 1
        left = datetime.fromtimestamp(metric("certificate_expiry_seconds"), UTC) - datetime.now(UTC)
    assert timedelta(days=729) < left < timedelta(days=730)
