"""Whatever a real Avro writer may produce is read as the same graph."""

import io
import json

import fastavro
import pytest
from graphs import assert_same, csv_graph
from reference import reference_graph
from trees import TREE_SCHEMA, field, h, schema_copy, t, u, write_trees

from cormel_import import CormelError, build_csv
from cormel_import.formats.avro.writer import encode_long, encode_text, write_blocks, write_header

HOP = h("é", HopTimeSec=0.0012, RespTimeSec=float("nan"), InboundQuerySizeB=-7)
CHILD = t("1-1", hops=[HOP], ASegment={"ActionCode": "-"})
TREES = [
    u("s", 1, t("1", CHILD, hops=[h(), HOP], ASegment={"ActionCode": None}, Flags="F"), PnrId=""),
    u("s", 2),
]


def assert_same_as_plain(tmp_path, path):
    build_csv(path, out=tmp_path / "out")
    plain = write_trees(tmp_path / "plain" / path.name, TREES)
    assert_same(csv_graph(tmp_path / "out"), reference_graph([plain]))


def each_field(records):
    return [entry for record in records.values() for entry in record["fields"]]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_every_standard_codec(tmp_path, codec):
    assert_same_as_plain(tmp_path, write_trees(tmp_path / "f.avro", TREES, codec=codec))


def test_string_annotations_from_java(tmp_path):
    annotated = '{"type": "string", "avro.java.string": "String"}'
    schema = json.loads(json.dumps(TREE_SCHEMA).replace('"string"', annotated))
    assert_same_as_plain(tmp_path, write_trees(tmp_path / "f.avro", TREES, schema))


def test_unions_and_fields_in_the_opposite_order(tmp_path):
    schema, records = schema_copy()
    for entry in each_field(records):
        if isinstance(entry["type"], list):
            entry["type"].reverse()
            entry.pop("default", None)
    for record in records.values():
        record["fields"].reverse()
    assert_same_as_plain(tmp_path, write_trees(tmp_path / "f.avro", TREES, schema))


def test_wider_number_types_give_the_same_digests(tmp_path):
    schema = json.dumps(TREE_SCHEMA).replace('"float"', '"double"').replace('"int"', '"long"')
    assert_same_as_plain(tmp_path, write_trees(tmp_path / "f.avro", TREES, json.loads(schema)))


def test_a_field_that_an_older_schema_lacks_is_null(tmp_path):
    schema, records = schema_copy()
    for letter, name in (("H", "InFlightTimeSec"), ("T", "ESegment"), ("U", "OfficeID")):
        records[letter]["fields"].remove(field(records[letter], name))
    assert_same_as_plain(tmp_path, write_trees(tmp_path / "f.avro", TREES, schema))


def test_scalar_fields_of_a_newer_schema_become_properties(tmp_path):
    schema, records = schema_copy()
    zone = {"type": "enum", "name": "Zone", "symbols": ["A_VERY_LONG_SYMBOL", "B"]}
    added = {"Zone": zone, "Retried": "boolean", "Cost": "double", "Note": "string"}
    records["H"]["fields"] += [{"name": n, "type": ["null", k]} for n, k in added.items()]
    values = {"Zone": "A_VERY_LONG_SYMBOL", "Retried": False, "Cost": 0.1234567890123}
    newer = write_trees(tmp_path / "g.avro", [u("n", 1, t("1", hops=[h(**values), HOP]))], schema)
    paths = [write_trees(tmp_path / "f.avro", TREES), newer]
    result = build_csv(paths, out=tmp_path / "out")
    assert_same(csv_graph(tmp_path / "out"), reference_graph(paths))
    assert result.nodes["Hsegment"] == 3


def test_bytes_become_hex_and_a_logical_type_keeps_its_number(tmp_path):
    schema, _ = schema_copy()
    schema["fields"] += [
        {"name": "Raw", "type": "bytes"},
        {"name": "Mac", "type": {"type": "fixed", "name": "Mac", "size": 2}},
        {"name": "At", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ]
    trees = [u("s", Raw=b"\xff\0", Mac=b"ab", At=1500)]
    build_csv(write_trees(tmp_path / "f.avro", trees, schema), out=tmp_path / "out")
    node = csv_graph(tmp_path / "out")[0]["Usegment", "s_1"]
    assert (node["Raw"], node["Mac"], node["At"]) == ("ff00", "6162", 1500)


@pytest.mark.parametrize(
    ("added", "cause"),
    [
        ({"name": "key", "type": "string", "default": ""}, "USegment.key has the name of"),
        ({"name": "X", "type": ["null", "int", "string"]}, "X mixes long and string"),
    ],
)
def test_a_field_that_cannot_be_a_property_is_refused(tmp_path, added, cause):
    schema, _ = schema_copy()
    schema["fields"].append(added)
    with pytest.raises(CormelError, match=cause):
        build_csv(write_trees(tmp_path / "f.avro", TREES, schema), out=tmp_path / "out")


def test_array_blocks_with_negative_counts(tmp_path):
    def encoded(schema, value):
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, schema, value)
        return stream.getvalue()

    def sized_block(*items):
        return encoded("long", -len(items)) + encode_long(len(b"".join(items))) + b"".join(items)

    hop = [encoded(schema_copy()[1]["H"], h(name)) for name in "abc"]
    record = encode_text("s") + b"\2" + bytes(12) + b"\2" + encode_text("1") + bytes(12)
    record += sized_block(hop[0], hop[1]) + sized_block(hop[2]) + b"\0\0"
    with (tmp_path / "f.avro").open("wb") as stream:
        write_header(stream, json.dumps(TREE_SCHEMA), bytes(range(16)))
        write_blocks(stream, [record], bytes(range(16)))
    assert build_csv(tmp_path / "f.avro", out=tmp_path / "out").nodes["Hsegment"] == 3
    assert_same(csv_graph(tmp_path / "out"), reference_graph([tmp_path / "f.avro"]))


def test_binary_header_metadata(tmp_path):
    path = write_trees(tmp_path / "f.avro", TREES, metadata={"note": "????"})
    path.write_bytes(path.read_bytes().replace(b"????", b"\xff\xfe\0\x80"))
    assert_same_as_plain(tmp_path, path)
