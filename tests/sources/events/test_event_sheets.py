"""Events in CSV: from Kibana's Discover, as a summary's fields, and our own table."""

import gzip

import pytest
from trees import answer, event, hit, t, u, write_json, write_summary, write_trees

from cormel_import import BadFileError, build_csv, summarise_events
from cormel_import.sources.cormel.inputs import read_inputs

DISCOVER = (
    '"@timestamp",_id,Status,Prefix,"TransactionStatus.keyword","TransactionErrors.Errors.Error"\n'
    '"Aug 29, 2017 @ 09:35:01.000",a,open,A1:S:2-3,KO,"1 - No seat, sorry, 2 - Fare ""Y"""\n'
    '"Aug 29, 2017 @ 09:35:02.000",b,open,A1:S:1,ok,-\n'
)
SUMMARY = (
    "DcxId,TrxNb,TreeId,Status,Errors\n"
    'S,2-3,2,KO,"1 - No seat, sorry | 2 - Fare ""Y"""\n'
    "S,1,1,OK,\n"
)
EVENTS = [
    ("S", "2-3", 2, "KO", ["1 - No seat, sorry", '2 - Fare "Y"']),
    ("S", "1", 1, "OK", []),
]
FORMS = {
    "Discover": DISCOVER.encode(),
    "a list as JSON": DISCOVER.replace(
        '"1 - No seat, sorry, 2 - Fare ""Y"""', '"[""1 - No seat, sorry"",""2 - Fare \\""Y\\""""]"'
    ).encode(),
    "summary": SUMMARY.encode(),
    "gzip": gzip.compress(SUMMARY.encode()),
    "from a spreadsheet": (
        "Outage\r\n\r\ndcx id;TRXNB;Tree Id;status;errors\r\n"
        'S;2-3;2.0;ko;"1 - No seat, sorry | 2 - Fare ""Y"""\r\n;;;;\r\nS;1.0;1;OK.;\r\n'
    ).encode("utf-16"),
}


def read(path):
    return (
        read_inputs(events=path)
        .events.select("DcxId", "TrxNb", "TreeId", "Status", "Errors")
        .rows()
    )


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_events_named_or_in_a_folder(tmp_path, form):
    (path := tmp_path / ("e.csv.gz" if form == "gzip" else "e.csv")).write_bytes(FORMS[form])
    assert read(path) == read(tmp_path) == EVENTS


def test_our_own_table_gives_its_events_back_and_does_not_double_its_summary(tmp_path):
    files = [
        write_json(tmp_path / "a.json", answer([hit("A:S:1", errors=["=1+1", "2 - b, 3 - c"])])),
        write_summary(tmp_path / "b.avro", [event("Z", "2-3", "OK"), event("Z", "0", "")]),
    ]
    summarise_events(files, out=tmp_path / "out")
    assert read(tmp_path / "out" / "fum.csv") == read(tmp_path / "out") == read(files)


def test_our_list_of_unmatched_events_is_not_read_again_from_a_folder(tmp_path):
    write_trees(tmp_path / "t.avro", [u("S", 1, t("1"))])
    write_json(tmp_path / "e.json", [hit("A:S:1"), hit("A:gone:1")])
    first = build_csv(tmp_path, out=tmp_path / "out", unmatched=tmp_path / "rest.csv")
    assert build_csv(tmp_path, out=tmp_path / "out").events == first.events


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SUMMARY + "S,02-Mar,2,KO,\n", "line 4, TrxNb is 02-Mar: a spreadsheet has made it a date"),
        (SUMMARY + "S,1.00E+00,1,KO,\n", "a spreadsheet has made it a number"),
        (SUMMARY + "S,1,one,KO,\n", "line 4, TreeId is 'one'"),
        (SUMMARY + "S,1\n", "line 4, there are 2 fields, and the header has 5"),
        ("a,b\n1,2\n", "has no header with Prefix and TransactionStatus"),
    ],
    ids=range(5),
)
def test_a_bad_table_is_named_with_its_place(tmp_path, text, cause):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(BadFileError, match=cause):
        read(tmp_path / "e.csv")
