"""A childless client span calls its peer, and a consumer knows when its message was sent."""

import pytest
from spans import span, write
from trace_graphs import built, csv_lines, database_lines

import cormel_import
from cormel_import import query
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.progress import Progress
from cormel_import.sources.detect import detect_files
from cormel_import.sources.spans.assembly import partitions
from cormel_import.sources.spans.database.store import SpanDatabaseStore
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import QUEUE_TIME
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.summaries import KEYS_ONLY


def client(id, attributes, **more):
    return span(id, 1, kind="client", attributes=attributes, **more)


CALLERS = [
    span(1),
    client(2, {"url.full": "https://pay.example/charge"}, error=""),
    client(3, {"url.full": "https://pay.example/refund"}),
    client(4, {"server.address": "localhost", "server.port": 81}, error=""),
    client(5, {"peer.service": "stock"}),
    client(6, {"peer.service": "stock"}, error=""),
    client(7, {"peer.service": "web"}),
    client(8, {}),
    span(9, 1, attributes={"peer.service": "no client"}),
]
ANSWERS = [span(10, 4, "cart"), span(11, 5, "stock")]


def test_peers_get_services_and_calls(tmp_path):
    _, nodes, relationships = built(tmp_path, write(tmp_path / "in", CALLERS + ANSWERS))
    names = {key: values["name"] for label, key, values in nodes if label == "Service"}
    calls = {
        (names[a], names[b]): counts for kind, a, b, counts in relationships if kind == "CALLS"
    }
    assert sorted(names.values()) == ["cart", "pay.example", "stock", "web"]
    assert calls == {
        ("web", "pay.example"): {"calls": 2, "failed": 1},
        ("web", "cart"): {"calls": 1, "failed": 0},
        ("web", "stock"): {"calls": 2, "failed": 1},
    }


@pytest.mark.parametrize("stored_by", ["this version", "0.2", "0.2, in a newer database"])
def test_a_call_moves_from_its_peer_when_the_answer_is_appended(tmp_path, scratch, stored_by):
    cormel_import.append(write(tmp_path / "in" / "callers", CALLERS), db=scratch)
    assert database_lines(scratch) == csv_lines(tmp_path, tmp_path / "in")
    if stored_by != "this version":
        query("MATCH (s:Service) WHERE s.name <> 'web' DETACH DELETE s", db=scratch)
    if stored_by == "0.2":
        (index,) = query("SHOW INDEXES WHERE properties = ['kind']", db=scratch).rows
        query(f"DROP INDEX `{index['name']}`", db=scratch)
    # With its second answer alone, no count turns negative to reveal an old database.
    answers = ANSWERS[1:] if stored_by == "0.2" else ANSWERS
    cormel_import.append(write(tmp_path / "in" / "answers", answers), db=scratch)
    assert database_lines(scratch) == csv_lines(tmp_path, tmp_path / "in")


def test_a_consumer_waits_from_the_end_of_its_earliest_producer(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(partitions, "STEP_BYTES", 100)
    producers = [span(1, trace=trace, ms=(0, 10 * trace), kind="producer") for trace in (1, 2, 3)]
    links = tuple((f"{trace:032x}", f"{1:016x}", {}) for trace in (3, 2, 99))
    consumer = span(1, trace=4, ms=(520, 530), kind="consumer", links=links)
    path = write(tmp_path / "in", [*producers, consumer, span(2, 1, trace=4, links=links)])
    cormel_import.append(path, db=scratch)
    with (
        detect_files(InputSettings([path])).open_store() as files,
        connect(scratch, None) as session,
    ):
        for store in (files, SpanDatabaseStore(session, Progress())):
            summaries = store.with_ids([consumer.trace]).summaries(KEYS_ONLY)
            calls = store.with_ids([consumer.trace]).read_for_report(summaries, FailureRule(ERRORS))
            assert calls.calls.calls[QUEUE_TIME].to_list() == [pytest.approx(0.5), None]
