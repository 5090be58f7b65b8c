"""Trees are taken as other programs leave them, and as `select` writes them."""

import json

import pytest
from graphs import assert_same, csv_graph, database_graph
from reference import reference_graph
from trees import answer, h, hit, t, u, write_json, write_trees

from cormel_import import (
    BadFileError,
    append,
    build_csv,
    generate,
    inspect,
    inspect_records,
    select,
)
from cormel_import.formats.recursion import run_with_deep_stack


@pytest.fixture
def job(tmp_path):
    """As Hive and Spark write a partitioned table."""
    job = tmp_path / "job"
    write_trees(job / "day=29" / "hour=09" / "000000_0", [u("a"), u("b")])
    write_trees(job / "day=29" / "hour=10" / "000000_0", [u("c")])
    write_trees(job / "part-00000", [u("d")])
    write_trees(job / "by another name", [u("e")])
    write_trees(job / "_temporary" / "0" / "part-00001", [u("unfinished")])
    for name in ("_SUCCESS", ".part-00000.crc", "day=29/hour=10/000001_0", "day=29/_SUCCESS"):
        (job / name).touch()
    return job


@pytest.mark.parametrize("by_glob", [False, True])
def test_a_jobs_parts_are_read_and_its_bookkeeping_is_not(job, tmp_path, by_glob):
    inputs = list(job.glob("[!.]*")) if by_glob else job
    result = build_csv(inputs, out=tmp_path / "out")
    trees = {node["DcxId"]: node["TreeKey"] for node in csv_graph(tmp_path / "out")[0].values()}
    assert trees == {"a": 1, "b": 2, "c": 3, "e": 4, "d": 5}
    assert result.notices == [f"Skipped: {job}/day=29/hour=10/000001_0."]
    assert inspect(inputs).total.trees == 5


def test_parts_of_one_name_are_selected_into_one_folder(job, tmp_path):
    select(job / "day=29", out=tmp_path / "out")
    names = sorted(path.name for path in (tmp_path / "out").glob("*.avro"))
    assert names == ["day=29_hour=09_000000_0.avro", "day=29_hour=10_000000_0.avro"]


def test_other_subfolders_are_passed_over_and_a_damaged_part_is_not(job, tmp_path):
    write_trees(job / "old" / "x.avro", [u("old")])
    assert build_csv(job, out=tmp_path / "out").trees == 5
    (job / "part-00007").write_bytes(b"garbage")
    with pytest.raises(BadFileError, match="part-00007 is not an Avro file"):
        build_csv(job, out=tmp_path / "out")


def test_avro_files_joined_by_cat_are_named_as_that(tmp_path):
    first = write_trees(tmp_path / "a.avro", [u("a")]).read_bytes()
    (tmp_path / "a.avro").write_bytes(first + write_trees(tmp_path / "b", [u("b")]).read_bytes())
    with pytest.raises(BadFileError, match=f"a second file starts at byte {len(first):,}"):
        inspect(tmp_path / "a.avro")


def test_every_command_takes_the_json_that_select_writes(tmp_path, scratch):
    trees = [u("s", 1, t("1", t("1-1"), hops=[h(HopTimeSec=0.0012)])), u("z")]
    select(avro := write_trees(tmp_path / "a.jsonl.avro", trees), out=tmp_path / "in" / "a.jsonl")
    expected = reference_graph([avro])
    build_csv(tmp_path / "in", out=tmp_path / "out")
    assert_same(csv_graph(tmp_path / "out"), expected)
    append(tmp_path / "in" / "a.jsonl", db=scratch)
    assert_same(database_graph(scratch), expected)
    write_json(tmp_path / "in" / "events.json", answer([hit("A:s:1")]))
    assert inspect(tmp_path / "in").total == inspect(avro).total
    assert list(inspect_records(tmp_path / "in")) == list(inspect_records(avro))
    assert build_csv(tmp_path / "in", out=tmp_path / "out", filter_first=True).trees == 1


@pytest.mark.parametrize("depth", [5_000, 5_001])
def test_the_limit_of_depth_counts_transactions(tmp_path, depth):
    root = t("leaf", hops=[h()], ASegment={"ActionCode": "R"})
    for level in range(depth - 1):
        root = t(str(level), root)
    path = tmp_path / "deep.json"
    run_with_deep_stack(lambda: path.write_text(json.dumps(u("s", 1, root))))
    if depth > 5_000:
        with pytest.raises(BadFileError, match="deeper than the limit of 5,000"):
            build_csv(path, out=tmp_path / "out")
    else:
        select(path, out=tmp_path / "deep.avro")
        select(tmp_path / "deep.avro", out=tmp_path / "again.jsonl")
        assert build_csv(tmp_path / "again.jsonl", out=tmp_path / "out").nodes["Tsegment"] == depth


def test_traces_are_found_in_dated_folders(tmp_path):
    generate(tmp_path / "in", format="otlp", files=2, trees=5)
    first = tmp_path / "in" / "synthetic-0000.jsonl"
    (dated := tmp_path / "in" / "2024" / "01" / "31").mkdir(parents=True)
    first.rename(dated / first.name)
    assert build_csv(tmp_path / "in", out=tmp_path / "out").traces == 10
