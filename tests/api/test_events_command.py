"""`events` writes the summary, the CSV, the SQLite table and the counts."""

import csv
import sqlite3
from contextlib import closing

import fastavro
import pytest
from trees import SUMMARY_SCHEMA, answer, hit, u, write_json, write_trees

from cormel_import import CormelError, build_csv, summarise_events

HITS = [
    hit("A:S:1", errors=["2 - b", "1 - a"], warnings=["=HYPERLINK(1)"], TransactionCode="007"),
    hit("A:S:2", errors=["1 - a"]),
    hit("A:S:3", "OK", errors=["1 - a"]),
    {"_type": "couchbaseDocument", "_source": {"doc": {}}},
    {"_type": "couchbaseDocument", "_source": {"doc": {}}},
]


@pytest.fixture
def extract(tmp_path):
    return write_json(tmp_path / "noon.2017.json", answer(HITS))


def stored(out):
    with closing(sqlite3.connect(out / "fum.sqlite")) as database:
        return database.execute("SELECT Prefix, Warnings, extractName FROM fum").fetchall()


def test_counts_are_by_type_status_and_message(extract):
    result = summarise_events(extract)
    counts = {name: [tuple(row.values()) for row in rows] for name, rows in result.tables.items()}
    dcs = "dcsDocument"
    assert counts["by_status"] == [("couchbaseDocument", None, 2), (dcs, "KO", 2), (dcs, "OK", 1)]
    assert counts["ko_by_error_set"] == [(dcs, "1 - a", 1), (dcs, "1 - a | 2 - b", 1)]
    assert counts["ko_by_error"] == [(dcs, "1 - a", 2), (dcs, "2 - b", 1)]
    assert counts["ko_by_warning"] == [(dcs, "=HYPERLINK(1)", 1)]
    assert result.first_without_key == [f"event {n} of noon.2017.json" for n in (4, 5)]


def test_the_summary_reads_with_the_four_field_schema_and_gives_the_same_counts(extract, tmp_path):
    result = summarise_events(extract, out=tmp_path / "out")
    with (tmp_path / "out" / "fum.avro").open("rb") as stream:
        first = next(
            fastavro.reader(stream, SUMMARY_SCHEMA | {"fields": SUMMARY_SCHEMA["fields"][:4]})
        )
    assert first == {"DcxId": "S", "TrxNb": "1", "TreeId": 1, "Status": "KO"}
    assert summarise_events(tmp_path / "out" / "fum.avro").tables == result.tables


def test_a_formula_stays_text_in_the_csv_and_is_untouched_in_sqlite(extract, tmp_path):
    summarise_events(extract, out=tmp_path / "out")
    with (tmp_path / "out" / "fum.csv").open(newline="") as stream:
        first = next(csv.DictReader(stream))
    assert (first["Warnings"], first["TransactionCode"]) == ("'=HYPERLINK(1)", "007")
    assert stored(tmp_path / "out")[0] == ("A:S:1", "=HYPERLINK(1)", "noon")


def test_sqlite_keeps_earlier_extracts_and_adds_no_event_twice(extract, tmp_path):
    later = write_json(tmp_path / "later.json", [HITS[0], hit("A:S:9")])
    added = [
        summarise_events(f, out=tmp_path / "out").added_to_sqlite for f in (extract, extract, later)
    ]
    assert (added, len(stored(tmp_path / "out"))) == ([5, 0, 1], 6)


@pytest.mark.parametrize("name", ["fum.sqlite", "fum.avro"])
def test_a_file_that_was_there_before_is_not_overwritten(extract, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(CormelError, match="is in the way"):
        summarise_events(extract, out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "fum.csv").exists()


def test_a_hit_that_changed_between_extracts_is_another_event(tmp_path):
    other_type = hit("A:S:2", "OK", event_id="2") | {"_type": "etkDocument"}
    morning = [hit("A:S:1", "OK", event_id="1"), hit("A:S:2", "OK", event_id="2"), other_type]
    noon = [hit("A:S:1", "KO", event_id="1"), morning[1]]
    files = [write_json(tmp_path / "a.json", morning), write_json(tmp_path / "b.json", noon)]
    result = summarise_events(files, out=tmp_path / "out")
    assert (result.events, result.repeats, result.added_to_sqlite) == (4, 1, 4)
    trees = write_trees(tmp_path / "t.avro", [u("S", 1), u("S", 2)])
    built = build_csv(trees, events=tmp_path / "out" / "fum.avro", out=tmp_path / "csv")
    assert built.statuses["trees"] == {"KO": 1, "OK": 1}
