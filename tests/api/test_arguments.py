"""An argument has its effect or is refused, in Python and on the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
from spans import span, write
from trees import hit, t, u, write_json, write_trees

import cormel_import
from cormel_import import CormelError, select


@pytest.fixture(autouse=True)
def trees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sessions = ("first", "second", "third")
    return write_trees(tmp_path / "trees.avro", [u(name, 1, t("1")) for name in sessions])


def sessions_in(path):
    return [tree["DcxId"] for tree in json.loads(Path(path).read_text())]


@pytest.mark.parametrize("ids", ["second", iter(["second"]), {"second"}, np.array(["second"])])
def test_a_sequence_may_be_a_lone_string_or_any_iterable(trees, ids):
    select(iter([trees]), dcx_ids=ids, out="one.json")
    assert sessions_in("one.json") == ["second"]


def test_a_report_takes_its_events_from_an_iterator(incident):
    files = sorted(incident.glob("par_*.avro"))
    listed = cormel_import.incident_report(files, events=[incident / "fum.json"])
    globbed = cormel_import.incident_report(files, events=incident.glob("*.json"))
    assert globbed.events is not None
    assert (globbed.failed, globbed.healthy) == (listed.failed, listed.healthy)


def test_a_json_file_is_one_list_that_select_reads_back(trees):
    select(trees, sample=np.int64(3), out="three.json")
    assert sessions_in("three.json") == ["first", "second", "third"]
    assert select("three.json", out="again.avro").trees == 3


@pytest.mark.parametrize("out", ["x.binpb", "x.csv", "x.jsonl.gz", "x.avr"])
def test_trees_are_not_written_under_another_ending(trees, out):
    with pytest.raises(CormelError, match=r"must end in \.avro, \.jsonl, \.ndjson or \.json"):
        select(trees, out=out)
    assert not Path(out).exists()


@pytest.mark.parametrize("out", ["named.v2/", "2024.01"])
def test_a_folder_may_have_a_dot_in_its_name(trees, out):
    assert select(trees, out=out).files == [str(Path(out) / "trees.avro")]


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ("select", {"sample": 0}, r"--sample must be at least 1, not 0"),
        ("select", {"sample": "2"}, "must be a whole number, not the str '2'"),
        ("select", {"sample": True}, "must be a whole number"),
        ("select", {"workers": -1}, "must be at least 1"),
        ("select", {"skip_damaged": "no"}, "must be True or False"),
        ("select", {"where": {"DcxId": "first"}}, "must be text, or several texts, not a dict"),
        ("select", {"dcx_ids": [7]}, r"Each item of --dcx-id \(dcx_ids\) must be text"),
        ("select", {"events": b"fum.json"}, "must be a path or several paths"),
        ("select", {"since": 1700000000}, "must be text or a datetime"),
        ("select", {"since": ""}, r"--since is empty"),
        ("select", {"progress": print}, "progress must be a Progress"),
        ("select", {"out": None}, "must be a path, not None"),
        ("select", {"seed": 0}, "--seed goes with --sample"),
        ("select", {"report": "r.html"}, "--report goes with --finding"),
        ("select", {"schema": "trees.avro"}, "--schema is for trees in JSON"),
        ("select", {"unmatched": "u.xlsx"}, r"would not be a \.xlsx file"),
        ("incident_report", {"out": "r.pdf"}, r"Let it end in \.html"),
        ("incident_report", {"out": "r.html", "centrality": "c.json"}, r"Let it end in \.csv"),
        ("tables_draft", {"out": "map.json"}, r"Let it end in \.yaml"),
        ("build_csv", {"out": "graph.csv"}, "is named like a file"),
        ("build_csv", {"workers": 2, "scheduler": "unused"}, "cannot go with --scheduler"),
        ("draw", {"out": "a.svg", "database": "other"}, "--database goes with --db or --uri"),
        ("draw", {"out": "a.svg", "db": "a", "uri": "unused"}, "not both"),
        ("draw", {"out": "a.svg", "layout": "waterfall", "with_ae": True}, "has only calls"),
        ("gkg_rdf", {"out": "a.nt", "graph_store": True}, "--graph-store goes with --endpoint"),
    ],
)
def test_an_argument_that_would_be_misread_or_ignored_is_refused(
    trees, command, arguments, message
):
    with pytest.raises(CormelError, match=message):
        getattr(cormel_import, command)(trees, **{"out": "out", **arguments})
    assert [path.name for path in Path().iterdir()] == ["trees.avro"]


def test_a_lone_column_is_not_split_into_characters(trees):
    with pytest.raises(CormelError, match=r"has no column took\."):
        cormel_import.inspect_schemas(trees, columns="duration=took:ms")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["select", "trees.avro", "--out", "a", "--out", "b"], 2, "--out takes one value"),
        (["select", "", "--out", "a"], 1, "is empty"),
        (["load", "trees.avro", "--db", ""], 1, "--db is empty"),
        (["query", "RETURN 1", "--uri", ""], 1, "--uri is empty"),
        (["query", "RETURN 1", "--db", "cormel-db", "--uri", "unused"], 1, "not both"),
        (["query", "RETURN $a", "--param", "a=1", "--param", "a=2"], 2, "is given twice"),
        (["gkg", "load", "trees.avro", "--rejects", "r.xlsx"], 1, "would not be a .xlsx file"),
        (["apply-status"], 2, "name the files of events"),
    ],
)
def test_the_command_line_drops_no_value(cli, arguments, status, message):
    assert message in cli(*arguments, status=status).stderr


def test_apply_status_takes_events_after_the_option_too(scratch, trees, cli, tmp_path):
    cormel_import.append(trees, db=scratch)
    first = write_json(tmp_path / "a.json", [hit("A:first:1", "KO", event_id="1")])
    second = write_json(tmp_path / "b.json", [hit("A:second:1", "OK", event_id="2")])
    for named, labelled in ([], 1), ([first], 2):
        done = cli("apply-status", *named, "--events", second, "--db", scratch, "--json")
        assert json.loads(done.stdout)["events"]["labelled"] == labelled


def test_an_empty_list_of_ids_does_not_choose_everything(trees):
    with pytest.raises(CormelError, match=r"\(dcx_ids\) is empty"):
        select(trees, dcx_ids=[], out="none.json")
    assert select(trees, dcx_ids=(), services=[], out="all.json").trees == 3


def test_a_pattern_that_matches_no_events_is_refused(trees):
    with pytest.raises(CormelError, match=r"--events is empty"):
        cormel_import.incident_report(trees, events=Path().glob("*.jsonl"))


@pytest.mark.parametrize("out", ["day.v2/", "day.2024-01"])
def test_traces_go_into_a_folder_whose_name_has_a_dot(tmp_path, out):
    (file,) = select(write(tmp_path / "spans", [span(1)]), out=out).files
    assert Path(file).parent == Path(out)
