import pytest

from cellward.errors import CellwardError
from cellward.telemetry import text

EXPORT = """#group,false,false,false,false,true,true,true
#datatype,string,long,dateTime:RFC3339,double,string,string,string
#default,_result,,,,,,001
,result,table,_time,_value,_field,_measurement,imsi
,,0,2024-08-17T12:00:00Z,1.5,ul,ue,
,,0,2024-08-17T12:00:05.5Z,2.5,ul,ue,001
,,1,2024-08-17T12:00:00Z,9,ul,ue,002

#group,false,false,true,true,true,false,false
#datatype,string,long,string,string,string,dateTime:RFC3339,long
#default,_result,,,,,,
,result,table,imsi,_field,_measurement,_time,_value
,,2,001,dl,radio,2024-08-17T12:00:00Z,3
,,2,001,dl,radio,2024-08-17T12:00:05.5Z,4

,result,table,imsi,_field,_measurement,_time,_value
,,3,002,dl,radio,2024-08-17T12:00:00Z,8
"""


@pytest.mark.parametrize("block", [7, text.BLOCK])
def test_fields_of_all_tables_become_columns(read, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK", block)
    telemetry = read(EXPORT.replace("\n", "\r\n"))
    assert (telemetry.mapping.features, telemetry.notes) == (("dl", "ul"), {})
    assert telemetry.frame().drop("time").rows() == [
        ("001", 3, 1.5),
        ("001", 4, 2.5),
        ("002", 8, 9),
    ]


def test_an_export_that_the_query_pivoted_is_read(read):
    export = "#default,_result,,,,\n,result,table,_time,imsi,ul\n,,0,2024-08-17T12:00:00Z,001,7\n"
    assert read(export).frame().drop("time").rows() == [("001", 7)]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (",,4,002,dl,core,2024-08-17T12:00:00Z,7\n", "line 18, column 'dl': '7' is a second value"),
        ("\n#datatype,string,string\n,error,reference\n,out of memory,\n", "the query failed"),
    ],
)
def test_a_clash_or_a_failed_query_is_refused(read, more, cause):
    with pytest.raises(CellwardError, match=cause):
        read(EXPORT + more)
