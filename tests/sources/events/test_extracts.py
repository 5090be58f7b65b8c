"""Elasticsearch extracts, in every form that users save them, give the same events."""

import gzip
import json

import pytest
from trees import answer, hit, write_json

from cormel_import import BadFileError
from cormel_import.sources.cormel.inputs import read_inputs
from cormel_import.sources.events.extract import read_extract

HITS = [
    hit(
        "A1:S#1$:2-3",
        errors=["17336 - Record in use - Re-enter"],
        warnings=["é"],
        TransactionCode="007",
    ),
    hit("A1:S2:1", "OK"),
]
LINES = "".join(f"{json.dumps(one, ensure_ascii=False)}\r\n\r\n" for one in HITS)
DOTTED = [
    {
        "Prefix": ["A1:S#1$:2-3"],
        "TransactionStatus": ["KO"],
        "TransactionCode": ["007"],
        "TransactionErrors.Errors.Error": ["17336 - Record in use - Re-enter"],
        "TransactionErrors": {"Warnings.Warning": "é"},
    },
    {"Prefix.keyword": ["A1:S2:1"], "TransactionStatus.keyword": ["OK"]},
]


def page(hits, total):
    return answer([one | {"sort": [1]} for one in hits], total)


FORMS = {
    "gzip": gzip.compress(LINES.encode()),
    "documents": "\n".join(json.dumps(one["_source"]) for one in HITS).encode(),
    "list of documents": json.dumps([one["_source"] for one in HITS]).encode(),
    "dotted names": json.dumps(answer([{"_source": one} for one in DOTTED])).encode(),
    "fields": json.dumps(answer([{"_id": "1", "fields": one} for one in DOTTED], 1)).encode(),
    "async search": json.dumps({"is_partial": False, "response": answer(HITS)}).encode(),
    "search after": json.dumps([page(HITS[:1], 2), page(HITS[1:], 2), page([], 2)]).encode(),
    "skipped shards": json.dumps(
        answer(HITS, _shards={"total": 5, "successful": 5, "skipped": 3, "failed": 0})
    ).encode(),
    "version 7": json.dumps(answer(HITS, {"value": 2, "relation": "eq"})).encode(),
    "list of hits": json.dumps(HITS).encode(),
    "lines": LINES.encode(),
    "byte order mark": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "no-break spaces": LINES.replace(
        " - Record in use - ", "\xa0-\xa0Record\xa0in\xa0use\xa0-\xa0"
    ).encode(),
    "status in lower case": LINES.replace('"OK"', '" ok"').encode(),
    "Kibana": json.dumps({"rawResponse": answer(HITS)}).encode(),
    "multi-search": json.dumps({"responses": [answer([one]) for one in HITS]}).encode(),
    "scroll": "\n".join(json.dumps(answer([one], 2, _scroll_id="x")) for one in HITS).encode(),
    "other letter case": LINES.replace("Prefix", "prefix")
    .replace("Transaction", "TRANSACTION")
    .encode(),
}


def one_event(tmp_path, source, **rest):
    path = write_json(tmp_path / "x.json", [{"_source": source, **rest}])
    return read_extract(path).events.row(0, named=True)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_events(tmp_path, form):
    (tmp_path / "x.json").write_bytes(FORMS[form])
    extract = read_inputs(tmp_path)
    assert extract.notices == []
    assert extract.events.select(
        "DcxId", "TrxNb", "TreeId", "Status", "Code", "Errors", "Warnings"
    ).rows() == [
        ("S#1$", "2-3", 2, "KO", "007", ["17336 - Record in use - Re-enter"], ["é"]),
        ("S2", "1", 1, "OK", None, [], []),
    ]


@pytest.mark.parametrize(
    ("source", "key"),
    [
        ({"Prefix": "A1:S:12-3-4", "DcxID": "other"}, ("S", "12-3-4", 12)),
        ({"Prefix": "A1:S", "DcxID": "D"}, ("D", "0", 0)),
        ({"Prefix": "A1:S:x-1", "DcxID": "D"}, ("D", "0", 0)),
        ({"Prefix": "BARE#1"}, ("BARE#1", "0", 0)),
        ({"doc": {"Prefix": "A1:S:3"}}, ("S", "3", 3)),
        ({"Prefix": "A1:S"}, ("", "0", 0)),
        ({}, ("", "0", 0)),
    ],
)
def test_the_key_comes_from_the_prefix_or_else_names_a_session(tmp_path, source, key):
    event = one_event(tmp_path, source)
    assert (event["DcxId"], event["TrxNb"], event["TreeId"]) == key


def test_a_lone_message_and_a_numeric_code_are_read(tmp_path):
    event = one_event(
        tmp_path, {"TransactionCode": 131, "TransactionErrors": {"Errors": {"Error": "x"}}}
    )
    assert (event["Code"], event["Errors"], event["Status"]) == ("131", ["x"], None)


@pytest.mark.parametrize(
    ("value", "shortfall"),
    [
        (answer(HITS, 8123), "it holds 2 of 8,123 hits"),
        (answer(HITS, {"value": 2, "relation": "gte"}), "it holds 2 of more than 2 hits"),
        (answer(HITS, timed_out=True), "the query timed out with 2 hits"),
        (answer(HITS, _shards={"total": 5, "failed": 1}), "1 of 5 shards failed"),
        (answer(HITS, _shards={"total": 5, "successful": 3}), "2 of 5 shards did not answer"),
        (
            answer(HITS, _clusters={"total": 3, "successful": 2}),
            "1 of 3 clusters did not answer in full",
        ),
        (
            {"responses": [{"error": {"reason": "no index"}, "status": 404}, answer(HITS)]},
            "search 1 in it failed (no index)",
        ),
        ({"responses": [page([one], 2) for one in HITS]}, "it holds 1 of 2 hits"),
        (
            {"is_running": True, "is_partial": True, "response": answer(HITS)},
            "the search was still running, with 2 hits so far",
        ),
        ([page(HITS[:1], 3), page(HITS[:1], 3), page(HITS[1:], 3)], "it holds 2 of 3 hits"),
    ],
)
def test_an_incomplete_extract_is_reported_with_its_numbers(tmp_path, value, shortfall):
    path = write_json(tmp_path / "x.json", value)
    found = read_inputs(tmp_path)
    assert found.notices == [f"{path} is incomplete: {shortfall}."]
    assert set(found.events["Status"]) == {"KO", "OK"}


def test_the_pages_of_one_search_may_be_files_apart(tmp_path):
    hits = [hit(f"A:S:{n}") for n in range(5)]
    write_json(tmp_path / "1.json", page(hits[:2], 5))
    write_json(tmp_path / "2.json", page(hits[2:4], 5))
    assert read_inputs(tmp_path).warnings == [
        "1.json is incomplete: with the pages in 1 more of the files, it holds 4 of 5 hits."
    ]
    write_json(tmp_path / "3.json", page(hits[4:], 5))
    assert read_inputs(tmp_path).warnings == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"hits":\n {"hits": [,]}}', "is not valid JSON: line 2, column 12"),
        (b'{"hits": {"hits": [', "is cut short: line 1, column 20"),
        (b'\n{"_source": {"Prefix": "\xe9"}}', "is not UTF-8 text at line 2"),
        (b'{"_source": {}}\n{"a": 1}', "the value at line 2 is neither"),
        (
            b'[{"_source": {}}, {"_source": {"Prefix": {}}}]',
            "in hit 2 .* Prefix is not a single text",
        ),
        (b'{"error": {"reason": "no such index"}, "status": 404}', "an error .*: no such index"),
        (
            b'{"_source": {"TransactionStatus": "\\ud800"}}',
            "Status of event 1 has half a surrogate",
        ),
        (json.dumps(hit("p", errors=["x" * 9000])).encode(), "Errors of event 1 has 9,000 bytes"),
        (b"[" * 100_000, "nests too deep"),
        (b'{"_source": {"Prefix": """a "b" c"""}}', "triple quotes, as Kibana's Console"),
        (b'{"hits": {"hits": [{"_id": "1"}]}}', "neither _source nor fields"),
        (gzip.compress(LINES.encode())[:-9], "is not a whole gzip file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_extract_is_named_with_the_position(tmp_path, content, cause):
    (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(BadFileError, match=rf"x\.json .*{cause}"):
        read_inputs(tmp_path)


def test_other_json_in_a_folder_is_passed_over_by_name(tmp_path):
    write_json(tmp_path / "ticket.json", {"title": "outage"})
    assert read_inputs(tmp_path).notices == [
        f"Skipped, with no events to add: {tmp_path}/ticket.json."
    ]
