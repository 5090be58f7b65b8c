"""After any append, the database has the graph of one load, or else it is unchanged."""

import json
import shutil

import pytest
from graphs import assert_same, csv_graph, database_graph
from interrupting import Sabotage

from cormel_import import CormelError, mail_add, mail_build_csv, mail_directory, mail_load, query
from cormel_import.neo4j.bolt.load_record import read_load_record, write_load_record
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.sources.tables.inference.load_record import from_json

HEADER = (
    "#Fields: date-time,source-context,event-id,message-id,sender-address,recipient-address,"
    "related-recipient-address\n"
)
JANUARY = {"since": "2024-01-01", "until": "2024-01-31"}
FEBRUARY = {"since": "2024-02-01", "until": "2024-02-29"}
BOTH = {"since": "2024-01-01", "until": "2024-02-29"}


def email(day, sender, recipient, event="RECEIVE", related=""):
    """A log line. The day is also the message's id."""
    return f"2024-{day}T12:00:00Z,,{event},<{day}>,{sender}@x.org,{recipient}@x.org,{related}\n"


def add(store, *lines):
    (log := store.with_name("mail.log")).write_text(HEADER + "".join(lines))
    mail_add(log, store=store)


def add_directory(store, date, text):
    (file := store.with_name("people.csv")).write_text(text)
    mail_directory(file, date=date, store=store)


@pytest.fixture
def store(tmp_path):
    path = tmp_path / "mail.sqlite"
    january = [email("01-05", "a", "b"), email("01-20", "a", "b"), email("01-21", "b", "team")]
    add(path, *january, email("02-03", "a", "b"), email("02-04", "b", "team"))
    return path


def append(store, db, **options):
    return mail_load(store=store, db=db, append=True, **options)


def assert_is_one_load(store, db, **options):
    out = store.with_name("out")
    shutil.rmtree(out, ignore_errors=True)
    mail_build_csv(store=store, out=out, **options)
    assert_same(database_graph(db), csv_graph(out))
    return json.loads((out / "manifest.json").read_text())


def assert_refused(store, db, message, **options):
    before = database_graph(db)
    with pytest.raises(CormelError, match=message):
        append(store, db, **options)
    assert database_graph(db) == before


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        (JANUARY, FEBRUARY, {"min_weight": 2}),
        (FEBRUARY, JANUARY, {"undirected": True}),
        (JANUARY, {"since": "2024-01-15", "until": "2024-02-29"}, {}),
    ],
)
def test_two_periods_give_one_load_and_repeats_change_nothing(
    store, scratch, first, second, options
):
    append(store, scratch, **first, **options)
    append(store, scratch, **second, **options)
    assert_is_one_load(store, scratch, **BOTH, **options)
    again = append(store, scratch, **first, **options)
    assert not again.notices and not any(again.written.relationships.values())
    manifest = assert_is_one_load(store, scratch, **BOTH, **options)
    # A bulk load stores the manifest's record, so later appends treat both databases alike.
    with connect(scratch, None) as session:
        record = read_load_record(session)
    assert record["mail"] == manifest["load_record"]["mail"]
    assert from_json(manifest["load_record"]) == []


def test_late_logs_and_a_new_directory_replace_what_they_contradict(store, scratch):
    old = "address,manager,Desk\na@x.org,,1\nb@x.org,a@x.org,2\ngone@x.org,b@x.org,3\n"
    add_directory(store, "2024-01-01", old)
    append(store, scratch, **JANUARY)
    query("MATCH (p:Person {key: 'a@x.org'}) SET p.score = 1", db=scratch)
    add(store, email("01-21", "b", "c", "EXPAND", "team@x.org"), email("01-06", "a", "b"))
    add_directory(store, "2024-02-01", "address,manager,Team\nb@x.org,,x\na@x.org,b@x.org,y\n")
    result = append(store, scratch, **FEBRUARY)
    assert result.directory_date == "2024-02-01"
    assert "weights changed: 1; relationships removed: 3; people removed: 2" in result.notices[0]
    scored = query("MATCH (p {score: 1}) REMOVE p.score RETURN p.key AS key", db=scratch)
    assert scored.rows == [{"key": "a@x.org"}]
    assert_is_one_load(store, scratch, **BOTH)


def test_a_users_value_stays_although_a_directory_has_a_column_of_its_name(store, scratch):
    add_directory(store, "2024-01-01", "address,manager,dept\na@x.org,,Sales\n")
    append(store, scratch, **JANUARY)
    query("MATCH (p {key: 'b@x.org'}) SET p.dept = 'Legal', p.manager = 'a@x.org'", db=scratch)
    people = "MATCH (p:Person) WHERE p.dept IS NOT NULL RETURN p.dept AS dept, p.manager AS manager"
    assert not append(store, scratch, **JANUARY).notices
    assert len(query(people, db=scratch).rows) == 2

    add_directory(store, "2024-02-01", "address,manager\na@x.org,\n")
    append(store, scratch, **FEBRUARY)
    assert query(people, db=scratch).rows == [{"dept": "Legal", "manager": "a@x.org"}]


def test_an_append_that_no_single_load_equals_is_refused(store, scratch, tmp_path):
    older_copy = shutil.copy(store, tmp_path / "older.sqlite")
    add_directory(store, "2024-01-01", "address,manager\nb@x.org,a@x.org\n")
    append(store, scratch, **JANUARY)
    for options in ({"min_weight": 2}, {"undirected": True}, {"domains": ["x.org"]}):
        assert_refused(store, scratch, "loaded with --min-weight 1, and", **FEBRUARY, **options)
    assert_refused(store, scratch, "gap.*--since 2024-02-01", since="2024-02-02")
    assert_refused(store, scratch, "gap.*--until 2023-12-31", until="2023-12-30")
    add(other := tmp_path / "other.sqlite", *(email(f"02-1{n}", "a", "b") for n in range(9)))
    for wrong_store in (other, older_copy):
        assert_refused(wrong_store, scratch, "is not the store", **FEBRUARY)
    query("MATCH (p:Person {key: 'team@x.org'}) CREATE (p)-[:OWNS]->(:Room {key: '1'})", db=scratch)
    add(store, email("01-21", "b", "c", "EXPAND", "team@x.org"))
    assert_refused(store, scratch, "team@x.org is no longer .* OWNS", **FEBRUARY)


def test_a_database_without_a_record_must_first_get_its_own_options_again(store, scratch):
    append(store, scratch, **JANUARY)
    with connect(scratch, None) as session:
        write_load_record(session, None)
    assert_refused(store, scratch, "no record of its period", **FEBRUARY)
    append(store, scratch, **JANUARY)
    append(store, scratch, **FEBRUARY)
    assert_is_one_load(store, scratch, **BOTH)


def test_an_append_that_was_cut_short_can_be_repeated(store, scratch):
    append(store, scratch, **JANUARY)
    add(store, email("01-21", "b", "c", "EXPAND", "team@x.org"))
    with pytest.raises(ZeroDivisionError):
        append(store, scratch, progress=Sabotage("store relationships", lambda: 1 / 0), **FEBRUARY)
    append(store, scratch, **FEBRUARY)
    assert_is_one_load(store, scratch, **BOTH)
