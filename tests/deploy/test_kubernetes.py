import subprocess

import kubernetes_validate
import pytest
import yaml

from cellward.aggregator.settings import AggregatorSettings
from cellward.edge.service import EdgeSettings
from cellward.federation.address import host_and_port
from cellward.mpc.service import TrusteeSettings

ROLES = {"edge": EdgeSettings, "centre": AggregatorSettings, "trustee": TrusteeSettings}


@pytest.fixture(params=ROLES)
def folder(request, deploy):
    return deploy / "kubernetes" / request.param


@pytest.fixture
def settings(folder):
    (path,) = folder.glob("*.toml")
    return ROLES[folder.name].read(path)


@pytest.fixture
def objects(folder, tool):
    return list(yaml.safe_load_all(subprocess.check_output([tool("kubectl"), "kustomize", folder])))


def specs(objects, kind):
    return [one["spec"] for one in objects if one["kind"] == kind]


def test_the_settings_are_valid_and_keep_the_state_on_its_volume(settings):
    assert (str(settings.kit), str(settings.state)) == ("/kit", "/state")


def test_every_object_fits_the_schema_of_kubernetes(objects):
    for one in objects:
        kubernetes_validate.validate(one, "1.37", strict=True)


def test_every_mount_has_its_volume(objects):
    (workload,) = specs(objects, "StatefulSet")
    pod = workload["template"]["spec"]
    volumes = [one["name"] for one in pod["volumes"]]
    volumes += [one["metadata"]["name"] for one in workload["volumeClaimTemplates"]]
    mounts = {mount["name"] for one in pod["containers"] for mount in one["volumeMounts"]}
    assert mounts == set(volumes)


def test_services_and_policies_open_just_the_ports_that_listen(objects, settings):
    addresses = settings.monitor, getattr(settings, "listen", None)
    listening = {host_and_port(address)[1] for address in addresses if address}
    listening |= set() if settings.role == "trustee" else {8501}
    rules = [rule for policy in specs(objects, "NetworkPolicy") for rule in policy["ingress"]]
    for opening in (specs(objects, "Service"), rules):
        assert {port["port"] for one in opening for port in one["ports"]} == listening
