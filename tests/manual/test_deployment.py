"""docs/deployment.md. No engine or cluster runs here: their commands go to stand-ins."""

import re

import yaml

from cellward.dashboards.analysts import Analysts
from cellward.federation.provision import Layout, provision
from tests.manual.pages import ROOT, commands, follow, shell
from tests.manual.services import stand_in


def test_a_service_is_installed_as_its_image_installs_it(tmp_path):
    path, calls = stand_in("pip", tmp_path)
    follow("deployment.md#install", ROOT, env=path)
    (*_, constraints, _, listed), rest = calls()
    assert (ROOT / constraints).is_file()
    image = (ROOT / "deploy" / "Dockerfile").read_text()
    assert f"pip install -r /opt/cellward/{(ROOT / listed).resolve(strict=True).name}" in image
    assert f"pip install {' '.join(rest[-3:-1])}" in image


def test_the_image_is_a_target_and_has_the_name_that_the_manifests_use(tmp_path):
    path, calls = stand_in("docker", tmp_path)
    follow("deployment.md#images", ROOT, env=path)
    ((_, *words, context),) = calls()
    given = dict(zip(words[::2], words[1::2], strict=True))
    assert f" AS {given['--target']}\n" in (ROOT / context / given["-f"]).read_text()
    site = yaml.safe_load((ROOT / "deploy/kubernetes/edge/kustomization.yaml").read_text())
    assert given["-t"] in [f"{one['newName']}:{one['newTag']}" for one in site["images"]]


def test_compose_is_given_a_file_with_every_role(tmp_path):
    path, calls = stand_in("docker", tmp_path)
    follow("deployment.md#everything-on-one-machine", ROOT, env=path)
    ((_, _, file, verb, *_),) = calls()
    services = yaml.safe_load((ROOT / file).read_text())["services"]
    assert verb == "up"
    assert {"kafka", "edge-1", "trustee-1", "aggregator", "dashboard"} <= services.keys()


def test_the_secrets_hold_every_file_that_the_edges_pod_reads(tmp_path):
    provision(tmp_path / "kits", Layout(edges=("edge-1",)))
    for name in ("tls.crt", "tls.key"):
        (tmp_path / name).touch()
    path, calls = stand_in("kubectl", tmp_path)
    analyst, *rest = commands("deployment.md#kubernetes")
    # Without a terminal of its own, the prompt reads stdin.
    shell(analyst, tmp_path, input="a long enough password\n" * 2, start_new_session=True)
    assert Analysts.load(tmp_path / "analysts.json").admits("ada", "a long enough password")
    shell("\n".join(rest), tmp_path, env=path)

    (*_, site), *secrets, doctor = calls()
    mounted = set()
    for _, _, _, _, _, name, *files in secrets:
        for file in (tmp_path / word.removeprefix("--from-file=") for word in files):
            held = file.iterdir() if file.is_dir() else [file.resolve(strict=True)]
            mounted |= {f"/{name}/{one.name}" for one in held}
    folders = (ROOT / site, ROOT / site / "../dashboard", ROOT / site / "../party")
    manifests = "".join(file.read_text() for folder in folders for file in folder.iterdir())
    assert {one[5] for one in secrets} == set(re.findall(r"secretName: (\w+)", manifests))
    read = set(re.findall(r"(?<![\w.])/(?:analysts|api)/[\w.]+", manifests))
    assert read | {"/kit/roster.json", "/kit/tls.key"} <= mounted
    assert f"args: [edge, {doctor[-1]}]" in manifests
    assert all(f"namespace: {call[1]}\n" in manifests for call in (*secrets, doctor))
