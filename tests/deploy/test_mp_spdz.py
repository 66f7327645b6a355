"""The Dockerfile's stage for MP-SPDZ, run by the shell on a stand-in for upstream's archive."""

import hashlib
import os
import re
import shutil
import subprocess
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

ARCHIVE = "mp-spdz-0.4.2.tar.xz"
PARTY = "replicated-ring-party.x"
FILES = (
    "compile.py",
    "Compiler/a.py",
    "License.txt",
    "bin/a-license.txt",
    f"bin/Linux-amd64/{PARTY}",
)


@pytest.fixture
def pack(tmp_path):
    """Writes the archive with this text in each file, and gives its digest."""

    def write(text):
        (tmp_path / "file").write_text(text)
        with tarfile.open(tmp_path / ARCHIVE, "w:xz") as archive:
            for name in FILES:
                archive.add(tmp_path / "file", f"mp-spdz-0.4.2/{name}")
        return hashlib.sha256((tmp_path / ARCHIVE).read_bytes()).hexdigest()

    return write


@pytest.fixture(params=["file", "url"])
def build(request, deploy, tmp_path):
    """Runs the stage's command, with the test's folder for /release and /opt."""
    text = (deploy / "Dockerfile").read_text()
    (stage,) = re.findall(r"^FROM \S+ AS mp-spdz\n(.*?)^FROM", text, re.M | re.S)
    assert not re.search(r"^ADD", stage, re.M), "ADD unpacks a local archive unverified"
    assert "\nARG MPSPDZ_SHA256\n" in stage
    (script,) = re.findall(r"^COPY (\S+)", stage, re.M)
    assert f"!{script}" in (deploy.parent / ".dockerignore").read_text().splitlines()
    shutil.copy(deploy.parent / script, tmp_path)
    (command,) = re.findall(r"^RUN (.*)", stage, re.M)
    command = re.sub("/release|/opt", str(tmp_path), command)

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        place = f"http://127.0.0.1:{web.server_port}/" if request.param == "url" else ""

        def run(**arguments):
            given = {"PATH": os.environ["PATH"], "MPSPDZ": place + ARCHIVE} | arguments
            return subprocess.run(["sh", "-c", command], env=given, capture_output=True, text=True)

        yield run
        web.shutdown()


def test_the_archive_with_the_digest_is_installed(build, pack, tmp_path):
    assert build(MPSPDZ_SHA256=pack("genuine")).returncode == 0
    assert (tmp_path / "mp-spdz" / PARTY).read_text() == "genuine"


def test_another_archive_is_refused_before_it_is_unpacked(build, pack, tmp_path):
    digest = pack("genuine")
    for replace in (lambda: pack("forged"), lambda: (tmp_path / ARCHIVE).write_text("no archive")):
        replace()
        done = build(MPSPDZ_SHA256=digest)
        assert (done.returncode, "does not have the SHA-256" in done.stderr) == (1, True)
        assert not (tmp_path / "mp-spdz").exists()


@pytest.mark.parametrize("arguments", [{}, {"MPSPDZ_SHA256": ""}, {"MPSPDZ_SHA256": "none"}])
def test_a_build_without_a_digest_is_refused(build, pack, tmp_path, arguments):
    pack("genuine")
    done = build(**arguments)
    assert (done.returncode, "MPSPDZ_SHA256" in done.stderr) == (1, True)
    assert not (tmp_path / "mp-spdz").exists()


def test_compose_passes_the_digest_to_every_trustee_image(deploy):
    services = yaml.safe_load((deploy / "compose.yaml").read_text())["services"].values()
    builds = [one["build"] for one in services if one.get("build", {}).get("target") == "trustee"]
    assert ["MPSPDZ_SHA256" in one["args"] for one in builds] == [True] * 4
