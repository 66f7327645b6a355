import polars as pl
import pytest

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame, read_telemetry

TABLE = (
    "Timestamp,SUPI,RNTI,beam_id,ue_ip,Fault_On,Fault_Power,attack_type,uptime,tech,cqi,valid\n"
    "0,a,70,1,10.0.0.1,0,0,0,5,nr,9,1\n"
    "5,a,70,1,10.0.0.1,1,30,2,10,nr,3,1\n"
)


def test_default_features_leave_out_identifiers_labels_and_clocks(read):
    mapping = read(TABLE, label="fault on").mapping
    assert (mapping.time, mapping.entity, mapping.label) == ("Timestamp", "SUPI", "Fault_On")
    assert mapping.features == ("cqi", "valid")


def test_places_and_parts_of_the_network_are_no_default_features(read):
    table = "Latitude,Longitude,gNB,NR-ARFCN,class,ul_lat\n48.1,11.5,1,632628,eMBB,9\n"
    mapping = read(table).mapping
    assert (mapping.features, mapping.label) == (("ul_lat",), None)


def test_a_feature_that_only_grows_is_pointed_out(read):
    table = "time,sent,cqi\n" + "".join(f"{n},{n * n},{n % 15}\n" for n in range(99))
    assert [note.split("'")[1] for note in read(table).notes if "--counters" in note] == ["sent"]
    assert not any("--counters" in note for note in read(table, counters=["sent"]).notes)


@pytest.mark.parametrize("name", ["Fault_On", "supi", "rnti", "beam_id", "attack_type", "CQI"])
def test_a_label_an_identifier_or_a_repeat_is_refused_as_a_feature(read, name):
    with pytest.raises(CellwardError, match="take it out of --features"):
        read(TABLE, label="Fault_On", features=["cqi", name])


@pytest.mark.parametrize(
    ("table", "flag"),
    [
        ("sim_id,x\n1,1\n1,2\n2,3\n2,4\n", "entity"),
        ("who,x\nann,1\nbob,2\nann,3\nbob,4\n", "entity"),
        ("time,who,x\n0,ann,1\n2,ann,2\n1,bob,3\n3,bob,4\n", "entity"),
        pytest.param("sim_id,x\n" + "1,1\n" * 6000 + "2,1\n", "entity", id="late subscriber"),
        ("rnti,x\n70,1\n71,2\n70,3\n71,4\n", "entity"),
        ("seen,x\n" + "".join(f"2024-08-17 12:00:0{n},1\n" for n in range(4)), "time"),
        ("seen,x\n" + "".join(f"172389600{n},1\n" for n in range(4)), "time"),
    ],
)
def test_a_plausible_column_is_never_overlooked_unless_declined(read, table, flag):
    with pytest.raises(CellwardError, match=f"--{flag} none"):
        read(table)
    assert read(table, **{flag: "none"}).subscribers == ("device",)


def test_a_declined_column_stays_declined_under_the_mapping(read):
    table = "imsi,x,label\na,1,0\nb,2,?\n"
    again = read(table, read(table, entity="none", label="none").mapping)
    assert (again.subscribers, again.attack) == (("device",), None)


def test_a_mapping_of_one_unlabelled_device_still_sees_subscribers_and_labels(read):
    telemetry = read("time,imsi,x,label\n0,a,1,0\n1,b,1,1\n", read("time,x\n0,1\n").mapping)
    assert (telemetry.subscribers, telemetry.attack.tolist()) == (("a", "b"), [False, True])


def test_a_mapping_needs_no_label_or_cell_but_every_feature(read):
    mapping = read("time,imsi,cell,ul_rate,y1,label\n0,a,1,1,1,0\n", max_gap=7).mapping
    again = read("Y1;UL RATE;IMSI;Time\n2;3;a;0\n", mapping)
    assert (again.mapping, again.attack, again.cell) == (mapping, None, None)
    assert again.values.tolist() == [[3, 2]]
    with pytest.raises(CellwardError, match="no column 'ul_rate': is it 'ul_rates'"):
        read("time,imsi,ul_rates,y1\n0,a,1,1\n", mapping)
    with pytest.raises(CellwardError, match="no values in 'ul_rate'"):
        read("time,imsi,ul_rate,y1\n0,a,,\n", mapping)


def test_several_files_of_different_formats_are_one_table(tmp_path, read):
    first = read("time,imsi,x\n2024-08-17T12:00:10Z,007,3\n")
    first.frame().rename({"entity": "IMSI"}).write_parquet(tmp_path / "same [1].parquet")
    (tmp_path / "more.jsonl").write_text('{"imsi": "007", "x": 2, "time": 1723896005}\n')
    telemetry = read_telemetry(sorted(tmp_path.iterdir()), Columns())
    assert (telemetry.subscribers, telemetry.values.tolist()) == (("007",), [[2], [3]])
    assert telemetry.notes == {"duplicate rows dropped": 1}


def test_odd_names_and_types_do_not_stand_in_the_way(read):
    assert read("time,^x$,*\n0,1,2\n").values.tolist() == [[1]]
    frame = pl.DataFrame({"time": [1.7e9], "x": [1], "blob": [b"\xff"], "list": [[1]]})
    assert read_frame(frame, Columns()).mapping.features == ("x",)
    with pytest.raises(CellwardError, match="32-bit float"):
        read_frame(frame.cast({"time": pl.Float32}), Columns())


def test_slice_attack_has_its_46_attackers(shared_data):
    path = shared_data / "slice-attack" / "malicious_2024-09-06.csv.gz"
    telemetry = read_telemetry([path], Columns(features=("ul", "dl")))
    assert (len(telemetry.subscribers), len(telemetry.time), telemetry.notes) == (180, 70_200, {})
    assert len(set(telemetry.subscriber[telemetry.attack])) == 46


def test_the_spreadsheet_of_jamming_agrees_or_is_refused(shared_data):
    clean, raw = (shared_data / "jamming" / f"shielded_box{end}.csv" for end in ("", "_raw"))
    plain = Columns(label="Jammer_On", features=("CQI", "MCS", "C2I"))
    assert read_telemetry([raw], plain).frame().equals(read_telemetry([clean], plain).frame())
    with pytest.raises(CellwardError, match="line 2, column 'DL-BLER': '0/0'"):
        read_telemetry([raw], plain.changed(features=["DL-BLER"]))
    features = read_telemetry([clean], Columns()).mapping.features
    assert "CQI" in features
    assert not {"RNTI", "ConnectedTime_min", "Jammer_On", "BeamID"} & set(features)


def test_tractor_has_ten_subscribers_in_overlapping_trials(shared_data):
    path = shared_data / "tractor" / "multi_ue_metrics.csv.gz"
    telemetry = read_telemetry([path], Columns(features=("dl_mcs",)))
    assert (len(telemetry.subscribers), telemetry.mapping.max_gap) == (10, 0.6)
    assert any("recordings overlap" in note for note in telemetry.notes)
