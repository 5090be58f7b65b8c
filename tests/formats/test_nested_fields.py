"""A new record, array or map in a tree's schema is kept, as dotted properties and lists."""

import math

import networkx as nx
import pytest
from graphs import assert_same, csv_graph, database_graph
from trees import h, schema_copy, t, u, write_trees

from cormel_import import BadFileError, append, build_csv, export, load


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def array(items):
    return {"type": "array", "items": items}


def mapping(values):
    return {"type": "map", "values": values}


LEG = record("Leg", origin="string", seat=["null", "int"])
CONTEXT = record("Context", user=["null", "string"], place=record("Place", lat="float"))
CHAIN = record("Chain", n="int", next=["null", "Chain"])
# A field's type and a value, with the properties that it gives when the field is named X.
CASES = {
    "record": (CONTEXT, {"user": "é", "place": {"lat": 0.1}}, {"X.user": "é", "X.place.lat": 0.1}),
    "texts": (array("string"), ["a;b", "", ' "c"\n'], {"X": ["a;b", "", ' "c"\n']}),
    "floats": (array("float"), [0.0012, -math.inf], {"X": [0.0012, -math.inf]}),
    "booleans": (array("boolean"), [True, False], {"X": [True, False]}),
    "bytes": (array("bytes"), [b"\xff"], {"X": ["ff"]}),
    "no items": (array("long"), [], {}),
    "items of nothing": (array("null"), [None] * 3, {}),
    "map": (mapping("long"), {"b": 2, "a": -1}, {"X.keys": ["a", "b"], "X.values": [-1, 2]}),
    "records": (
        array(LEG),
        [{"origin": "DUB", "seat": None}, {"origin": "NCE", "seat": 7}],
        {"X.origin": ["DUB", "NCE"], "X.seat": [7], "X.seat.json": "[null, 7]"},
    ),
    "one empty text": (array("string"), [""], {"X.json": '[""]'}),
    "the separator": (array("string"), ["a\x1fb"], {"X.json": '["a\\u001fb"]'}),
    "lists": (array(array("int")), [[1, 2], []], {"X.json": "[[1, 2], []]"}),
    "mixed": (
        mapping(["long", "string"]),
        {"a": 1, "b": "1"},
        {"X.keys": ["a", "b"], "X.values.json": '[1, "1"]'},
    ),
    "recursive": (
        CHAIN,
        {"n": 1, "next": {"n": 2, "next": None}},
        {"X.n": 1, "X.next.json": '{"n": 2, "next": null}'},
    ),
}


def schema_with(letter, **fields):
    schema, records = schema_copy()
    records[letter]["fields"] += [{"name": n, "type": ["null", k]} for n, k in fields.items()]
    return schema


def added(node):
    return {name: value for name, value in node.items() if name.startswith("X")}


@pytest.mark.parametrize("case", CASES)
def test_each_shape_gives_its_properties_and_null_gives_none(tmp_path, case):
    kind, value, expected = CASES[case]
    trees = [u("s", 1, t("1", t("1-1"), X=value))]
    path = write_trees(tmp_path / "f.avro", trees, schema_with("T", X=kind))
    assert build_csv(path, out=tmp_path / "out").notices == []
    nodes, _ = csv_graph(tmp_path / "out")
    assert (added(nodes["Tsegment", "s_1"]), added(nodes["Tsegment", "s_1-1"])) == (expected, {})


def hop_files(folder):
    """Hops that differ in nested fields alone, beside one from a schema without them."""
    hops = [h(X={"a": 1, "b": 2}), h(X={"b": 2, "a": 1}), h(X={"a": 3}), h(Y={"n": 1}), h()]
    schema = schema_with("H", X=mapping("long"), Y=record("Y", n="int"))
    return [
        write_trees(folder / "1.avro", [u("new", 1, t("1", hops=hops))], schema),
        write_trees(folder / "2.avro", [u("old", 1, t("1", hops=[h()]))]),
    ]


def test_nested_fields_tell_hops_apart_and_leave_their_digest_as_it_is(tmp_path):
    new, old = hop_files(tmp_path)
    build_csv(old, out=tmp_path / "old")
    (digest,) = (key for label, key in csv_graph(tmp_path / "old")[0] if label == "Hsegment")
    build_csv([new, old], out=tmp_path / "out")
    hops = {
        key: node for (label, key), node in csv_graph(tmp_path / "out")[0].items() if "H" in label
    }
    assert {key: (node.get("X.values"), node.get("Y.n")) for key, node in hops.items()} == {
        digest: ([1, 2], None),
        f"{digest}~2": ([3], None),
        f"{digest}~3": (None, 1),
        f"{digest}~4": (None, None),
    }


def test_a_load_an_append_and_an_export_have_them_all(tmp_path, db, scratch):
    kinds = {f"X{n}": kind for n, (kind, _, _) in enumerate(CASES.values())}
    values = {f"X{n}": value for n, (_, value, _) in enumerate(CASES.values())}
    files = hop_files(tmp_path / "in")
    files.append(write_trees(tmp_path / "in/3.avro", [u("s", **values)], schema_with("U", **kinds)))
    load(files, db=db, csv=tmp_path / "csv")
    expected = csv_graph(tmp_path / "csv")
    assert_same(database_graph(db), expected)
    for path in [*files, *files]:
        append(path, db=scratch)
    assert_same(database_graph(scratch), expected)
    for source in ({"inputs": files}, {"db": db}):
        graph = nx.read_graphml(export(out=tmp_path / "g.graphml", **source).out)
        assert {value for _, value in graph.nodes("X7.keys")} == {"a,b", None}


def test_a_value_or_a_schema_past_the_limits_is_refused(tmp_path):
    deep = None
    for n in range(150):
        deep = {"n": n, "next": deep}
    path = write_trees(tmp_path / "f.avro", [u("s", X=deep)], schema_with("U", X=CHAIN))
    with pytest.raises(BadFileError, match=r"X\.next in record 1 .* deeper than the limit of 100"):
        build_csv(path, out=tmp_path / "out")
    wide = record("R0", n="int")
    for n in range(1, 25):
        wide = record(f"R{n}", left=wide, right=f"R{n - 1}")
    for kind in (wide, array(wide)):
        write_trees(path, [u("s")], schema_with("U", X=kind))
        with pytest.raises(BadFileError, match="X has more than the limit of 1,000 parts"):
            build_csv(path, out=tmp_path / "out")
