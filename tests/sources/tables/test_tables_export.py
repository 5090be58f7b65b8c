"""An exported graph loads again as an equal one, in bulk and over Bolt."""

from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from mappings import one_table
from servers import emptied

from cormel_import import CormelError, query, tables_export, tables_load
from cormel_import.neo4j.bolt.declared_indexes import read_indexes
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.sources.tables.export import exporter, reading

# Each of these is a property by itself, in a list, and among the others under one name.
VALUES = [
    "-9223372036854775808",
    "1.0",
    "-0.0",
    "$nan",
    "$lowest",
    "4.9e-324",
    "true",
    "''",
    "'007'",
    "'2024-01-31'",
    "' a\\n\"\\u001F\\u0000 '",
    "date('2024-01-31')",
    "date('+999999999-12-31')",
    "date('-0044-03-15')",
    "localtime('10:00')",
    "localtime('23:59:59.000000001')",
    "time('10:00:00.5-05:30')",
    "localdatetime('2024-01-31T10:00')",
    "localdatetime('1066-10-14T09:00:00.000000001')",
    "datetime('2024-01-31T10:00:00.123456789Z')",
    "datetime('2024-01-31T10:00[UTC]')",
    "datetime('2024-10-27T02:30+01:00[Europe/Paris]')",
    "datetime('1850-01-01T00:00[Europe/Paris]')",
    "duration('P1Y2M3DT4.000000005S')",
    "duration({months: -1, days: 40, seconds: -0.5})",
    "duration('PT0S')",
    "point({x: 1e-7, y: -2e300})",
    "point({x: 1, y: 2, z: 3})",
    "point({latitude: 0.1, longitude: -179.9})",
    "point({latitude: 1, longitude: 2, height: 3})",
]
ODD_NAMES = (
    "`_id`: 1, `a b`: 2, `A b`: 3, `(x)`: [], `*`: 4, `:id`: 5, `no`: 6, `${p}`: 7, `a.b`: 8"
)
AWKWARD = f"""
    CREATE (:Each {{{", ".join(f"v{i}: {v}, l{i}: [{v}]" for i, v in enumerate(VALUES))}}}), (:Each)
    CREATE (a:A:B {{k: 1, bytes: $bytes}}), (b:B {{bytes: [1]}}), (c:A {{k: 'x'}}), (:A:C), (:a)
    CREATE (n {{list: [], `(y)`: 1}}), (), (:`x/``y: é` {{{ODD_NAMES}}})
    CREATE (a)-[:A]->(a), (a)-[:R]->(b), (a)-[:R]->(b), (n)-[:`r s` {{{ODD_NAMES}}}]->(c)
    FOREACH (v IN [{", ".join(f"{v}, [{v}]" for v in VALUES)}, []] |
        CREATE (c)-[:R {{v: v}}]->(:Mixed {{v: v}}))
"""
SCHEMA = {
    "x_key": "CONSTRAINT x_key FOR (x:A) REQUIRE x.k IS UNIQUE",
    "x_pair": "INDEX x_pair FOR (x:C) ON (x.k, x.`a b`)",
    "x_link": "INDEX x_link FOR ()-[x:R]-() ON (x.v)",
    "x_text": "TEXT INDEX x_text FOR (x:Mixed) ON (x.v)",
    "x_point": "POINT INDEX x_point FOR (x:Mixed) ON (x.v)",
    "x_words": "FULLTEXT INDEX x_words FOR (x:A|B) ON EACH [x.k] "
    "OPTIONS {indexConfig: {`fulltext.analyzer`: 'english'}}",
    "x_near": "VECTOR INDEX x_near FOR (x:Mixed) ON (x.v) OPTIONS {indexConfig: "
    "{`vector.dimensions`: 1, `vector.similarity_function`: 'euclidean'}}",
}


def graph_of(db):
    """Return the nodes, the relationships and the indexes, without ids, and with every type."""
    described = """[name IN keys({0}) | [name, valueType({0}[name]), CASE
        WHEN {0}[name] IS :: LIST<INTEGER> THEN {0}[name]
        ELSE [item IN [] + {0}[name] | toString(item)] END]]"""
    with connect(db, None) as session:
        rows = session.run(f"MATCH (n) RETURN elementId(n), labels(n), {described.format('n')}")
        nodes = {node: repr((sorted(labels), sorted(values))) for node, labels, values in rows}
        rows = session.run(
            f"MATCH (a)-[r]->(b) RETURN elementId(a), type(r), elementId(b), {described.format('r')}"
        )
        links = Counter((nodes[a], kind, nodes[b], repr(sorted(own))) for a, kind, b, own in rows)
        indexes = sorted(read_indexes(session), key=lambda index: index.name)
    return Counter(nodes.values()), links, indexes


def drop_schema(db):
    for name, statement in SCHEMA.items():
        kind = "CONSTRAINT" if statement.startswith("CONSTRAINT") else "INDEX"
        query(f"DROP {kind} {name} IF EXISTS", db=db)


def test_an_awkward_graph_comes_back_equal(scratch, db, monkeypatch, request):
    monkeypatch.setattr(reading, "IDS_PER_PAGE", 16)
    monkeypatch.setattr(exporter, "BUFFER_BYTES", 500)
    request.addfinalizer(lambda: drop_schema(scratch))
    parameters = {"bytes": b"\0\xff", "nan": float("nan"), "lowest": float("-inf")}
    query(AWKWARD, parameters=parameters, db=scratch)
    query(";".join(f"CREATE {statement}" for statement in SCHEMA.values()), db=scratch)
    original = graph_of(scratch)
    export = tables_export(db=scratch, out="out")
    assert export.differences == []
    dtypes = set(pl.read_parquet_schema("out/Each.parquet").values())
    assert dtypes >= {pl.Date(), pl.Time(), pl.Datetime("ns"), pl.Datetime("ns", "UTC")}

    assert not tables_load(export.mapping, db=db).rejected
    assert graph_of(db) == original

    with pytest.raises(CormelError, match="`id` in place of a key"):
        tables_load(export.mapping, db=scratch, append=True)
    drop_schema(emptied(scratch))
    tables_load(export.mapping, db=scratch, append=True)
    assert graph_of(scratch) == original


@pytest.mark.extended
def test_a_graph_of_trees_comes_back_equal(loaded, db):
    tables_load(tables_export(db=loaded, out="out").mapping, db=db)
    assert graph_of(db) == graph_of(loaded)


def test_what_cannot_come_back_is_named(scratch, cli):
    assert "nothing to export" in cli("tables", "export", "--db", scratch, status=1).stderr
    query("CREATE (:N {x: $empty}), ({y: $empty})", parameters={"empty": b""}, db=scratch)
    printed = cli("tables", "export", "--db", scratch, "--out", "out", status=4).stdout
    assert "N.x is an empty byte array in 1 of its rows" in printed
    assert "unlabelled.y is an empty byte array" in printed
    before = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    query("CREATE (:`a\tb`)", db=scratch)
    failed = cli("tables", "export", "--db", scratch, "--out", "out", status=1)
    assert "'a\\tb' has a control character" in failed.stderr
    assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == before


def test_a_row_with_two_values_or_a_malformed_one_is_rejected():
    entry = "properties: {x: [a, {type: duration, value: b}]}"
    graph = one_table("t.csv", "id,a,b\n1,5,\n2,,P1M\n3,5,P1M\n4,,soon\n", entry=entry)
    assert [node["x"] for node in graph.of("N")] == [5, "duration P1M"]
    assert graph.reasons == [
        (4, "it has several values for x"),
        (5, "b is 'soon', which is no duration in Neo4j's notation"),
    ]


@pytest.mark.parametrize(
    ("type_name", "real", "unreal"),
    [
        ("date", "2024-02-29", "2024-02-30"),
        ("date", "-0004-02-29", "1900-02-29"),
        ("localdatetime", "+10000-02-29T10:00", "2024-04-31T10:00"),
        ("time", "10:00+18:00", "10:00+18:30"),
        ("point", "{x: 1, y: 91, crs: 'cartesian'}", "{x: 1, y: 91, crs: 'wgs-84'}"),
        ("point", "{x: 1, y: 2, z: 3, crs: 'wgs-84-3d'}", "{x: 1, y: 2, z: 3, crs: 'cartesian'}"),
    ],
)
def test_a_value_that_does_not_exist_rejects_only_its_row(type_name, real, unreal):
    entry = f"properties: {{x: {{type: {type_name}, value: x}}}}"
    graph = one_table("t.csv", f'id,x\n1,"{real}"\n2,"{unreal}"\n', entry=entry)
    assert [line for line, _ in graph.reasons] == [3]
