"""Every value and every name arrives exactly, in bulk and over Bolt; and appending follows on."""

import datetime as dt
import re
import shlex
from collections import Counter
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from mappings import write
from servers import emptied, stopping

from cormel_import import query, tables_load
from cormel_import.neo4j.bolt.sessions import connect

TEXTS = ["", " a ", 'q"\\', "\x1f", "\x1ea\x1f", "\0\r\n", "[1]", "`}) DELETE n //", "é\U0001f600;"]
NAMES = [
    "a:b",
    "Price (EUR)",
    "{x}",
    "*",
    "^a$",
    ":ID",
    ":row",
    "a[]",
    "%a%",
    "`\\u0060\\u0041",
    'a,"b',
    "a\nb",
]
LABEL, TYPE = "a b:c=,`\\u0041`", "`]->() DELETE a //"
# A column, and a literal for what Neo4j must then hold. None is for an absent property.
TYPED = {
    "long": (pl.Series([-(2**63)]), "-9223372036854775808"),
    "unsigned": (pl.Series([2**63 - 1], dtype=pl.UInt64), "9223372036854775807"),
    "huge": (pl.Series([2**63], dtype=pl.UInt64), "'9223372036854775808'"),
    "single": (pl.Series([0.1], dtype=pl.Float32), "0.1"),
    "infinite": (pl.Series([[float("-inf"), 5e-324]]), "[-1.0 / 0, 4.9e-324]"),
    "money": (
        pl.Series([Decimal("1234567890123.45")], dtype=pl.Decimal(15, 2)),
        "1234567890123.45",
    ),
    "roomy": (pl.Series([Decimal("0.07")], dtype=pl.Decimal(38, 20)), "0.07"),
    "fine": (pl.Series([Decimal("0.12345678901234567891")]), "'0.12345678901234567891'"),
    "kind": (pl.Series(["a"], dtype=pl.Categorical), "'a'"),
    "far": (pl.Series([3_000_000]).cast(pl.Date), "date('+10183-09-21')"),
    "nanos": (
        pl.Series([1]).cast(pl.Datetime("ns")),
        "localdatetime('1970-01-01T00:00:00.000000001')",
    ),
    "zoned": (
        pl.Series([dt.datetime(2024, 10, 27, 1, 30, tzinfo=dt.UTC)]).dt.convert_time_zone(
            "Europe/Paris"
        ),
        "datetime('2024-10-27T02:30+01:00[Europe/Paris]')",
    ),
    "offset": (pl.Series(["2024-01-31 10:00:00+05:30"]), "datetime('2024-01-31T10:00+05:30')"),
    "clock": (pl.Series([dt.time(23, 59, 59, 5)]), "localtime('23:59:59.000005')"),
    "span": (pl.Series([dt.timedelta(days=-1, microseconds=3)]), "duration('PT-86399.999997S')"),
    "days": (pl.Series([[dt.date(2024, 1, 31)]]), "[date('2024-01-31')]"),
    "flags": (pl.Series([[True, False]], dtype=pl.Array(pl.Boolean, 2)), "[true, false]"),
    "none": (pl.Series([[]], dtype=pl.List(pl.Int64)), "[]"),
    "holes": (pl.Series([[1, None]]), "'[1,null]'"),
    "deep": (pl.Series([[[b"\xff"]]]), "'[[\"ff\"]]'"),
}
LISTS = [[], ["a", "b"], TEXTS, *([text] for text in TEXTS)]


def awkward():
    typed = pl.DataFrame(
        {"id": [1], "bytes": [b"\0\xff"]} | {name: own for name, (own, _) in TYPED.items()}
    )
    texts = pl.DataFrame(
        {"id": range(len(LISTS)), "list": LISTS, "text": [*TEXTS, None, None, None]}
    )
    named = pl.DataFrame({name: [number] for number, name in enumerate(NAMES)})
    place = {"latitude": "id * 1.5", "longitude": "-2"}
    mapping = {
        "sources": {"typed": {"types": {"offset": "datetime"}}},
        "nodes": [
            {"label": "Typed", "from": "typed", "key": "id"},
            {"label": "Typed", "from": "typed", "key": "id", "properties": {"place": place}},
            {"label": "Text", "from": "texts", "key": "id", "labels": [TYPE], "indexes": "text"},
            {"label": LABEL, "from": "named", "key": ["Price (EUR)", "*"], "indexes": NAMES[-3]},
        ],
        "relationships": [
            {
                "type": "Text",
                "from": "texts",
                "start": {"Text": "id"},
                "end": {"Typed": "'1'"},
                "properties": ["list"],
            },
            {
                "type": TYPE,
                "from": "named",
                "start": {LABEL: ["Price (EUR)", '"*"']},
                "end": {"Typed": "1"},
                "properties": NAMES,
            },
        ],
    }
    return {"mapping": mapping, "sources": {"typed": typed, "texts": texts, "named": named}}


@pytest.fixture(scope="module", params=["bulk", "append"])
def filled(request, tmp_path_factory, _scratch_server):
    if request.param == "append":
        tables_load(**awkward(), db=emptied(_scratch_server), append=True)
        yield _scratch_server
        return
    with stopping(tmp_path_factory.mktemp("tables") / "db") as db:
        tables_load(**awkward(), db=db)
        yield db


def values(db, cypher):
    with connect(db, None) as session:
        return session.run(cypher).values()


def test_every_type_arrives_as_neo4js_own(filled):
    literals = {name: literal for name, (_, literal) in TYPED.items()}
    literals["place"] = "point({latitude: 1.5, longitude: -2})"
    tests = (
        f"[n.{name} = {own}, valueType(n.{name}) = valueType({own})]"
        for name, own in literals.items()
    )
    ((raw, *found),) = values(filled, f"MATCH (n:Typed) RETURN n.bytes, {', '.join(tests)}")
    assert dict(zip(literals, found, strict=True)) == {name: [True, True] for name in literals}
    assert raw == b"\0\xff"


def test_lists_of_any_text_arrive_whole(filled):
    found = values(
        filled, "MATCH (n:Text)-[r:Text]->() RETURN properties(n), properties(r) ORDER BY n.id"
    )
    assert found == [
        [{"id": n, "list": own} | ({"text": TEXTS[n]} if n < len(TEXTS) else {}), {"list": own}]
        for n, own in enumerate(LISTS)
    ]


def test_names_are_users_text(filled):
    named = {name: number for number, name in enumerate(NAMES)}
    found = values(
        filled,
        "MATCH (n)-[r]->() WHERE NOT n:Text RETURN labels(n), properties(n), type(r), properties(r)",
    )
    assert found == [[[LABEL], named, TYPE, named]]
    assert {frozenset(own) for (own,) in values(filled, "MATCH (n:Text) RETURN labels(n)")} == {
        frozenset(["Text", TYPE])
    }
    indexes = values(
        filled,
        "SHOW RANGE INDEXES YIELD * RETURN labelsOrTypes[0], properties, owningConstraint IS NOT NULL",
    )
    assert [LABEL, ["Price (EUR)", "*"], True] in indexes
    assert [LABEL, [NAMES[-3]], False] in indexes


def test_appending_the_same_tables_changes_nothing(filled):
    again = tables_load(**awkward(), db=filled, append=True)
    assert not again.rejected
    assert {*again.written.nodes.values(), *again.written.relationships.values()} == {0}
    assert again.written.already_there == len(LISTS) + 1


DAILY = """
    sources: {people: people.csv, calls: calls.csv}
    nodes: [{label: Caller, from: people, key: id}]
    relationships:
      - {type: RANG, from: calls, start: {Caller: a}, end: {Caller: b}}
      - {type: KNOWS, from: calls, start: {Caller: a}, end: {Caller: b}, repeats: merge, missing: skip}
"""


def test_an_append_goes_on_from_the_stored_nodes(scratch):
    write(
        {
            "map.yaml": DAILY,
            "people.csv": "id,zip,age\n1,007,\n2,12,40\nw,,\n",
            "calls.csv": "a,b\n1,2\n",
        }
    )
    tables_load("map.yaml", db=scratch, append=True)
    write(
        {
            "people.csv": "id,zip,age\n1,,30\n2,12,41\nx,5,\n",
            "calls.csv": "a,b\n1,2\n1,2\nx,2\nx,y\n",
        }
    )
    run = tables_load("map.yaml", db=scratch, append=True)
    assert run.rejected.first == [
        "people.csv, line 3: for Caller, the key '2' already has the age 40, not 41",
        "calls.csv, line 5: for RANG, its end 'y' matches no Caller",
    ]
    assert values(scratch, "MATCH (n:Caller) RETURN n.id, n.zip, n.age ORDER BY toString(n.id)") == [
        ["1", "007", 30], ["2", "12", 40], ["w", None, None], ["x", "5", None]
    ]  # fmt: skip

    def links():
        return Counter(
            map(tuple, values(scratch, "MATCH (a)-[r]->(b) RETURN a.id, type(r), b.id, r.card"))
        )

    assert links() == {
        ("1", "RANG", "2", None): 2,
        ("x", "RANG", "2", None): 1,
        ("1", "KNOWS", "2", 2): 1,
        ("x", "KNOWS", "2", 1): 1,
    }
    write({"people.csv": "id,zip\n3,1.50\n", "calls.csv": "a,b\n3,x\n"})
    assert not tables_load("map.yaml", db=scratch, append=True).rejected
    assert values(scratch, "MATCH (a {id: '3'})-[:RANG]->(b) RETURN a.zip, b.id") == [["1.50", "x"]]
    only_links = DAILY.replace("nodes: [{label: Caller, from: people, key: id}]", "")
    write({"map.yaml": only_links, "calls.csv": "a,b\n1,2\n"})
    tables_load("map.yaml", db=scratch, append=True, all_new=True)
    assert (links()["1", "RANG", "2", None], links()["1", "KNOWS", "2", 3]) == (3, 1)


def test_the_manual_leads_from_csvs_to_a_first_answer(scratch, cli):
    page = (Path(__file__).parents[3] / "docs" / "tables.md").read_text()
    steps = re.findall(
        r"^\$ cormel-import ((?:.*\\\n)*.*)\n((?:[^$`].*\n|\n)*)", page, re.MULTILINE
    )
    assert len(steps) == 6
    for command, shown in steps:
        words = [
            str(scratch) if w == "shop-db" else w for w in shlex.split(command.replace("\\\n", ""))
        ]
        printed = cli(*words, *["--append"] * ("load" in words)).stdout
        assert set(shown.splitlines()) - {"..."} <= set(printed.splitlines())
    assert query("MATCH (o:Order) RETURN count(o) AS n", db=scratch).rows == [{"n": 5_000}]
