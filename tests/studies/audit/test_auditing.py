import json
from contextlib import chdir

import pytest

import cellward
from cellward import CellwardError
from cellward.datasets.generator import Scenario, write_network
from cellward.studies.audit.auditing import audit
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.inference import infer
from cellward.telemetry.reading import read_frame, read_telemetry
from tests.manual.pages import quickly

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def audited(make_table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    table = make_table(subscribers=150, rows=150, attackers=6)
    kinds = table["cell"].cast(str).replace({"0": HOSTILE})
    table.with_columns(type=kinds).write_csv(data := folder / "attacks.csv")
    (folder / "benign.csv").symlink_to(data)
    run = cellward.train(
        data, folder / "run", window=8, rounds=12, features=["up", "down", "retries"]
    )

    def files():
        return {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()}

    before = files()
    with chdir(folder):
        assert "HOLDS" in quickly("audits.md#audits", audit="--out . --effort 0.25 --by type")
    assert files() == before
    assert [path.stat().st_mode & 0o077 for path in folder.glob("audit.*")] == [0, 0]
    return json.loads((folder / "audit.json").read_text()), (folder / "audit.html").read_text()


def test_the_report_opens_with_the_risks_and_holds_no_identifier_or_markup(audited):
    found, page = audited
    assert all(found[key] for key in ("privacy", "evasion", "poisoning", "fairness"))
    assert page.split("<h2>")[1].startswith("Risks")
    assert HOSTILE in [row["group"] for row in found["fairness"]["type"]["rows"]]
    assert HOSTILE not in page
    assert "000000000000017" not in json.dumps(found)


def test_inference_succeeds_without_noise_on_subscribers_that_differ(tmp_path):
    write_network(Scenario(subscribers=60, minutes=8), data := tmp_path / "rows.parquet")
    run = cellward.train(data, tmp_path / "run", window=8, rounds=30)
    bench = Bench.of(run, read_telemetry([data], run.record.mapping), None, 0.6)
    bare, private = (infer(bench, private=private) for private in (False, True))
    assert min(bare.membership.auc, bare.attribute.auc) > 0.65
    assert max(private.membership.auc, private.attribute.auc) < 0.65


def test_no_defence_is_said_to_hold_against_an_attack_that_fails_without_it(audited):
    found = audited[0]
    for risk, name in zip(found["risks"], ("membership", "attribute"), strict=False):
        control = found["privacy"][name]["rows"][0]["attack AUC"]
        assert risk["verdict"] != "holds" or control > 0.6


def test_a_bare_update_gives_its_window_away_and_a_protected_one_does_not(audited):
    rows = audited[0]["privacy"]["reconstruction"]["rows"]
    assert rows[0]["levels recovered"] > 0.6
    assert rows[-1]["levels recovered"] < 0.5


def test_the_canary_controls_break_the_claim(audited):
    assert all(row["ε at least"] > 2 for row in audited[0]["privacy"]["canary"]["rows"][1:])


def test_flipped_updates_wreck_a_model_and_the_edges_refuse_it(audited):
    rows = {row["attack"]: row for row in audited[0]["poisoning"]["attacks"]["rows"]}
    assert rows["sign-flipped"]["edges that accept"] == 0
    assert rows["sign-flipped"]["accept as first model"] == 0
    assert rows["sign-flipped"]["cost"] < 0.001  # An edge's own model is not quite the clean one.
    assert min(row["no defence"] or 1 for row in rows.values()) < 0.9


def test_scores_give_the_detector_away_and_art_measures_it(audited):
    evasion = audited[0]["evasion"]
    assert max(row["rank correlation"] for row in evasion["extraction"]["rows"]) > 0.6
    assert all(0 < row["CLEVER"] <= 2 for row in evasion["robustness"]["rows"])


def test_data_without_attacks_is_judged_on_floods_that_are_called_synthetic(trained, benign_csv):
    bench = Bench.of(trained, read_telemetry([benign_csv], trained.record.mapping), None, 1)
    assert bench.synthetic
    assert bench.auc(trained.model) > 0.8


def test_too_little_data_is_refused(trained, make_table):
    with pytest.raises(CellwardError, match="100 benign windows"):
        Bench.of(trained, read_frame(make_table(subscribers=3), trained.record.mapping), None, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": ["colour"]}, "no column 'colour'"),
        ({"by": ["imsi"]}, "at most 100 groups"),
        ({"effort": float("nan")}, "--effort"),
    ],
)
def test_a_bad_option_stops_the_audit_before_it_starts(
    trained, attacked_csv, tmp_path, options, cause
):
    with pytest.raises(CellwardError, match=cause):
        audit(trained, attacked_csv, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
