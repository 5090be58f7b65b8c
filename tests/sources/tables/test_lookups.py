"""An end can find its node by other properties than the key."""

import datetime as dt
from pathlib import Path

import polars as pl
import pytest
from mappings import build, refusal

from cormel_import import query, tables_load
from cormel_import.engine.keyed import ranges

PRODUCTS = "id,maker,code,price\n1,a,X,1.50\n2,a,Y,2.25\n3,b,Y,\n4,b,,\n"


def views(end, rows, entry="", node="", products=PRODUCTS):
    mapping = f"""
        sources: {{p: p.csv, v: v.csv}}
        nodes:
          - {{label: Product, from: p, key: id, {node}}}
          - {{label: View, from: v, key: n}}
        relationships: [{{type: OF, from: v, start: {{View: n}}, end: {end}, {entry}}}]
    """
    return build(mapping, {"p.csv": products, "v.csv": rows})


def pairs(graph):
    return [(start, end) for _, start, end, _ in graph.links]


@pytest.mark.parametrize("step_bytes", [64, ranges.BYTES_PER_STEP])
def test_a_shared_or_unknown_value_rejects_its_row(monkeypatch, step_bytes):
    monkeypatch.setattr(ranges, "BYTES_PER_STEP", step_bytes)
    graph = views("{Product: {code: c}}", "n,c\n10,X\n11,Y\n12,Z\n13,\n14,X\n")
    assert pairs(graph) == [(10, 1), (14, 1)]
    assert graph.reasons == [
        (3, "its end 'Y' is the code of several Product nodes"),
        (4, "its end 'Z' matches no Product"),
    ]


def test_several_properties_find_a_node_and_skip_hides_no_ambiguity():
    rows = "n,m,c\n10,b,Y\n11,a,Y\n12,b,X\n"
    graph = views("{Product: {code: c, maker: m}}", rows, "missing: skip, repeats: merge")
    assert (pairs(graph), graph.reasons) == ([(10, 3), (11, 2)], [])
    assert len(views("{Product: {code: c}}", rows, "missing: skip").reasons) == 2


def test_a_fraction_finds_its_number_under_a_further_label():
    graph = views("{Item: {price: c}}", "n,c\n10,1.50\n", node="labels: Item")
    assert pairs(graph) == [(10, 1)]


@pytest.mark.parametrize(("duplicates", "view"), [("reject", 10), ("first", 10), ("last", 11)])
def test_only_the_value_that_a_node_keeps_finds_it(duplicates, view):
    node = f"duplicates: {duplicates}"
    graph = views("{Product: {code: c}}", "n,c\n10,X\n11,Y\n", "", node, "id,code\n1,X\n1,Y\n")
    assert pairs(graph) == [(view, 1)]


@pytest.mark.parametrize(
    ("end", "entry", "message"),
    [
        ("{Product: {code: c}}", "missing: create", "cannot make a Product without its key, id"),
        ("{Product: {cod: c}}", "", "Product has no property cod"),
        ("{Product: {maker: c}}", "", "Product has the maker 'a', 'b'"),
    ],
)
def test_a_lookup_that_cannot_work_is_refused(end, entry, message):
    assert message in refusal(views, end, "n,c\n10,X\n", entry)


@pytest.mark.parametrize(
    "codes",
    [list("ABCD"), [b"\xff", b"b", b"c", b"d"], [dt.date(2024, 1, day) for day in (1, 2, 3, 4)]],
)
def test_an_append_finds_stored_nodes_by_the_values_that_they_will_have(scratch, codes):
    a, b, c, d = codes
    node = {"label": "Ware", "from": "p", "key": "id", "duplicates": "last"}
    link = {"type": "OF", "from": "v", "start": {"Ware": "id"}, "end": {"Ware": {"code": "c"}}}

    def append(mapping, **tables):
        frames = {name: pl.DataFrame(columns) for name, columns in tables.items()}
        return tables_load(mapping, sources=frames, db=scratch, append=True)

    append({"nodes": [node]}, p={"id": [1, 2, 3], "code": [a, b, c]})
    # Node 2 changes its code, and the new node 4 shares that of node 3.
    both = {"nodes": [node], "relationships": [link]}
    run = append(both, p={"id": [2, 4], "code": [d, c]}, v={"id": [1] * 4, "c": codes})
    assert sorted(run.rejected.reasons) == [
        "for OF, its end is the code of several Ware nodes",
        "for OF, its end matches no Ware",
    ]
    append({"relationships": [link]}, v={"id": [1, 3], "c": [d, d]})
    found = query("MATCH (a)-->(b) RETURN [a.id, b.id] AS pair ORDER BY pair", db=scratch).rows
    assert [row["pair"] for row in found] == [[1, 1], [1, 2], [3, 2]]


def test_a_fraction_finds_a_stored_number_without_an_entry_for_its_label(scratch):
    Path("p.csv").write_text("id,price\n1,1.50\n2,2.25\n")
    node = {"label": "Priced", "from": "p", "key": "id"}
    ends = {"start": {"Priced": "id"}, "end": {"Priced": {"price": "price"}}}
    for entries in ({"nodes": [node]}, {"relationships": [{"type": "OF", "from": "p", **ends}]}):
        run = tables_load({"sources": {"p": "p.csv"}, **entries}, db=scratch, append=True)
    assert run.written.relationships == {"OF": 2}


def test_a_property_that_no_node_has_a_value_for_is_named():
    message = refusal(views, "{Product: {code: c}}", "n,c\n10,X\n", "", "", "id,code\n1,\n")
    assert "Product has no nodes with a code in this input" in message
