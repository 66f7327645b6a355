"""What format 1 stored must open in every later version, and mean the same.

If one of these fails, add a migration or a new format. Do not write the fixtures again.
"""

import json
import shutil
import sqlite3
import ssl
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from cellward.aggregator.settings import AggregatorSettings
from cellward.alerts.incidents import Incident
from cellward.alerts.store import IncidentStore
from cellward.edge.membership import Membership
from cellward.edge.service import EdgeSettings
from cellward.errors import CellwardError
from cellward.federation import provision
from cellward.federation.binding import Binding
from cellward.federation.keys import REQUEST, Request, sealing_key, signing_key
from cellward.federation.kit import Kit
from cellward.mpc import contribution, shares
from cellward.mpc.service import TrusteeSettings
from cellward.privacy.accounting import epsilon
from cellward.privacy.balance import Limits
from cellward.privacy.ledger import BudgetSpent, Ledger
from cellward.privacy.periods import period_at
from cellward.privacy.plan import Plan
from tests.formats.views import PERIODS, of_ledger, of_run, of_store

NO_CHECK_TIME = 0x200000
"""OpenSSL's flag. The fixture's certificates will expire."""


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("1"), tmp_path / "1")


def assert_holds(found, expected, at=""):
    """A later version may add fields, and another processor rounds scores differently."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{at}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), at
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{at}/{number}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-9), at
    else:
        assert found == expected, at


@pytest.mark.parametrize(
    ("name", "view"), [("run", of_run), ("ledger", of_ledger), ("store", of_store)]
)
def test_it_opens_whole_and_reads_as_when_it_was_written(folder, name, view):
    assert_holds(view(folder), json.loads((folder / f"expected-{name}.json").read_text()))


def test_the_ledger_still_holds_what_it_spent_against_a_new_release(folder):
    ledger = Ledger(folder / "ledger.sqlite")
    plan = Plan(unit="subscriber", clip=1, noise_multiplier=2.1)
    ledger.charge(plan, "train", ["a fresh period"])
    with pytest.raises(BudgetSpent):
        ledger.charge(plan, "train", PERIODS[1:])


def test_the_ledger_is_read_as_it_is_and_counts_against_the_yearly_cap_once_upgraded(
    folder, monkeypatch
):
    path, limits = folder / "ledger.sqlite", Limits(edges=3, yearly_epsilon=1.7)
    before, old = path.read_bytes(), Ledger(path)
    plans, periods = old.plans(), old.periods()
    assert path.read_bytes() == before
    with closing(sqlite3.connect(path)) as db:
        (written,) = db.execute("SELECT strftime('%s', max(at)) + 0 FROM releases").fetchone()
    monkeypatch.setattr(time, "time", lambda: written + 364 * 86_400)
    ledger = Ledger(path, old.budget, limits)
    assert (ledger.plans(), ledger.periods()) == (plans, periods)
    assert ledger.balance().year_epsilon == pytest.approx(epsilon(plans * 3, 1e-5))
    assert ledger.spent(period_at(written, 24)) == pytest.approx(ledger.spent())
    with pytest.raises(BudgetSpent, match="any 365 days"):
        ledger.charge(plans[1], "count", ["a fresh period"])


def test_the_store_knows_its_incidents_again_and_doubles_none(folder):
    store = IncidentStore(folder / "incidents.sqlite")
    before = store.incidents().incidents
    fields = set(Incident.model_fields)
    store.record(closed=[Incident(**one.model_dump(include=fields)) for one in before])
    after = store.incidents().incidents
    assert [(one.id, one.state) for one in after] == [(one.id, one.state) for one in before]
    assert not any(one.ongoing for one in after)


def test_a_later_format_is_refused_and_left_as_it_is(folder):
    for name in ("ledger.sqlite", "incidents.sqlite"):
        with closing(sqlite3.connect(folder / name)) as db:
            db.execute("PRAGMA user_version = 3")
    record = folder / "run" / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 2}))
    files = [record, folder / "ledger.sqlite", folder / "incidents.sqlite"]
    before = [path.read_bytes() for path in files]
    for view in (of_run, of_ledger, of_store):
        with pytest.raises(CellwardError, match="format"):
            view(folder)
    assert [path.read_bytes() for path in files] == before


@pytest.fixture
def kits(folder):
    kinds = {kind.ROLE: kind for kind in (AggregatorSettings, TrusteeSettings, EdgeSettings)}
    paths = (folder / "throwaway-kits").glob("*/*.toml")
    return {path.parent.name: Kit(kinds[path.stem].read(path)) for path in paths}


def presented(caller, server):
    """The certificate that `server` sees, after a handshake in memory."""
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    dialling, serving = caller.dialling(server.member), server.serving()
    for context in (dialling, serving):
        context.verify_flags |= NO_CHECK_TIME
    ends = dialling.wrap_bio(back, there), serving.wrap_bio(there, back, server_side=True)
    for end in 2 * ends:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends[1].getpeercert(binary_form=True)


def test_the_kits_still_know_each_other(kits):
    for caller, server in [
        ("north", "aggregator"),
        *(("aggregator", f"trustee-{n}") for n in "123"),
    ]:
        certificate = presented(kits[caller], kits[server])
        assert kits[server].roster.holder(certificate).name == caller


def test_the_trustees_kits_open_what_the_edges_kit_seals(kits):
    binding, values = Binding(federation="", round=0, digest="", size=3), np.uint64([1, 2, 3])
    sealed = Membership(kits["north"]).contributor().contribute(binding, values)
    signer = signing_key(kits["north"].folder).public_key()
    assert signer.public_bytes_raw() == kits["north"].member.raw_key()
    total = np.zeros(3, np.uint64)
    for seat, parcel in enumerate(contribution.parcels(sealed, 3)):
        key = sealing_key(kits[f"trustee-{seat + 1}"].folder)
        total += shares.unpack(contribution.unseal(parcel, binding, seat, key), seat, 3)
    assert np.array_equal(total, values)


def test_the_authority_still_renews_a_certificate(kits):
    north = kits["north"]
    provision.sign(north.folder.parent, Request.load(north.folder / REQUEST))
    renewed = kits["aggregator"].roster.holder(presented(north, kits["aggregator"]))
    assert renewed.name == "north"
    assert renewed.certificate != north.member.certificate
