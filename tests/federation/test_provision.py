import shutil
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from cellward.aggregator.settings import AggregatorSettings
from cellward.cli.main import app
from cellward.edge.service import EdgeSettings
from cellward.errors import CellwardError
from cellward.federation import authority, provision
from cellward.federation.doctor import examine
from cellward.federation.keys import Request, make_keys
from cellward.federation.roster import Roster
from cellward.mpc.service import TrusteeSettings, run_trustee

SETTINGS = {"aggregator": AggregatorSettings, "trustee": TrusteeSettings, "edge": EdgeSettings}


def command(*words):
    return CliRunner().invoke(app, ["provision", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def kits(tmp_path):
    assert command("new", tmp_path / "kits", "--edges", "a,b,c").exit_code == 0
    return tmp_path / "kits"


def roster(kit):
    return Roster.load(kit / "roster.json")


def complaints(path):
    findings = examine(SETTINGS[path.stem].read(path), lambda _: [])
    return " ".join(finding.text for finding in findings if not finding.passed)


def test_every_kit_is_complete_and_listens_on_loopback_only(kits):
    for member in roster(kits / "authority").members:
        path = provision.settings_file(kits, member)
        assert not complaints(path)
        settings = SETTINGS[member.role].read(path)
        assert settings.state == path.parent.resolve() / "state"
        for address in (settings.monitor, getattr(settings, "listen", settings.monitor)):
            assert address.startswith("127.0.0.1:")
        assert not (path.parent / "authority.key").exists()


@pytest.mark.parametrize(("name", "role"), [("trustee-2", "trustee"), ("d", "edge")])
def test_the_authority_signs_keys_that_it_never_sees(kits, tmp_path, name, role):
    own = tmp_path / "own"
    command("keys", own, "--name", name, "--role", role)
    command("sign", kits, own / "request.json")
    assert not list((kits / name).glob("*.key"))
    shutil.copytree(kits / name, own, dirs_exist_ok=True)
    assert not complaints(own / f"{role}.toml")
    assert roster(kits / "a").named(name).share_key == Request.load(own / "request.json").share_key
    assert [one.name for one in roster(own).of("trustee")] == [f"trustee-{n}" for n in (1, 2, 3)]


def test_renewal_keeps_the_keys_and_the_settings(kits, monkeypatch):
    path = kits / "a" / "edge.toml"
    path.write_text("weight = 0.5\n" + path.read_text())
    with monkeypatch.context() as patch:
        patch.setattr(authority, "_PARTY_LIFE", timedelta(days=3))
        command("sign", kits, kits / "a" / "request.json")
    assert "provision sign" in complaints(path)
    command("sign", kits, kits / "a" / "request.json")
    assert not complaints(path)
    assert EdgeSettings.read(path).weight == 0.5


def test_a_renewal_brings_no_settings_to_copy_over_a_partys_own(kits, tmp_path):
    own = (kits / "a").rename(tmp_path / "a")
    (path := own / "edge.toml").write_text("weight = 0.5\n" + path.read_text())
    command("sign", kits, own / "request.json")
    shutil.copytree(kits / "a", own, dirs_exist_ok=True)
    assert not complaints(path)
    assert EdgeSettings.read(path).weight == 0.5


def test_edges_are_added_and_revoked_in_every_kit(kits):
    command("add", kits, "d")
    command("revoke", kits, "a")
    assert not complaints(kits / "d" / "edge.toml")
    assert [edge.name for edge in roster(kits / "trustee-3").of("edge")] == ["b", "c", "d"]


@pytest.mark.parametrize("name", ["a", "A", "authority", "trustee-1", "../x", "", "a b"])
def test_a_name_that_is_taken_or_is_no_name_changes_nothing(kits, name):
    before = sorted(kits.parent.rglob("*"))
    with pytest.raises(CellwardError):
        provision.add_edge(kits, name)
    assert sorted(kits.parent.rglob("*")) == before


def test_a_request_cannot_change_a_role_or_borrow_a_key(kits, tmp_path):
    with pytest.raises(CellwardError, match="role of edge"):
        provision.sign(kits, make_keys(tmp_path / "x", "a", "trustee"))
    borrowed = Request.load(kits / "a" / "request.json").changed(name="d")
    with pytest.raises(CellwardError, match="same share_key"):
        provision.sign(kits, borrowed)
    with pytest.raises(CellwardError, match="damaged"):
        provision.sign(kits, borrowed.changed(csr="nonsense"))


def test_only_edges_are_revoked_and_nothing_is_provisioned_twice(kits):
    with pytest.raises(CellwardError, match="no edge named"):
        command("revoke", kits, "trustee-1")
    with pytest.raises(CellwardError, match="already exists"):
        command("new", kits)
    with pytest.raises(CellwardError, match="already exists"):
        command("keys", kits / "a", "--name", "a")


@pytest.mark.parametrize(
    ("file", "cure"),
    [
        ("tls.key", "copy the kit again"),
        ("share.key", "restore it"),
        ("certificate.pem", "copy the kit again"),
        ("authority.pem", "copy the kit again"),
        ("roster.json", "from the authority"),
    ],
)
@pytest.mark.parametrize("harm", ["missing", "foreign"])
def test_the_doctor_names_the_cure_for_each_bad_file(kits, tmp_path, file, cure, harm):
    (kits / "a" / file).unlink()
    if harm == "foreign":
        command("new", tmp_path / "other", "--edges", "a")
        shutil.copy(tmp_path / "other" / "a" / file, kits / "a")
    assert cure in complaints(kits / "a" / "edge.toml")


def test_the_doctor_objects_to_a_key_that_others_can_read(kits):
    (kits / "a" / "share.key").chmod(0o644)
    assert "chmod 600" in complaints(kits / "a" / "edge.toml")


@pytest.mark.parametrize(
    ("line", "problem"),
    [("chort = 3", "chort"), ("cohort = ", "TOML"), ("state = 3", "state")],
)
def test_a_mistake_in_the_settings_is_named(kits, line, problem):
    path = kits / "trustee-1" / "trustee.toml"
    path.write_text(f'role = "trustee"\nname = "trustee-1"\nlisten = "127.0.0.1:1"\n{line}\n')
    with pytest.raises(CellwardError, match=problem):
        TrusteeSettings.read(path)


def test_a_service_refuses_the_settings_of_another(kits):
    with pytest.raises(CellwardError, match='role = "trustee"'):
        TrusteeSettings.read(kits / "a" / "edge.toml")


def test_a_trustee_without_mpspdz_stops_and_does_not_fall_back(kits, tmp_path):
    settings = TrusteeSettings.read(kits / "trustee-1" / "trustee.toml")
    party = {"home": tmp_path, "private_network": True}
    with pytest.raises(CellwardError, match=r"MP-SPDZ|setpriv"):
        run_trustee(settings.changed(engine="mpspdz", mpspdz=party, monitor=None))
