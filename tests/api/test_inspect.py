"""`inspect` counts and shows trees, and any other valid Avro."""

import json

import pytest
from trees import TREE_SCHEMA, chain, h, t, u, write_trees

from cormel_import import inspect, inspect_records

NODE = {
    "type": "record",
    "name": "a.Node",
    "fields": [
        {"name": "next", "type": ["null", "Node"]},
        {"name": "tags", "type": {"type": "map", "values": ["long", "bytes"]}},
        {"name": "nothing", "type": {"type": "array", "items": "null"}},
        {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["X", "Y"]}},
    ],
}
LEAF = {"next": None, "tags": {"n": 1}, "nothing": [None] * 9, "kind": "Y"}


def test_counts_are_per_file_and_in_all(tmp_path):
    root = t("1", t("1-1", hops=[h(), h()], TimeStamp=1_503_999_301_500), ESegment={})
    write_trees(tmp_path / "a.avro", [u("s", 1, root, TimeStamp=1_503_999_300_000), u("s", 2)])
    write_trees(tmp_path / "b.avro", [u("s", 2), u("z", 1)])
    result = inspect(tmp_path)
    assert [(f.trees, f.dcx_ids, f.keys_unique) for f in (*result.files, result.total)] == [
        (2, 1, True),
        (2, 2, True),
        (4, 2, False),
    ]
    assert list(result.total.segments.values()) == [4, 2, 2, 0, 1]
    assert (result.total.max_depth, result.total.first_time, result.total.last_time) == (
        2,
        "2017-08-29T09:35:00.000Z",
        "2017-08-29T09:35:01.500Z",
    )


@pytest.mark.parametrize(
    ("schema", "records"),
    [
        (NODE, [LEAF | {"next": LEAF}, LEAF]),
        ("null", [None] * 3),
        (["string", "int"], ["é", 1]),
        (NODE, []),
    ],
)
def test_any_valid_avro_is_counted_and_shown(tmp_path, schema, records):
    path = write_trees(tmp_path / "x.avro", records, schema)
    assert inspect(path).total.records == len(records)
    assert list(inspect_records(path)) == records


def test_the_command_prints_counts_the_schema_an_outline_and_json(tmp_path, cli):
    write_trees(
        tmp_path / "a.avro", [u("s", 1, t("1", t("1-1"), hops=[h(HopTimeSec=0.0012)])), u("z")]
    )
    assert cli("inspect", "a.avro").stdout.splitlines()[2].split()[:3] == ["a.avro", "2", "2"]
    assert json.loads(cli("inspect", "a.avro", "--schema").stdout)["name"].endswith(
        TREE_SCHEMA["name"]
    )
    assert cli("inspect", "a.avro", "--show", "--limit", 1).stdout.splitlines() == [
        'U DcxId="s" TreeId=1',
        '  T TrxNb="1" CausingId=""',
        '    H DuName="host" HopTimeSec=0.0012',
        '    T TrxNb="1-1" CausingId=""',
    ]
    assert [x["DcxId"] for x in json.loads(cli("inspect", ".", "--show", "--json").stdout)] == [
        "s",
        "z",
    ]


def test_python_gets_the_records_of_a_deep_tree(tmp_path):
    (record,) = inspect_records(write_trees(tmp_path / "a.avro", [chain("s", 900)]))
    call, depth = record["TSegment"], 1
    while call["TSegments"]:
        call, depth = call["TSegments"][0], depth + 1
    assert depth == 900
