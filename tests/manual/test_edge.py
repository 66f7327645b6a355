"""docs/edge.md, on the real broker and database."""

import shutil

import polars as pl
import pytest

import cellward
from cellward.alerts.settings import Tls
from cellward.datasets.generator import Scenario, write_network
from cellward.studies.loopback import free_addresses
from servers.live import receiver, show
from tests.manual.pages import ROOT, commands, shell
from tests.manual.services import Services, replaced, toml_of


def test_make_live_brings_an_attack_to_webhook_and_nnwdaf(tmp_path, kafka, influxdb):
    """Other tests need the servers, so make only says what it would run."""
    live, stop = (
        shell(line.replace("make", "make -n"), ROOT) for line in commands("edge.md#try-it")
    )
    assert "-m servers live\n" in live
    assert "-m servers stop\n" in stop
    outcome = show(tmp_path, kafka, influxdb, print)
    assert len(outcome.notified() & outcome.attackers) >= 3
    assert not any(supi.removeprefix("imsi-") in str(outcome.webhook) for supi in outcome.attackers)


@pytest.fixture(scope="module")
def benign(kafka, tmp_path_factory):
    write_network(
        Scenario(subscribers=200, minutes=20),
        path := tmp_path_factory.mktemp("edge") / "benign.parquet",
    )
    return path


def test_an_edge_with_a_run_tells_its_webhook_of_a_flood(tmp_path, kafka, benign):
    cellward.train(benign, tmp_path / "runs" / "first")
    heard = []
    with receiver(heard, Tls()) as webhook, Services(tmp_path) as services:
        ours = {
            "kafka://127.0.0.1:9092/ue": f"kafka://{kafka.address()}/{tmp_path.name}{webhook[-5:]}",
            '"north"': f'"north-{webhook[-5:]}"',  # It names the group, and the broker is shared.
            "127.0.0.1:9400": free_addresses(1)[0],
            "https://soc.example/hook": f"http://{webhook}/",
        }
        (tmp_path / "edge.toml").write_text(replaced(toml_of("edge.md#with-your-own-model"), ours))
        replay, doctor, edge = commands("edge.md#with-your-own-model")
        shell(replaced(replay, ours), tmp_path)
        assert "0 bad messages" in shell(doctor, tmp_path)
        services.start("edge", edge)
        services.until(lambda: [one for one in heard if one["kind"] == "incident"], "an incident")
        assert services.stop("edge") == 0


def test_train_and_score_take_a_stream_where_they_take_a_file(tmp_path, kafka, influxdb, benign):
    """The test database has neither TLS nor tokens, and ignores this one."""
    database = f"influxdb://{influxdb.address()}/{influxdb.database()}"
    topic = kafka.topic(2)
    for url in (f"{database}/ue", f"kafka://{kafka.address()}/{topic}"):
        shell(f"cellward replay {benign} --speed 0 --to {url}", tmp_path)
    (tmp_path / "token").write_text("unused")
    shutil.copy(kafka.certificate, tmp_path / "ca.pem")
    mutual = f"?certificate={kafka.certificate}&key={kafka.key}&"
    ours = {
        "influxdb://db:8086/ran": database,
        "&tls=true": "",
        "a:9093,b:9093/ue?": f"{kafka.address('mutual')}/{topic}{mutual}",
    }
    for line in commands("edge.md#sources"):
        shell(replaced(line, ours), tmp_path)
    shell(f"cellward score runs/first {benign} --out expected.csv", tmp_path)
    assert pl.read_csv(tmp_path / "scores.csv").equals(pl.read_csv(tmp_path / "expected.csv"))
