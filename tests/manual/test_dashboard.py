"""docs/dashboard.md. The pages themselves are driven in tests/dashboards."""

import re
import shutil
import ssl
from pathlib import Path

import httpx
import pytest

import cellward
from cellward.federation.authority import AUTHORITY, Authority
from cellward.federation.keys import TLS_KEY, make_keys
from tests.manual.pages import commands, quickly, shell
from tests.manual.services import Services

PASSWORD = "correct horse battery"


@pytest.fixture
def here(trained, attacked_csv, tmp_path, monkeypatch):
    shutil.copytree(trained.folder, tmp_path / "run")
    shutil.copy(attacked_csv, tmp_path / "today.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_shared_dashboard_has_tls_and_admits_its_analysts_until_they_are_removed(here):
    authority = Authority.create(here / "authority")
    Path("cert.pem").write_text(authority.certify(make_keys(here, "soc", "aggregator"), None))
    Path(TLS_KEY).rename("key.pem")
    trust = ssl.create_default_context(cafile=here / "authority" / AUTHORITY)
    trust.check_hostname = False

    add, serve, remove = commands("dashboard.md#access")
    # Without a terminal of its own, the command reads the password from its input.
    shell(add, here, input=f"{PASSWORD}\n" * 2, start_new_session=True)
    with Services(here) as services, httpx.Client(verify=trust, trust_env=False) as browser:
        services.start("dashboard", f"{serve.replace('0.0.0.0', '127.0.0.1')} --port 0")
        url = services.until(lambda: re.search(r"https://\S+", services.log("dashboard")), "it")[0]
        assert browser.get(url).status_code == 401
        browser.post(f"{url}/login", data={"name": "ada", "password": PASSWORD})
        assert browser.get(url).status_code == 200
        shell(remove, here)
        assert browser.get(url).status_code == 401


def test_explain_tells_of_each_incident_of_one_subscriber_and_of_the_detector(here):
    printed = " ".join(quickly("dashboard.md#explanations").split())
    incidents = cellward.score("run", "today.csv").incidents
    assert len(incidents) >= 4
    assert all(one.explanation.sentence in printed for one in incidents)
    for words in ("Counterfactual 1", "Shapley values", "Fidelity"):
        assert words in printed
