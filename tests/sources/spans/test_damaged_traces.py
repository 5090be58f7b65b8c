"""Files that are damaged, unfinished, too large or of another kind."""

import gzip
import json

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from spans import FORMS, framed, otlp_json, protobuf, random_spans, span, write
from trace_graphs import built, csv_lines, reference

import cormel_import
from cormel_import import BadFileError, CormelError
from cormel_import.files.decompression import zstd
from cormel_import.formats.otlp import framing
from cormel_import.formats.otlp.attributes import MAX_NAMES
from cormel_import.formats.otlp.framing import MAX_MESSAGE_BYTES
from cormel_import.formats.otlp.json_text import UnfinishedJsonError, transcode
from cormel_import.formats.otlp.schema import MAX_NESTING

GOOD = protobuf([span(1)])
LINE = json.dumps(otlp_json([span(1)])).encode() + b"\n"


def nested(depth):
    return [nested(depth - 1)] if depth else 1


IN_MESSAGES = ["framed", "framed zstd", "zstd stream", "lines", "framed JSON"]
IN_MESSAGES += ["bare Jaeger", "ClickHouse JSON"]


@pytest.mark.parametrize("form", IN_MESSAGES)
def test_an_unfinished_file_stops_the_run_or_keeps_its_whole_messages(tmp_path, monkeypatch, form):
    monkeypatch.setattr(framing, "SPLIT_BYTES", 1_000)
    spans = [span(1, trace=number) for number in range(1, 22)]
    path = write(tmp_path / "in.pb", spans, form)
    if form == "zstd stream":
        # A compressor that is still running has flushed its blocks, and not ended its frame.
        compressor, plain = zstd.ZstdCompressor(), zstd.decompress(path.read_bytes())
        path.write_bytes(compressor.compress(plain[:-8], compressor.FLUSH_BLOCK))
    else:
        path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(BadFileError, match=r"in\.pb is cut short.*With --skip-damaged"):
        cormel_import.build_csv(path, out=tmp_path / "csv")
    assert csv_lines(tmp_path, path, skip_damaged=True) == reference(spans[:20])


def test_a_line_that_is_cut_at_any_byte_leaves_the_lines_before_it():
    values = {"é": '𝄞"\x01', "n": -1.5e-30, "yes": True, "no": False, "bytes": b"\xff"}
    line = json.dumps(otlp_json([span(2, attributes=values)]), ensure_ascii=False).encode()
    for text in (line, json.dumps(json.loads(line) | {"x": None}).encode()):
        for size in range(1, len(text)):
            with pytest.raises(UnfinishedJsonError) as raised:
                transcode(LINE + text[:size])
            assert raised.value.start == len(LINE)


def test_the_summary_names_the_cut_and_counts_the_file(tmp_path, cli):
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(LINE + LINE[:90])[:-8])
    printed = cli("build-csv", "in.jsonl.gz", "--skip-damaged", status=3).stdout
    assert "1 trace with 1 span, from 1 file" in printed
    assert "in.jsonl.gz is cut short, at line 2, column 91" in printed


def test_a_long_gzip_file_keeps_every_line_before_its_cut(tmp_path):
    spans = [span(1, trace=number, attributes={"a": "x" * 5_000}) for number in range(1, 502)]
    path = write(tmp_path / "in", spans, "lines")
    path.write_bytes(gzip.compress(path.read_bytes()[:-8])[:-8])
    assert built(tmp_path, path, skip_damaged=True)[0].spans == 500


def test_a_cut_in_the_middle_of_a_file_is_not_taken_for_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "SPLIT_BYTES", 100)
    (tmp_path / "bad.jsonl").write_bytes(LINE + LINE[:-3] + b"\n" + LINE * 3)
    good = write(tmp_path / "good", spans := [span(1, trace=2)])
    assert csv_lines(tmp_path, tmp_path / "bad.jsonl", good, skip_damaged=True) == reference(spans)


@pytest.mark.parametrize("form", [f for f in FORMS if f not in (*IN_MESSAGES, "ClickHouse CSV")])
def test_a_cut_file_of_one_message_stops_the_run_or_is_left_out_whole(tmp_path, monkeypatch, form):
    monkeypatch.setattr(framing, "SPLIT_BYTES", 1_000)
    bad = write(tmp_path / "in" / "bad.pb", random_spans(1, plain=True), form)
    bad.write_bytes(bad.read_bytes()[:-8])
    write(tmp_path / "in" / "good", good := [span(1, service="other")])
    with pytest.raises(BadFileError, match=r"bad\.pb"):
        cormel_import.build_csv(tmp_path / "in", out=tmp_path / "csv")
    assert not (tmp_path / "csv").exists()
    assert csv_lines(tmp_path, tmp_path / "in", skip_damaged=True) == reference(good)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (framed(GOOD, GOOD)[:-1], rf"cut short: the message at byte {len(GOOD) + 4} needs"),
        (framed(GOOD) + bytes(64), "only zeros"),
        (framed(GOOD, GOOD[:-1], GOOD), f"not valid protobuf.*at byte {len(GOOD) + 4}"),
        (framed(GOOD) + b"\x7f\0\0\0", "over the limit of 256 MiB"),
        (GOOD.replace(b"work", b"wor\xff"), "not UTF-8"),
        (LINE + LINE[:90] + b"\n" + LINE, "not valid JSON, at line 2, column 91"),
        (LINE + LINE.replace(b"work", b"w\xe9rk"), "not UTF-8 text, at line 2"),
        (LINE + LINE.replace(b'"spanId"', b'"other"'), "a span without a spanId, at line 2"),
        (LINE + b'{"level": "info"}', "JSON at line 2 that is not OTLP"),
        (b'{"traces": [{"traceID": "1", "spanSet": {}}]}', "a search in Tempo"),
        (b'{"data": null, "total": 0, "errors": [{"msg": "trace not found"}]}', "trace not found"),
        (b'{"data": [{"traceID": "1", "spans": [{"spanID": "1"}]}]}', "Jaeger trace.*item 1"),
        (b'{"data": [], "total": 0, "errors": [{"msg": "no storage"}]}', "no storage"),
        (b'{"SpanContext": {"TraceID": "1"}, "Parent": {}}', "Go SDK's stdouttrace"),
        (b'[{"traceId": "1", "id": "1", "binaryAnnotations": []}]', "version 1"),
        (b'[{"traceId": "1", "id": "1"}, {"traceId": "1", "id": "x"}]', "item 2 .* its id is 'x'"),
        (protobuf([span(1, attributes=dict.fromkeys(map(str, range(MAX_NAMES + 1)), 1))]), "5,000"),
        (protobuf([span(1, attributes={"a": nested(MAX_NESTING + 1)})]), "nests deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_file_the_place_and_the_cause(tmp_path, content, cause):
    (tmp_path / "in.pb").write_bytes(content)
    with pytest.raises(BadFileError, match=rf"in\.pb .*{cause}"):
        cormel_import.inspect(tmp_path / "in.pb")


def test_a_message_that_inflates_past_the_limit_is_refused(tmp_path):
    (tmp_path / "in").write_bytes(framed(GOOD, zstd.compress(bytes(MAX_MESSAGE_BYTES + 1))))
    with pytest.raises(BadFileError, match="inflates to more than the limit of 256 MiB"):
        cormel_import.inspect(tmp_path / "in")


def test_logs_and_metrics_in_protobuf_are_counted(tmp_path):
    logs = LogsData(resource_logs=[{"scope_logs": [{"log_records": [{"time_unix_nano": 1}]}]}])
    sums = MetricsData(
        resource_metrics=[{"scope_metrics": [{"metrics": [{"name": "n", "sum": {}}]}]}]
    )
    (tmp_path / "in").write_bytes(framed(logs.SerializeToString(), GOOD, sums.SerializeToString()))
    result = built(tmp_path, tmp_path / "in")[0]
    assert (result.spans, result.other_signals) == (1, 2)


def test_strangers_in_a_folder_are_passed_over_and_a_broken_json_file_is_not(tmp_path, cli):
    write(tmp_path / "in" / "spans", [span(1)])
    (tmp_path / "in" / "notes.txt").write_text("From Tuesday")
    (tmp_path / "in" / "dashboard.json").write_text('{"title": "Errors"}')
    said = cli("build-csv", "in").stderr
    assert "notes.txt" in said and "dashboard.json" in said
    (tmp_path / "in" / "new.json").write_text('{"resourceSp')
    assert "new.json is cut short" in cli("build-csv", "in", status=1).stderr
    assert "Left out: new.json" in cli("build-csv", "in", "--skip-damaged", status=3).stdout


def test_traces_do_not_mix_with_trees_or_their_options(tmp_path, incident):
    path = write(tmp_path / "in", [span(1)])
    with pytest.raises(CormelError, match="either, not both"):
        cormel_import.build_csv([incident, path], out=tmp_path / "csv")
    with pytest.raises(CormelError, match="--filter-first is for CorMel's trees"):
        cormel_import.build_csv(path, out=tmp_path / "csv", filter_first=True)
    with pytest.raises(CormelError, match="--trace-id is for traces"):
        cormel_import.select(incident, out=tmp_path / "a.avro", trace_ids=["1"])
