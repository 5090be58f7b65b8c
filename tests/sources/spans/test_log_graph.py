"""Log lines are the same in a load, after appends, when read back, and in a selection."""

import pytest
from logs import line, logs_in, write_logs
from spans import VALUES, span, write
from trace_graphs import csv_lines, database_lines

import cormel_import
from cormel_import import CormelError
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.progress import Progress
from cormel_import.sources.spans.database.store import SpanDatabaseStore
from cormel_import.tracing.store import Detail

SPANS = [span(1), span(2, 1), span(1, trace=2)]
LINES = [
    *(line(1, attributes={"value": value, "body": "x"}) for value in VALUES),
    line(2, "') DETACH DELETE (n) //", ms=2, attributes={"exception.type": "KeyError"}),
    line(9, {"message": "Its span never comes"}, ms=3, severity=None),
    line(None, "", trace=2),
    line(1, "Its trace never comes", trace=7),
]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "in" / "spans", SPANS)
    return write_logs(tmp_path / "in" / "logs", LINES).parent


def test_logs_appended_between_their_spans_give_the_graph_of_one_load(tmp_path, folder, scratch):
    cormel_import.append(write(tmp_path / "early", SPANS[::2]), db=scratch)
    result = cormel_import.append(folder / "logs", db=scratch)
    assert (result.logs, result.logs_without_trace) == (len(LINES) - 1, 1)
    assert result.nodes["Log"] == result.logs
    cormel_import.append(write(tmp_path / "late", SPANS[1:2]), db=scratch)
    assert database_lines(scratch) == csv_lines(tmp_path, folder)
    again = cormel_import.append(folder, db=scratch)
    assert not any((again.nodes | again.relationships).values())


def test_a_database_gives_the_lines_that_the_files_give(folder, scratch):
    cormel_import.append(folder, db=scratch)
    with connect(scratch, None) as session:
        stored = SpanDatabaseStore(session, Progress()).read(Detail(logs=True)).frames.logs
    assert stored.equals(logs_in(folder)) and len(stored) == len(LINES) - 1


def test_only_append_takes_logs_without_spans(tmp_path, folder):
    with pytest.raises(CormelError, match=r"no spans\. .*logs has only logs"):
        cormel_import.build_csv(folder / "logs", out=tmp_path / "csv")


def test_select_keeps_the_logs_of_its_traces_in_json_lines(tmp_path, folder):
    cormel_import.select(folder, out=tmp_path / "all.jsonl")
    assert csv_lines(tmp_path, tmp_path / "all.jsonl") == csv_lines(tmp_path / "in", folder)
    inputs = [folder / "spans", folder / "logs"]
    cormel_import.select(inputs, out=tmp_path / "one.jsonl", trace_ids=[f"{2:032x}"])
    result = cormel_import.inspect(tmp_path / "one.jsonl")
    assert (result.logs, result.logs_without_trace) == (1, 0)
    notices = cormel_import.select(inputs, out=tmp_path / "all.binpb").notices
    assert notices == ["all.binpb has no log lines. Name a .jsonl file to keep them."]
