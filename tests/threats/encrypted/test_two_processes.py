import http.client
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from cellward.cli.main import app
from cellward.errors import CellwardError
from cellward.studies.loopback import free_addresses
from cellward.studies.scoring import score_telemetry
from cellward.threats.clusters import as_classifier, fit_clusters
from cellward.threats.encrypted.messages import LARGEST_MESSAGE
from cellward.threats.examples import gather
from cellward.threats.naming import Namer, named
from cellward.threats.settings import ThreatSettings


def operator(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def incident_classifier(labelled):
    examples = gather(labelled, 24)
    few = examples.take(examples.subscriber % 5 == 0)
    return as_classifier(labelled.mapping.features, fit_clusters(few))


@pytest.fixture(scope="module")
def provider(incident_classifier, tmp_path_factory):
    folder, (address,) = tmp_path_factory.mktemp("provider"), free_addresses(1)
    incident_classifier.save(folder)
    serve = "encrypted", "serve", folder, "--listen", address, "--token-file", folder / "token"
    with subprocess.Popen([sys.executable, "-m", "cellward", *serve], stdout=-1) as process:
        try:
            assert b"Answering" in process.stdout.readline()
            yield ThreatSettings(provider=f"http://{address}", token_file=folder / "token")
        finally:
            process.terminate()


def test_an_edge_gets_the_same_labels_from_a_provider(
    provider, incident_classifier, detector, unseen
):
    incidents = score_telemetry(detector, unseen).incidents
    remote = [one.threat for one in Namer(provider).named(incidents, unseen, 24)]
    local = [one.threat for one in named(incidents, unseen, 24, incident_classifier)]
    assert len({threat.label for threat in local}) > 4
    assert [threat.label for threat in remote] == [threat.label for threat in local]
    confidences = np.array([[threat.confidence for threat in side] for side in (remote, local)])
    assert np.ptp(confidences, axis=0).max() < 0.003


def test_a_wrong_token_and_an_absent_provider_are_one_line(provider, flows, tmp_path):
    (tmp_path / "token").write_text("x" * 32)
    rest = flows, "--token-file", tmp_path / "token", "--out", tmp_path / "labels.csv"
    with pytest.raises(CellwardError, match="token is missing or wrong"):
        operator("encrypted", "ask", provider.provider, *rest)
    with pytest.raises(CellwardError, match="out of reach"):
        operator("encrypted", "ask", f"http://{free_addresses(1)[0]}", *rest)


def test_the_service_refuses_an_oversized_request_by_its_header(provider):
    connection = http.client.HTTPConnection("127.0.0.1", provider.provider.port, timeout=10)
    token = provider.token_file.read_text().strip()
    headers = {"authorization": f"Bearer {token}", "content-length": LARGEST_MESSAGE + 1}
    connection.request("POST", "/v1/answers", headers=headers)
    response = connection.getresponse()
    assert response.status == 413
    assert b"256 MiB" in response.read()
    connection.close()


def test_the_token_never_travels_in_the_clear(tmp_path):
    with pytest.raises(CellwardError, match="https"):
        ThreatSettings.checked(provider="http://provider.example", token_file=tmp_path / "token")


def test_a_missing_extra_is_named_in_one_line(tmp_path):
    without = "import sys; sys.modules['tenseal'] = None; from cellward.cli.main import run; run()"
    line = [sys.executable, "-c", without, "encrypted", "keys", "--training", "--out", tmp_path]
    (said,) = subprocess.run(line, capture_output=True, text=True, check=False).stderr.splitlines()
    assert "[encrypted]" in said
