"""What the entries of a mapping make of rows, and that every row is accounted for."""

import json
import random
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from graphs import folder_bytes
from mappings import build, one_table, refusal, write

from cormel_import import tables_check
from cormel_import.engine.keyed import ranges
from cormel_import.formats.tabular import chunks

SHOP = {
    "people.csv": "id,name\n1,Ann\n2,Bo\n",
    "orders.csv": "id,buyer\n10,1\n11,\n12,9\n13,2\n",
}
PLACED = """
    sources: {people: people.csv, orders: orders.csv}
    nodes:
      - {label: Person, from: people, key: id}
      - {label: Order, from: orders, key: id}
    relationships:
      - {type: PLACED, from: orders, start: {Person: buyer}, end: {Order: id}, %s}
"""


def outcomes(entry):
    return {name: entry[name] for name in list(entry)[3:] if entry[name]}


def test_the_example_of_the_manual_gives_its_graph():
    items = [[{"maker": "acme", "code": 7, "quantity": 2}, {"maker": "zed", "code": 1}], [], None]
    orders = {"order_id": [1, 2, 3], "customer_id": ["5", "5", None], "items": items}
    orders |= {"status": ["ok", "ok", "void"], "placed_on": ["31/01/2024"] * 3, "tags": ["a;b"] * 3}
    Path("orders/year=2024").mkdir(parents=True)
    pl.DataFrame(orders).write_parquet("orders/year=2024/a.parquet")
    page = (Path(__file__).parents[3] / "docs" / "tables.md").read_text()
    files = {
        "customers.csv": "id,country\n5,NULL\n",
        "products.json": '[{"maker":"acme","code":7}]',
    }
    graph = build(page.split("```yaml\n")[2].split("```")[0], files)
    assert graph.of("Customer") == [{"id": 5}]
    assert graph.of("Order")[0] == {
        "number": 1,
        "placed": "date 2024-01-31",
        "tags": ["a", "b"],
        "year": 2024,
    }
    assert graph.of("Product") == [{"maker": "acme", "code": 7}, {"maker": "zed", "code": 1}]
    assert graph.links == [
        ("CONTAINS", 1, "acme", {"quantity": 2}),
        ("CONTAINS", 1, "zed", {}),
        ("PLACED", 5, 1, {}),
        ("PLACED", 5, 2, {}),
    ]
    assert graph.run.sources["lines"] == {"rows": 3, "malformed": 0, "childless": 2}
    assert not graph.rejects


@pytest.mark.parametrize(
    ("missing", "expected", "people"),
    [
        ("reject", {"used": 2, "set_aside": 1}, 2),
        ("skip", {"used": 2, "skipped": 1}, 2),
        ("create", {"used": 3}, 3),
    ],
)
def test_an_end_that_is_empty_or_matches_no_node(missing, expected, people):
    graph = build(PLACED % f"missing: {missing}", SHOP)
    assert outcomes(graph.run.entries[2]) == {"rows": 4, "empty_end": 1, **expected}
    assert (len(graph.of("Person")), len(graph.of("Order")), len(graph.links)) == (
        people,
        4,
        expected["used"],
    )
    assert graph.reasons == [(4, "its start 9 matches no Person")][: expected.get("set_aside", 0)]


def test_a_row_that_is_rejected_is_written_whole_with_its_place(cli):
    write({"map.yaml": PLACED % "", **SHOP, "orders.csv": "id,buyer\n10,1\n=1+1,9\n"})
    checked = cli("tables", "check", "map.yaml", status=4).stdout
    assert "orders.csv, line 3: for PLACED, its start 9 matches no Person" in checked
    assert sorted(path.name for path in Path().iterdir()) == [
        "map.yaml",
        "orders.csv",
        "people.csv",
    ]
    result = json.loads(cli("tables", "build-csv", "map.yaml", "--json", status=4).stdout)
    assert result["written"]["relationships"] == {"PLACED": 1}
    assert Path(result["rejected"]["file"]).read_text().splitlines() == [
        "source,file,line,entry,reason,row",
        'orders,orders.csv,3,PLACED,its start 9 matches no Person,"{""id"":""=1+1"",""buyer"":""9""}"',
    ]


@pytest.mark.parametrize(
    ("duplicates", "node", "reasons"),
    [
        (
            "reject",
            {"a": "x", "b": 6},
            [
                (3, "the key 1 already has the a 'x', not 'y'"),
                (5, "the key 1 already has the b 6, not 7"),
            ],
        ),
        ("first", {"a": "x", "b": 5}, []),
        ("last", {"a": "y", "b": 7}, []),
    ],
)
def test_a_key_that_comes_again(duplicates, node, reasons):
    graph = one_table(
        "t.csv", "id,a,b\n1,x,\n1,y,5\n1,,6\n1,,7\n,z,8\n", entry=f"duplicates: {duplicates}"
    )
    assert graph.of("N") == [{"id": 1, **node}]
    assert graph.reasons == [*reasons, (6, "it has no key: id is empty")]


def test_a_row_that_contradicts_its_node_links_nothing_to_it():
    graph = build(PLACED % "", SHOP | {"orders.csv": "id,buyer\n10,1\n10,2\n"})
    assert graph.links == [("PLACED", 1, 10, {})]
    assert [row["entry"] for row in graph.rejects] == ["Order", "PLACED"]


@pytest.mark.parametrize(
    ("repeats", "links"),
    [("keep", [{"at": 3}, {"at": 4}, {}]), ("merge", [{"at": 3, "card": 3}])],
)
def test_the_same_ends_again(repeats, links):
    mapping = f"""
        sources: {{calls: calls.csv}}
        relationships:
          - {{type: CALLED, from: calls, start: {{Phone: {{number: a}}}}, end: {{Phone: b}},
             missing: create, repeats: {repeats}, properties: [at]}}
    """
    graph = build(mapping, {"calls.csv": "a,b,at\n007,1,\n007,1,3\n007,1,4\n"})
    assert graph.of("Phone") == [{"number": "007"}, {"number": "1"}]
    assert graph.links == [("CALLED", "007", "1", values) for values in links]


@pytest.mark.parametrize(
    ("keys", "ends", "matched"),
    [
        ([1, 7], ["1", "007", "x"], [1]),
        (["1", "x"], [1], ["1"]),
        ([-(2**63), 2**53 + 1], [str(-(2**63)), str(2**53)], [-(2**63)]),
        ([1, 2], [1.0, 2.5, float("nan")], [1]),
        ([0.5, 2.0], ["0.5", "2"], [0.5, 2.0]),
    ],
)
def test_a_number_and_its_text_are_the_same_key(keys, ends, matched):
    sources = {
        "people": pl.DataFrame({"id": keys}),
        "orders": pl.DataFrame({"buyer": ends}).with_row_index("id"),
    }
    graph = build(PLACED % "missing: skip", sources=sources)
    assert [start for _, start, _, _ in graph.links] == matched


def test_a_property_that_one_entry_has_as_text_keeps_its_spelling_in_all():
    mapping = "sources: {a: a.csv, b: b.csv}\nnodes: [{label: N, from: a, key: id}, {label: N, from: b, key: id}]"
    graph = build(mapping, {"a.csv": "id,v\n1,1.50\n", "b.csv": "id,v\n1,1.50\n2,1.5.1\n"})
    assert (graph.of("N"), graph.rejects) == ([{"id": 1, "v": "1.50"}, {"id": 2, "v": "1.5.1"}], [])


def test_keys_that_only_look_like_one_number_stay_apart():
    files = {"people.csv": "id\n1.1\n1.10\n2.0\n", "orders.csv": "id,buyer\n5,2.0\n"}
    graph = build(PLACED % "", files)
    assert graph.of("Person") == [{"id": "1.1"}, {"id": "1.10"}, {"id": "2.0"}]
    assert graph.links == [("PLACED", "2.0", 5, {})]


@pytest.mark.parametrize(
    ("start", "starts", "reasons"),
    [
        ("a", ["NA"], [(3, "its start 'X' matches nodes of several labels")]),
        ("{Place: a}", ["NA"], [(3, "its start 'X' matches nodes of several labels")]),
        ("{port: a}", ["X"], [(2, "its start 'NA' matches no port")]),
    ],
)
def test_labels_and_types_come_from_columns_and_each_label_has_its_own_keys(start, starts, reasons):
    mapping = f"""
        sources: {{n: n.csv, e: e.csv}}
        nodes: [{{label: {{from: kind}}, labels: [Place, {{from: also}}], from: n, key: id, properties: []}}]
        relationships: [{{type: {{from: UPPER(kind)}}, from: e, start: {start}, end: {{port: b}}}}]
    """
    files = {
        "n.csv": "id,kind,also\nNA,land,Big\nX,land,\nX,port,\nY,,\n",
        "e.csv": "a,b,kind\nNA,X,has\nX,X,has\n",
    }
    graph = build(mapping, files)
    assert graph.of("land")[0] == {"id": "NA", ":LABEL": ["Place", "Big"]}
    assert graph.run.written.nodes == {"land": 2, "port": 1}
    assert graph.links == [("HAS", own, "X", {}) for own in starts]
    assert graph.reasons == [(5, "it has no label"), *reasons]


def test_a_value_that_cannot_be_converted_spoils_only_its_row():
    content = "id,day,n\n1,31.01.2024,1\n2,soon,2\n3,soon,3\n4,,x\n5,01.02.2024,\n"
    entry = "where: id <> 3, properties: {id: id, day: \"DATE(day, '%d.%m.%Y')\", n: n * 2}"
    graph = one_table("t.csv", content, "types: {n: integer}", entry)
    assert graph.of("N") == [
        {"id": 1, "day": "date 2024-01-31", "n": 2},
        {"id": 5, "day": "date 2024-02-01"},
    ]
    assert graph.reasons == [
        (3, "DATE(day, '%d.%m.%Y') fails for 'soon'"),
        (5, "n is 'x', which is no integer"),
    ]
    assert outcomes(graph.run.entries[0]) == {"rows": 5, "used": 2, "filtered": 1, "set_aside": 2}


def test_an_expression_gets_a_column_in_the_type_that_it_needs():
    values = "{id: id, next: id + 1, first: 'LEFT(id, 1)', day: \"STRPTIME(at, '%Y-%m-%d')\"}"
    graph = one_table(
        "t.csv",
        "id,at\n25,2024-01-31\n26,2023-01-01\n",
        entry=f"where: at > '2024-01-01', properties: {values}",
    )
    assert graph.of("N") == [
        {"id": 25, "next": 26, "first": "2", "day": "localdatetime 2024-01-31T00:00:00"}
    ]


def test_a_date_of_infinity_is_rejected():
    days = pl.Series([0, 2**31 - 1], dtype=pl.Int32).cast(pl.Date)
    pl.DataFrame({"id": [1, 2], "until": days}).write_parquet("t.parquet")
    graph = one_table("t.parquet", None)
    assert graph.of("N") == [{"id": 1, "until": "date 1970-01-01"}]
    assert graph.reasons == [(2, "until is infinity, or as far off")]


def test_a_key_too_long_for_an_index_is_rejected():
    graph = one_table("t.csv", f"id\n{'é' * 4_000}\n{'é' * 4_001}\n")
    assert graph.reasons == [(3, "its key has more than the 8,000 bytes that an index takes")]


@pytest.mark.parametrize("options", ["", "missing: skip, repeats: merge"])
def test_a_relationship_that_matches_nothing_shows_keys_of_both_sides(options):
    message = refusal(build, PLACED % options, SHOP | {"orders.csv": "id,buyer\n10,P1\n11,P2\n"})
    assert message.startswith("map.yaml, line 6: no row of PLACED matches a node at both ends.")
    assert "For its start, buyer is 'P1', 'P2'; Person has the id 1, 2." in message


def test_a_mapping_and_its_frames_may_be_python_data():
    frame = pl.DataFrame({"id": [1, 2, 2]})
    entries = [{"label": name.upper(), "from": name, "key": "id"} for name in "abc"]
    mapping = {"sources": {"a": frame.lazy(), "b": frame.to_arrow()}, "nodes": entries}
    assert tables_check(mapping, sources={"c": frame}).written.nodes == {"A": 2, "B": 2, "C": 2}


def plain_graph(rows):
    """Rows are an id, two properties and a parent."""
    nodes, refused = {}, set()
    for line, (key, *values, _) in enumerate(rows, 2):
        given = {name: v for name, v in zip("ab", values, strict=True) if v is not None}
        if key is None or any(nodes.get(key, {}).get(name, v) != v for name, v in given.items()):
            refused.add((line, "N"))
        else:
            nodes[key] = {"id": key} | nodes.get(key, {}) | given
    links = Counter()
    for line, (key, _, _, parent) in enumerate(rows, 2):
        if None not in (key, parent) and (parent not in nodes or (line, "N") in refused):
            refused.add((line, "UNDER"))
        elif None not in (key, parent):
            links[key, parent] += 1
    return nodes, links, refused


@pytest.mark.parametrize("seed", range(4))
def test_any_cuts_give_the_graph_of_plain_python(monkeypatch, seed):
    rng = random.Random(seed)
    cells = [[None, *range(25)], [None, None, 1, 2], [None, None, "x", "y"], [None, *range(30)]]
    rows = [[rng.choice(own) for own in cells[:3]] + [rng.choice(cells[3])] for _ in range(120)]
    rows = [row for row in rows if row != [None] * 4]
    nodes, links, refused = plain_graph(rows)
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", rng.choice([17, 50]))
    monkeypatch.setattr(ranges, "BYTES_PER_STEP", rng.choice([300, 3_000]))
    frame = pl.DataFrame(rows, ["id", "a", "b", "parent"], orient="row")
    name, first_line = ("t.csv", 0) if seed % 2 else ("t.parquet", 1)
    frame.write_csv(name) if seed % 2 else frame.write_parquet(name)
    mapping = f"""
        sources: {{t: {name}}}
        nodes: [{{label: N, from: t, key: id, properties: [id, a, b]}}]
        relationships: [{{type: UNDER, from: t, start: {{N: id}}, end: {{N: parent}}}}]
    """
    graph = build(mapping, workers=1)
    assert {values["id"]: values for values in graph.of("N")} == nodes
    assert Counter((start, end) for _, start, end, _ in graph.links) == links
    assert {(int(row["line"]) + first_line, row["entry"]) for row in graph.rejects} == refused
    assert [entry["used"] for entry in graph.run.entries][1] == links.total()


def test_any_number_of_workers_writes_the_same_bytes():
    files = {
        f"t/{n}.csv": "id,a\n" + "".join(f"{k % 9},{k % (n + 9)}\n" for k in range(30))
        for n in range(4)
    }
    write(files)
    found = [(one_table("t", None, workers=n).rejects, folder_bytes(Path("out"))) for n in (1, 2)]
    assert found[0] == found[1]
    assert len(found[0][0]) > 20
