"""`select` copies the right trees, between Avro and JSON, and loses nothing of them."""

import json
from collections import Counter

import pytest
import strategies
from hypothesis import given, settings
from trees import (
    chain,
    event,
    field,
    h,
    read_avro,
    schema_copy,
    t,
    u,
    write_summary,
    write_trees,
)

from cormel_import import BadFileError, CormelError, inspect, select


@pytest.fixture
def folder(tmp_path):
    write_trees(
        tmp_path / "in" / "a.avro", [u("a", n, t(str(n))) for n in range(1, 4)], codec="snappy"
    )
    write_trees(tmp_path / "in" / "b.avro", [u("b", n) for n in range(1, 10)], sync_interval=20)
    return tmp_path / "in"


def keys(path):
    return [(tree["DcxId"], tree["TreeId"]) for tree in read_avro(path)]


def test_events_choose_their_trees_even_without_a_status(folder, tmp_path):
    events = write_summary(
        tmp_path / "e.avro", [event("b", "7-1", ""), event("a", "2"), event("b", "0")]
    )
    result = select(folder, events=events, out=tmp_path / "out.avro")
    assert keys(tmp_path / "out.avro") == [("a", 2), ("b", 7)]
    assert (result.trees, result.trees_read) == (2, 12)


def test_a_folder_gets_a_file_for_each_input(folder, tmp_path):
    result = select(folder, dcx_ids=["a", "z"], out=tmp_path / "out")
    assert read_avro(tmp_path / "out" / "a.avro") == read_avro(folder / "a.avro")
    assert keys(tmp_path / "out" / "b.avro") == []
    assert result.notices == ["No tree has the DcxId z."]


def test_a_sample_is_seeded_and_uniform_across_files(folder, tmp_path):
    def sample(seed, **options):
        select(folder, sample=4, seed=seed, out=tmp_path / "s.avro", **options)
        return keys(tmp_path / "s.avro")

    assert sample(1) == sample(1, workers=2) != sample(2)
    drawn = Counter(key for seed in range(150) for key in sample(seed))
    assert len(drawn) == 12
    assert all(30 <= count <= 70 for count in drawn.values())


def test_a_sample_has_distinct_trees_with_all_their_records(tmp_path):
    trees = [u("session", number) for number in range(10)]
    source = write_trees(tmp_path / "twice.avro", trees + trees)
    result = select(source, sample=4, out=tmp_path / "s.avro")
    assert list(Counter(keys(tmp_path / "s.avro")).values()) == [2, 2, 2, 2]
    assert "repeats some of the sampled trees" in result.notices[0]


@settings(max_examples=40)
@given(strategies.tree_files)
def test_trees_come_back_unchanged_through_json_lines(tmp_path_factory, files):
    work = tmp_path_factory.mktemp("round")
    source = write_trees(work / "a.avro", files[0])
    select(source, out=work / "a.jsonl")
    select(work / "a.jsonl", out=work / "b.avro")
    assert repr(read_avro(work / "b.avro")) == repr(read_avro(source))


def test_avro_tools_json_is_read_pretty_or_not(tmp_path):
    trees = read_avro(
        write_trees(
            tmp_path / "a.avro",
            [u("s", 1, t("1", hops=[h(HopTimeSec=0.5)], ASegment={"ActionCode": "R"}))] * 2,
        )
    )
    (tmp_path / "tools.json").write_text(json.dumps(u("s", PnrId=None)) + "\n")
    wrapped = {"ASegment": {"com.amadeus.cormel.types.ASegment": {"ActionCode": {"string": "R"}}}}
    root = t("1", hops=[h(HopTimeSec={"float": 0.5})], **wrapped)
    with (tmp_path / "tools.json").open("a") as stream:
        json.dump(u("s", 1, {"com.amadeus.cormel.types.TSegment": root}), stream, indent=2)
    select(tmp_path / "tools.json", out=tmp_path / "b.avro")
    assert read_avro(tmp_path / "b.avro") == [trees[0] | {"TSegment": None}, trees[1]]


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (u("s", "1"), 'TreeId is "1", and must be a 32-bit integer'),
        (u("s", 1, t("1", t(None))), r"TSegment.TSegments\[0\].TrxNb is missing"),
        (u("s", 1, t("1", hops=[h(HopTime=1)])), "has the field 'HopTime', which HSegment lacks"),
    ],
)
def test_a_mistake_in_an_edited_tree_is_named_with_its_place(tmp_path, tree, cause):
    (tmp_path / "e.jsonl").write_text(f"{json.dumps(u('ok'))}\n\n{json.dumps(tree)}\n")
    with pytest.raises(BadFileError, match=f"e.jsonl .* at line 3, .*{cause}"):
        select(tmp_path / "e.jsonl", out=tmp_path / "e.avro")
    assert not (tmp_path / "e.avro").exists()


def test_files_of_different_schemas_go_into_one_with_every_field(tmp_path):
    schema, records = schema_copy()
    records["H"]["fields"].append({"name": "Zone", "type": "string"})
    schema["fields"].remove(field(schema, "PnrId"))
    write_trees(
        tmp_path / "in" / "a.avro", [u("a", 1, t("1", hops=[h(HopTimeSec=0.25)]), PnrId="P")]
    )
    write_trees(tmp_path / "in" / "b.avro", [u("b", 1, t("1", hops=[h(Zone="z")]))], schema)
    select(tmp_path / "in", out=tmp_path / "all.avro")
    found = [(x["PnrId"], x["TSegment"]["HSegments"][0]) for x in read_avro(tmp_path / "all.avro")]
    assert [(pnr, hop["HopTimeSec"], hop["Zone"]) for pnr, hop in found] == [
        ("P", 0.25, None),
        (None, None, "z"),
    ]
    select(tmp_path / "all.avro", out=tmp_path / "all.jsonl")
    select(tmp_path / "all.jsonl", schema=tmp_path / "all.avro", out=tmp_path / "again.avro")
    assert read_avro(tmp_path / "again.avro") == read_avro(tmp_path / "all.avro")


def test_a_tree_a_thousand_deep_passes_through_json(tmp_path):
    select(write_trees(tmp_path / "a.avro", [chain("s", 1000)]), out=tmp_path / "a.jsonl")
    select(tmp_path / "a.jsonl", out=tmp_path / "b.avro")
    assert inspect(tmp_path / "b.avro").total.max_depth == 1000


def test_selecting_nothing_is_an_error_and_writes_nothing(folder, tmp_path):
    with pytest.raises(CormelError, match="None of the 12 trees was selected"):
        select(folder, dcx_ids=["z"], out=tmp_path / "out.avro")
    assert not (tmp_path / "out.avro").exists()
