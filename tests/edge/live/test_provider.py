from cellward.alerts.settings import ApiSettings
from cellward.privacy.secret import own_secret
from cellward.studies.loopback import free_addresses
from cellward.threats.clusters import as_classifier, fit_clusters
from cellward.threats.encrypted.server import providing
from cellward.threats.examples import gather
from cellward.threats.naming import named
from servers.replica import Replica, eventually


def test_a_live_edge_has_its_incidents_named_by_a_provider(site, network, kafka, tmp_path):
    telemetry, window = network.scores.telemetry, network.run.model.architecture.window
    classifier = as_classifier(telemetry.mapping.features, fit_clusters(gather(telemetry, window)))
    in_the_clear = named(network.scores.incidents, telemetry, window, classifier)
    expected = {incident.id: incident.threat.label for incident in in_the_clear}
    assert len(set(expected.values())) > 1

    def labels():
        return {id: one.threat and one.threat.label for id, one in site.incidents().items()}

    source, (address,) = f"kafka://{kafka.address()}/{kafka.topic(1)}", free_addresses(1)
    live = {"source": source, "run": str(network.run.folder), "checkpoint_seconds": 0.2}
    threats = {"provider": f"http://{address}", "token_file": str(tmp_path / "token")}
    site.play(network.rows, source)
    with (
        providing(classifier, ApiSettings(address=address), own_secret(tmp_path / "token")),
        Replica(site.folder, name=site.name, live=live | {"lateness_seconds": 1}, threats=threats),
    ):
        eventually(lambda: site.state.exists() and labels() == expected, "the labels")
