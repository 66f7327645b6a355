"""No ε per subscriber is given for an identifier that one person has many of."""

import pytest

import cellward
from cellward import CellwardError
from cellward.privacy.plan import Budget
from cellward.studies.comparison import compare
from cellward.studies.study import Study
from cellward.studies.threats import train_threats
from cellward.studies.tuning import tune
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame

WAY_FORWARD = "permanent identifier.*--entity.*--privacy-unit window"


@pytest.fixture(scope="module")
def phone(make_table):
    """One phone that reconnects, under 24 RNTIs."""
    return make_table(24, 70, attackers=4).rename({"imsi": "rnti"}).drop("cell")


def unit_for(table, entity):
    study = Study.divide(read_frame(table.rename({"rnti": entity}), Columns(entity=entity)), 6)
    return study.unit_for(Budget(), private=True).unit


@pytest.mark.parametrize(
    "entity",
    [
        *("RNTI", "C-RNTI", "rnti_hex", "5g_tmsi", "5G-S-TMSI", "guti", "suci", "ul_teid"),
        *("ran_ue_id", "amfUeNgapId", "enb_ue_s1ap_id", "mme_ue_id", "gNB-DU UE F1AP ID"),
        *("ue_index", "UE idx", "pdu_session_id", "flow_id"),
        *("ip", "bearer_0_ip", "ueip", "UE IPv6", "IP Address", "srcaddr"),
    ],
)
def test_a_temporary_identifier_is_refused(phone, entity):
    with pytest.raises(CellwardError, match=WAY_FORWARD):
        unit_for(phone, entity)


@pytest.mark.parametrize(
    "entity",
    ["IMSI", "supi", "imeisv", "msisdn", "ue_id", "Modem", "chip", "house_id", "site_id"],
)
def test_a_permanent_identifier_is_taken(phone, entity):
    assert unit_for(phone, entity) == "subscriber"


def test_a_base_stations_own_number_for_a_ue_is_refused(phone):
    srsran = phone.rename({"up": "ul_brate", "down": "dl_brate"}).with_columns(ue="rnti")
    study = Study.divide(read_frame(srsran, Columns(entity="ue")), 6)
    with pytest.raises(CellwardError, match=WAY_FORWARD):
        study.unit_for(Budget(), private=True)


def test_no_command_gives_an_epsilon_per_rnti(phone, tmp_path):
    for command in (
        lambda: cellward.train(phone, tmp_path / "run"),
        lambda: cellward.train(phone, tmp_path / "run", services="embedded"),
        lambda: compare(phone, phone, Columns(), runs=1),
        lambda: tune(phone, phone, Columns(), trials=1),
    ):
        with pytest.raises(CellwardError, match=WAY_FORWARD):
            command()
    assert not list(tmp_path.iterdir())


def test_a_later_file_cannot_bring_subscribers_that_the_first_did_not_name(phone, tmp_path):
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    phone.drop("rnti")[:70].write_csv(files[0])
    phone.write_csv(files[1])
    with pytest.raises(CellwardError, match=WAY_FORWARD):
        cellward.train(files, tmp_path / "run", window=6, rounds=1)


@pytest.mark.parametrize(
    ("options", "claim"), [({"privacy_unit": "window"}, "per window"), ({"private": False}, "none")]
)
def test_rntis_train_where_nothing_is_claimed_per_subscriber(phone, tmp_path, options, claim):
    run = cellward.train(phone, tmp_path / "run", window=6, rounds=1, **options)
    assert claim in run.record.privacy


def test_threats_are_not_learnt_with_an_epsilon_per_rnti(phone, tmp_path):
    run = cellward.train(phone, tmp_path / "run", window=6, rounds=1, privacy_unit="window")
    with pytest.raises(CellwardError, match=WAY_FORWARD):
        train_threats(run, phone, epsilon=100)
