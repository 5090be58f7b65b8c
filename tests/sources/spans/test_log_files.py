"""Log lines are read from any form, beside the spans, and are never taken for something else."""

import io
import json

import pytest
from logs import LOG_FORMS, json_lines, line, log_message, logs_in, write_logs
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from spans import MS, T0, as_otlp_json, framed, otlp_json, protobuf, span, write
from trace_graphs import built
from trees import u, write_trees

import cormel_import
from cormel_import.errors import BadFileError
from cormel_import.formats.otlp import framing
from cormel_import.sources.detect import detect_files
from cormel_import.sources.spans.assembly import partitions
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.summaries import KEYS_ONLY

IDS = {"trace_id": f"{1:032x}", "span_id": f"{1:016x}"}
NOON = "2026-01-01T12:00:00Z"


@pytest.fixture
def folder(tmp_path):
    """A folder with one trace, whose spans are 1 and 2."""
    return write(tmp_path / "in" / "spans", [span(1), span(2, 1)]).parent


def report_input(folder):
    with detect_files(InputSettings([folder])).open_store() as store:
        return store.read_for_report(store.summaries(KEYS_ONLY), FailureRule(ERRORS))


@pytest.mark.parametrize("form", LOG_FORMS)
def test_each_form_of_logs_gives_the_same_nodes(tmp_path, folder, form):
    lines = [
        line(None, "Started", trace=None),
        line(2, 'Order 17 is "late", é', ms=2, severity="WARN", attributes={"user": "ada"}),
        line(9, "Span not loaded", ms=3, severity="ERROR"),
        line(0, "No span", ms=4, severity="DEBUG"),
        line(0, "Zeros", trace=0),
        line(1, "Trace not loaded", trace=7),
    ]
    write_logs(folder / "logs", lines, form)
    write_logs(folder / "again", lines[:3], form)
    result, nodes, relationships = built(tmp_path, folder)
    labels = {key: label for label, key, _ in nodes}
    owners = {end: labels[start] for kind, start, end, _ in relationships if kind == "HAS_LOG"}
    logs = [(owners[key], values) for label, key, values in nodes if label == "Log"]
    logs.sort(key=lambda pair: pair[1]["time"])
    assert (result.logs, result.logs_without_trace, result.spans) == (3, 3, 2)
    assert [(owner, values["severity"]) for owner, values in logs] == [
        ("Span", "WARN"),
        ("Trace", "ERROR"),
        ("Trace", "DEBUG"),
    ]
    assert logs[0][1] == {
        "spanId": f"{2:016x}",
        "service": "web",
        "time": T0 + 2 * MS,
        "severity": "WARN",
        "body": 'Order 17 is "late", é',
        "template": "Order <*> is <*>, é",
        "user": "ada",
    }


def test_lines_meet_their_spans_across_files_forms_and_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "SPLIT_BYTES", 2_000)
    monkeypatch.setattr(partitions, "STEP_BYTES", 3_000)
    write(tmp_path / "in" / "spans", [span(1, trace=trace) for trace in range(1, 21)])
    lines = [line(1, f"Step {trace}", trace, attributes={"a": "x"}) for trace in range(1, 41)]
    for form in ("lines", "ECS", "ClickHouse CSV"):
        write_logs(tmp_path / "in" / form, lines, form)
    result, nodes, relationships = built(tmp_path, tmp_path / "in")
    values = {key: values for _, key, values in nodes}
    pairs = [(values[a], values[b]) for kind, a, b, _ in relationships if kind == "HAS_LOG"]
    assert (result.logs, result.logs_without_trace) == (20, 20)
    assert sorted((int(owner["traceId"], 16), log["body"]) for owner, log in pairs) == [
        (trace, f"Step {trace}") for trace in range(1, 21)
    ]


def test_lines_that_differ_only_in_an_attribute_are_both_kept(folder):
    lines = [
        line(1, attributes=values) for values in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2})
    ]
    write_logs(folder / "logs", lines)
    assert len(logs_in(folder)) == 2


def test_spans_and_logs_may_share_a_file_or_a_json_object(tmp_path):
    logs = log_message([line(1, "first")])
    (tmp_path / "a").write_bytes(framed(logs.SerializeToString(), protobuf([span(1)])))
    both = otlp_json([span(2, 1)]) | as_otlp_json(log_message([line(2, "second", ms=2)]))
    (tmp_path / "b").write_bytes(json_lines([both, IDS | {"msg": "third"}]))
    logs = logs_in(tmp_path)
    assert logs.select("body", ":span row").rows() == [("first", 0), ("second", 1), ("third", 0)]


def test_the_observed_time_counts_if_the_time_is_not_set(folder):
    message = log_message([line(1)])
    record = message.resource_logs[0].scope_logs[0].log_records[0]
    record.time_unix_nano = 0
    record.observed_time_unix_nano = T0
    (folder / "a").write_bytes(message.SerializeToString())
    row = IDS | {"msg": "go", "time": "0001-01-01T00:00:00Z", "observed_timestamp": T0}
    (folder / "b").write_bytes(json_lines([row]))
    assert logs_in(folder)["time"].to_physical().to_list() == [T0, T0]


def test_times_may_be_written_as_logs_write_them(folder):
    times = [
        {"time": "2023-11-14 23:13:20 +0100 CET m=+0.5"},
        {"time": "14/Nov/2023:23:13:20 +0100"},
        {"date": "2023-11-14", "time": "22:13:20,000"},
        {"date": 1_700_000_000.0},
    ]
    rows = [IDS | time | {"msg": str(number)} for number, time in enumerate(times)]
    (folder / "logs").write_bytes(json_lines(rows))
    assert logs_in(folder)["time"].to_physical().to_list() == [T0] * len(times)


def test_what_the_real_sdk_prints_to_one_console(tmp_path):
    console = io.StringIO()
    traces = TracerProvider()
    traces.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=console)))
    logs = LoggerProvider(resource=traces.resource)
    logs.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter(out=console)))
    logger = logs.get_logger("shop")
    logger.emit(body="Started")
    with traces.get_tracer("shop").start_as_current_span("order"):
        exception = {"exception.type": "KeyError", "exception.message": "sku"}
        logger.emit(
            body="Lookup failed", severity_number=SeverityNumber.WARN2, attributes=exception
        )
        logger.emit(body={"total": 5}, event_name="order.placed")
    (tmp_path / "console").write_text(console.getvalue())
    assert logs_in(tmp_path).drop("time", "service", ":trace row").rows() == [
        ("WARN", "Lookup failed", "Lookup failed", "KeyError", "sku", 0),
        (None, '{"total":5}', "order.placed", None, None, 0),
    ]
    resources = [
        values
        for label, _, values in built(tmp_path, tmp_path / "console")[1]
        if label == "Resource"
    ]
    assert len(resources) == 1


def test_the_recording_says_when_services_logged_outside_the_traces(tmp_path, folder):
    write_logs(folder / "a", [line(1), line(None, trace=None, ms=1000), line(1, trace=7, ms=2000)])
    write_logs(folder / "b", [line(1), line(None, trace=None, ms=3000, service="db")], "ECS")
    digest = "4daa95ba22e553fe467b5ef6aba6675b"
    second = T0 // 10**9
    assert report_input(folder).recording.untraced_logs.sort("second").rows() == [
        ("web", digest, second + 1),
        ("web", digest, second + 2),
        ("db", None, second + 3),
    ]


@pytest.mark.parametrize(
    ("columns", "is_log"),
    [
        ({"message": "m"}, True),
        ({"level": "info", "msg": "m", "name": "app", "duration_ms": 5}, True),
        ({"level": "info", "message": "m", "ParentId": "00"}, True),
        ({"level": "info", "message": "m", "parent_id": "", "duration_ms": 5}, False),
        ({"message": "m", "name": "get", "duration_ms": 5}, False),
        ({"message": "m", "parent_id": ""}, False),
    ],
)
def test_a_row_is_a_span_or_a_log_line_by_its_columns(folder, columns, is_log):
    (folder / "rows").write_bytes(json_lines([IDS | {"span_id": "3"} | columns]))
    result = cormel_import.inspect(folder)
    assert (result.logs, result.spans) == ((1, 2) if is_log else (0, 3))


def test_the_columns_that_a_user_names_are_not_sought_in_logs(tmp_path):
    (tmp_path / "spans.csv").write_text("trace_id,step,caller,message\n1,1,,hello\n")
    (tmp_path / "logs.csv").write_text("trace_id,span_id,message\n1,1,done\n")
    logs = logs_in(tmp_path, columns=["spanId=step", "parentSpanId=caller"])
    assert logs.select("body", ":span row").rows() == [("done", 0)]


def test_logs_do_not_turn_a_folder_of_trees_into_traces(tmp_path):
    write_trees(tmp_path / "trees.avro", [u("a")])
    write_logs(tmp_path / "app.log", [line(1)], "ECS")
    assert cormel_import.build_csv(tmp_path, out=tmp_path / "csv").trees == 1


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-01 12:00:00 INFO trace_id=1 Started\n",
        '{"time": "noon", "level": "info", "msg": "Started"}\n{"pid": 1}\n',
        '{"level": "info", "msg": "Started"}\n{"level": "info", "ms',
        "[2026-01-01 12:00:00] INFO Started\n",
        '{"level": "info", "msg": "Started", "attributes": "{\'a\': <object>}"}\n',
        json.dumps(IDS | {"DcxId": "a", "level": "info", "message": "A CorMel event"}),
    ],
)
def test_a_log_without_trace_ids_is_skipped_with_a_notice(tmp_path, folder, text):
    (folder / "app.log").write_text(text)
    result = built(tmp_path, folder)[0]
    assert (result.logs, result.logs_without_trace, result.damaged) == (0, 0, [])
    assert any("Skipped" in notice and "app.log" in notice for notice in result.notices)


def test_a_log_is_read_even_if_its_first_trace_id_comes_late(folder, monkeypatch):
    monkeypatch.setattr(framing, "SPLIT_BYTES", 40_000)
    rows = [{"time": NOON, "msg": f"Warming up, step {step}"} for step in range(1500)]
    rows = [{"pid": 1}, *rows, {"data": [1]}, IDS | {"msg": "done"}]
    (folder / "app.log").write_bytes(json_lines(rows))
    result = cormel_import.inspect(folder)
    assert (result.logs, result.logs_without_trace) == (1, 1502)


GOOD_ROW = json.dumps(IDS | {"time": NOON, "msg": "done"}) + "\n"


@pytest.mark.parametrize(
    ("content", "cause", "kept"),
    [
        (GOOD_ROW + GOOD_ROW[:30], "is cut short, at line 2", 1),
        (GOOD_ROW + "{Traceback\n" + GOOD_ROW, "is not valid JSON, at line 2", 0),
        (GOOD_ROW + GOOD_ROW.replace(NOON, "noon"), "at line 2: its time is 'noon'", 0),
        ("trace_id,message\n1,done\n1,a,b\n", "cannot be read at line 3", 0),
        (
            '{"resourceLogs": [{"scopeLogs": [{"logRecords": [{"traceId": 5}]}]}]}',
            "has 5 where a traceId should be, at line 1",
            0,
        ),
        (
            framed(*(log_message([line(1, trace=n)]).SerializeToString() for n in (1, 1 << 132))),
            "has a traceId of more than 16 bytes, at the message at byte",
            0,
        ),
    ],
)
def test_a_damaged_log_stops_the_run_or_is_skipped(tmp_path, folder, content, cause, kept):
    (folder / "logs").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(BadFileError, match=f"logs .*{cause}"):
        cormel_import.inspect(folder)
    result = built(tmp_path, folder, skip_damaged=True)[0]
    assert (result.logs, [file["name"] for file in result.damaged]) == (kept, ["logs"])


def test_plain_text_among_json_lines_is_skipped_only_in_a_log(tmp_path, folder):
    stack = 'Traceback (most recent call last):\n  File "a.py", line 1\n[worker] stopped\n'
    (folder / "logs").write_text(GOOD_ROW + stack + GOOD_ROW.replace("12:", "13:") + stack)
    result = built(tmp_path, folder)[0]
    assert result.logs == 2
    assert result.notices == ["logs: its lines of plain text are skipped, from line 2 on."]
    spans = write(folder / "more", [span(3, 1)], "lines")
    spans.write_text(spans.read_text() + stack)
    with pytest.raises(BadFileError, match="more is not valid JSON, at line 2"):
        cormel_import.inspect(folder)


def test_a_last_column_of_messages_may_have_loose_quotes(folder):
    (folder / "logs.csv").write_text(
        "TraceID,SpanID,Log\n"
        '1,1,"{""log"":""a, b\\n""}"\n'
        '1,1,"{""log"":""c\\n"",""stream"":""stdout""}"tail"",""stream"":""stdout""}"\n'
    )
    assert logs_in(folder)["body"].to_list() == ["a, b", "c"]


def test_inspect_counts_the_lines_of_each_file(folder, cli):
    write_logs(folder / "app.log", [line(1), line(1), line(1, trace=7)], "ECS")
    assert [file.logs for file in cormel_import.inspect(folder).files] == [3, 0]
    printed = cli("inspect", folder).stdout
    assert "Log lines: 1\nLog lines without a loaded trace, skipped: 1\n" in printed
