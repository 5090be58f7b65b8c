"""An append gives the graph that one load of both days gives, or stops before it writes."""

import json
from collections import Counter

import polars as pl
import pytest
from mappings import write
from servers import emptied

from cormel_import import CormelError, query, tables_load
from cormel_import.neo4j.bolt.load_record import (
    is_record_index,
    read_load_record,
    write_load_record,
)
from cormel_import.neo4j.bolt.sessions import connect

LINK = {"type": "PAID", "from": "t", "start": {"N": "id"}, "end": {"N": "id"}}


def append(db, path, source=None, node=None, link=None, **options):
    mapping = {
        "sources": {"t": {"path": path, **(source or {})}},
        "nodes": [{"label": "N", "from": "t", "key": "id", **(node or {})}],
        "relationships": [LINK | link] if link else [],
    }
    return tables_load(mapping, db=db, append=True, **options)


def graph(db):
    """Every node and relationship, with the types of its values."""
    with connect(db, None) as session:
        rows = session.run(
            "MATCH (n) RETURN properties(n) UNION ALL MATCH ()-[r]->() RETURN properties(r) AS `properties(n)`"
        ).value()
    return Counter(repr(sorted(row.items())) for row in rows)


def values(db, name):
    return [
        row["x"] for row in query(f"MATCH (n:N) RETURN n.{name} AS x ORDER BY n.id", db=db).rows
    ]


def forget_record(db):
    """Make it a database as an earlier release left it."""
    with connect(db, None) as session:
        for name in filter(is_record_index, session.run("SHOW INDEXES YIELD name").value()):
            session.run(f"DROP INDEX `{name}`").consume()


AGREEING = {
    "thousands": ("id;x\n1;1.250,5\n", "id;x\n2;2.500\n", {}),
    "date key": ("id\n31/03/2024\n01/04/2024\n", "id\n01/04/2024\n02/04/2024\n", {}),
    "date order": ("id,x\n1,25/03/2024\n", "id,x\n2,01/04/2024\n", {"node": {"where": "x >= '2024-03-01'"}}),
    "other order": ("id,x\n1,25/03/2024\n", "id,x\n2,03/25/2024\n3,01/04/2024\n", {}),
    "date after time": ("id,x\n1,2024-03-01 10:00\n", "id,x\n2,2024-03-02\n", {}),
    "row numbers": ("x\na\nb\n", "x\nc\n", {"source": {"row_number": "id"}}),
    "link text": ("id,x\n1,x\n", "id,x\n2,1.10\n", {"node": {"properties": []}, "link": {"properties": ["x"]}}),
    "header case": ("id,City\n1,Cork\n", "id,CITY\n1,Dublin\n2,Galway\n", {}),
    "header case, empty at first": ("id,City\n1,\n", "id,CITY\n2,Galway\n", {}),
    "floats after integers": ("id,x\n1,5\n", "id,x\n2,5.5\n", {"link": {"properties": {"y": "x * 2"}}}),
    "integers after floats": ("id,x\n1,5.5\n", "id,x\n2,5\n", {}),
    "empty column": ("id,x\n1,1.5\n", "id,x\n2,\n", {"node": {"properties": {"id": "id", "y": "x * 2"}}}),
    "other format": ("id,x\n1,1.5\n", '{"id": 2, "x": 2.5}', {"node": {"properties": {"id": "id", "y": "x * 2"}}}),
    "one after an empty list": ('{"id": 1, "x": []}', '{"id": 2, "x": 2}', {}),
    "absent field": ('{"id": 1, "x": {"y": 2}}', '{"id": 2}', {"node": {"properties": {"id": "id", "y": "x.y", "z": "x.y * 2"}}}),
    "one after a list": ('{"id": 1, "x": [1.5]}', '{"id": 2, "x": 2}', {}),
}  # fmt: skip


@pytest.mark.parametrize("case", AGREEING)
def test_a_second_day_is_read_as_one_load_of_both_would(scratch, case):
    first, second, mapping = AGREEING[case]
    write({"day1": first, "day2": second})
    append(scratch, "day?", **mapping)
    both = graph(scratch)
    emptied(scratch)
    for day in ("day1", "day2", "day2"):
        append(scratch, day, **mapping)
    assert graph(scratch) == both


@pytest.mark.parametrize(
    ("first", "second", "said", "remedy"),
    [
        ("id\n1\n", "id\n2\nA4\n", "N.id is stored as integer, but id now reads as text: day2, line 3 has 'A4'", {"id": "integer"}),
        ("id,x\n1,1.50\n", "id,x\n1,1.50\n2,n/a\n", "`nulls`", {"x": "float"}),
        ("id,x\n1,11/03/2024\n", "id,x\n2,13/03/2024\n", "earlier loads read x as text", {"x": "text"}),
        ("id,x\n1,2024-03-01\n", "id,x\n2,2024-03-02\n3,2024-03-02 10:00\n", "stored as date, but x now reads as datetime", {"x": "date"}),
        ("id;x\n1;2.500\n", "id;x\n2;1.250,5\n", "reads as numbers with a decimal comma", {"x": "float"}),
    ],
)  # fmt: skip
def test_a_day_that_would_change_a_stored_type_stops_before_it_writes(
    scratch, first, second, said, remedy
):
    write({"day1": first, "day2": second})
    append(scratch, "day1")
    before = graph(scratch)
    with pytest.raises(CormelError) as stopped:
        append(scratch, "day2")
    assert said in str(stopped.value)
    assert f"`types: {json.dumps(remedy)}`".replace('"', "") in str(stopped.value)
    assert graph(scratch) == before
    append(scratch, "day2", {"types": remedy})
    types = "MATCH (n) UNWIND keys(n) AS key RETURN key, count(DISTINCT valueType(n[key])) AS types"
    assert {row["types"] for row in query(types, db=scratch).rows} == {1}


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ('{"id": 1, "x": 1}', '{"id": 2, "x": []}', "now reads as a list"),
        ("id,x\n1,2024-03-01T10:00Z\n", "id,x\n2,2024-03-02T10:00\n", "share no type"),
    ],
)
def test_a_stop_offers_no_type_that_would_not_help(scratch, first, second, said):
    write({"day1": first, "day2": second})
    append(scratch, "day1")
    with pytest.raises(CormelError, match=said) as stopped:
        append(scratch, "day2")
    assert "To reject" not in str(stopped.value)


def test_a_database_without_a_record_goes_by_its_stored_types(scratch):
    blanks = "".join(f"{n},,\n" for n in range(1_200))
    write(
        {"day1": f"id,Zip,price\n{blanks}1200,01234,2.5\n", "day2": "id,ZIP,price\n1201,54321,3\n"}
    )
    append(scratch, "day1")
    forget_record(scratch)
    append(scratch, "day2")
    assert repr([values(scratch, "Zip")[-1], values(scratch, "price")[-1]]) == "['54321', 3.0]"
    forget_record(scratch)
    write({"day3": "id;price\n1202;2.500\n"})
    with pytest.raises(CormelError, match="`decimal`"):
        append(scratch, "day3")


def test_rows_are_numbered_on_in_a_file_that_grows_and_where_no_record_says(scratch):
    numbered = {"row_number": "id"}
    for content in ("x\na\n", "x\na\nb\n"):
        write({"log": content})
        append(scratch, "log", numbered)
    append(scratch, "log", numbered, all_new=True)
    assert values(scratch, "x") == ["a", "b", "a", "b"]
    forget_record(scratch)
    write({"next": "x\nc\n"})
    with pytest.raises(CormelError, match="`first_row: 5`"):
        append(scratch, "next", numbered)
    append(scratch, "next", numbered | {"first_row": 5})
    mapping = {"sources": {"t": numbered}, "nodes": [{"label": "N", "from": "t", "key": "id"}]}
    for _ in range(2):
        tables_load(mapping, sources={"t": pl.DataFrame({"x": ["d"]})}, db=scratch, append=True)
    assert values(scratch, "x") == ["a", "b", "a", "b", "c", "d"]


def test_a_record_of_any_size_is_kept_outside_the_graph(scratch):
    record = {str(n): str(n**40) for n in range(500)}
    with connect(scratch, None) as session:
        write_load_record(session, record)
        found = read_load_record(session)
        parts = sum(map(is_record_index, session.run("SHOW INDEXES YIELD name").value()))
    forget_record(scratch)
    assert (found, parts > 1, graph(scratch)) == (record, True, {})


def test_the_summary_counts_the_stored_nodes_that_change(scratch):
    write({"day1": "id,x,y\n1,a,\n2,b,\n3,c,\n", "day2": "id,x,y\n1,a,\n2,z,\n3,,new\n4,d,\n"})
    runs = [append(scratch, day, node={"duplicates": "last"}).written for day in ("day1", "day2")]
    assert [(run.nodes, run.changed_nodes) for run in runs] == [
        ({"N": 3}, {}),
        ({"N": 1}, {"N": 2}),
    ]


def test_a_bulk_load_leaves_a_record_that_a_replacing_load_does_not_inherit(db):
    write({"a": "id;x\n1;1.250,5\n", "b": "id;x\n2;2.500\n"})

    def load(path, **options):
        mapping = {"sources": {"t": path}, "nodes": [{"label": "N", "from": "t", "key": "id"}]}
        tables_load(mapping, db=db, **options)

    load("a")
    load("b", append=True)
    assert values(db, "x") == [1250.5, 2500.0]
    load("b", replace=True)
    load("b", append=True)
    assert values(db, "x") == [2.5]


def test_stored_dates_that_stayed_text_stop_an_append_that_has_no_record(scratch):
    write({"day1": "id,x\n1,11/03/2024\n", "day2": "id,x\n2,13/03/2024\n"})
    append(scratch, "day1")
    forget_record(scratch)
    with pytest.raises(CormelError, match="earlier loads read x as text"):
        append(scratch, "day2")
