import pytest

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns
from cellward.telemetry.profiles import NCSRD_FEATURES
from cellward.telemetry.reading import read_telemetry

A, C, OTHER, SYNTHETIC = "8642840401612300", "8642840401594200", "8600000000000001", "0" * 15 + "1"
WHEN = {0: "2024-08-17 13:00:00", 1: "2024-08-18 07:30:00", 5: "2024-08-21 17:30:00"}


def merged(malicious, labels=("attack", "malicious", "attack_number")):
    """Each device before any attack, in attack 1 and in attack 5, marked as the real file is."""
    lines = [("_time", "imeisv", *NCSRD_FEATURES, *labels)]
    for device, fixed in malicious.items():
        for number, time in WHEN.items():
            marks = {"attack": int(number > 0), "malicious": fixed, "attack_number": number}
            lines.append((time, device, *[1] * len(NCSRD_FEATURES), *map(marks.get, labels)))
    return "\n".join(",".join(map(str, line)) for line in lines)


def kinds(telemetry):
    assert (telemetry.attack == (telemetry.kind > 0)).all()
    return dict(zip(telemetry.subscribers, telemetry.kind.reshape(-1, 3).tolist(), strict=True))


@pytest.mark.parametrize(
    "labels",
    [
        ("attack", "malicious", "attack_number"),
        ("attack_number",),
        ("attack", "malicious"),
        ("attack",),
        (),
    ],
)
def test_only_devices_that_take_part_are_labelled(read, labels):
    table = merged({A: 1, C: 1, OTHER: 0}, labels)
    telemetry = read(table)
    assert (telemetry.mapping.profile, telemetry.mapping.features) == ("ncsrd", NCSRD_FEATURES)
    assert kinds(telemetry) == {A: [0, 1, 5], C: [0, 0, 5], OTHER: [0, 0, 0]}
    assert kinds(read(table, read(merged({A: 1})).mapping)) == kinds(telemetry)


def test_synthetic_devices_go_by_their_number_and_unknown_ones_by_malicious(read):
    assert kinds(read(merged({SYNTHETIC: 0, OTHER: 1}))) == {SYNTHETIC: [0, 1, 5], OTHER: [0, 1, 5]}
    assert read(merged({OTHER: 1}, ("attack", "malicious"))).attack.tolist() == [False, True, True]


@pytest.mark.parametrize("labels", [("attack_number",), ("attack",)])
def test_unknown_devices_are_never_silently_all_benign(read, labels):
    with pytest.raises(CellwardError, match="marks attacks but no attacker"):
        read(merged({OTHER: 0}, labels))
    assert read(merged({OTHER: 0}, labels), read(merged({A: 1})).mapping).attack is None
    assert read(merged({OTHER: 0}, ())).attack is None


def test_an_attack_of_unknown_kind_leaves_the_kinds_of_the_others(read):
    telemetry = read(merged({A: 1, OTHER: 1}, ("attack", "malicious")))
    assert telemetry.subscribers == (OTHER, A)
    assert telemetry.attack.tolist() == [False, True, True] * 2
    assert telemetry.kind.tolist() == [0, 0, 0, 0, 1, 5]


def test_an_explicit_label_is_taken_as_it_stands(read):
    telemetry = read(merged({OTHER: 0}), label="attack")
    assert (telemetry.attack.tolist(), telemetry.kind) == ([False, True, True], None)


def test_the_group_of_the_serving_cell_gives_the_values(read):
    names = ("cell_id", *NCSRD_FEATURES)
    header = ",".join(f"cell_{cell}_{name}" for cell in (1, 3) for name in names)
    on = {cell: ",".join([f"{cell}.0"] * len(names)) for cell in (1, 3)}
    off = "," * (len(names) - 1)
    table = f"_time,imeisv,{header}\n0,{A},{on[1]},{off}\n5,{A},{off},{on[3]}\n"
    telemetry = read(table)
    assert telemetry.values.tolist() == [[1] * len(NCSRD_FEATURES), [3] * len(NCSRD_FEATURES)]
    assert (telemetry.cells, telemetry.cell.tolist(), telemetry.notes) == (("1", "3"), [0, 1], {})


def test_the_real_per_cell_rows_are_read(shared_data):
    frame = read_telemetry([shared_data / "ncsrd" / "classic_tabular_2rows.csv"], Columns()).frame()
    chosen = frame.select("entity", "dl_bitrate", "dl_retx", "cell", "attack")
    assert chosen.row(1) == ("3557821101183501", 5421, 2, "1", False)
