"""The graph of traces is the reference's, in whatever form and pieces they come."""

import json
from dataclasses import replace

import pytest
from graphs import folder_bytes
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, SpanKind
from spans import FORMS, MS, OTLP_FORMS, T0, message, pairs, random_spans, span, write
from trace_graphs import built, csv_lines, reference, spans_in

import cormel_import
from cormel_import.formats.otlp import framing
from cormel_import.sources.spans.assembly import partitions


@pytest.mark.parametrize("form", OTLP_FORMS)
def test_each_wrapping_of_otlp_gives_the_references_graph(tmp_path, form):
    spans = random_spans(OTLP_FORMS.index(form), traces=30)
    assert csv_lines(tmp_path, write(tmp_path / "in", spans, form)) == reference(spans)


@pytest.mark.parametrize("form", FORMS[len(OTLP_FORMS) :])
def test_equal_traces_in_other_forms_give_the_same_graph(tmp_path, form):
    spans = random_spans(1, plain=True)
    assert csv_lines(tmp_path, write(tmp_path / "in", spans, form)) == reference(spans)


def test_a_trace_is_assembled_across_files_forms_and_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "SPLIT_BYTES", 2_000)
    monkeypatch.setattr(partitions, "STEP_BYTES", 5_000)
    spans = random_spans(5, traces=60, plain=True)
    for number, form in enumerate(forms := ["framed", "lines", "Jaeger", "Zipkin", "zstd stream"]):
        write(tmp_path / "in" / str(number), spans[number :: len(forms)] + spans[:9], form)
    assert csv_lines(tmp_path, tmp_path / "in") == reference(spans)


def test_any_number_of_workers_writes_the_same_bytes(tmp_path):
    path = write(tmp_path / "in", random_spans(2, traces=50), "lines")
    for workers in (1, 2):
        cormel_import.build_csv(path, out=tmp_path / str(workers), workers=workers)
    assert folder_bytes(tmp_path / "1") == folder_bytes(tmp_path / "2")


def test_the_summary_counts_repeats_gaps_clashes_and_other_signals(tmp_path):
    root = span(1, attributes={"a": 1, "b": 2}, links=(("9" * 32, "9" * 16, {}),))
    again = replace(root, attributes={"b": 2, "a": 1})
    spans = [root, root, again, span(2, 1), span(2, 1, name="other"), span(5, 4, trace=2, error="")]
    path = write(tmp_path / "in.jsonl", spans, "lines")
    path.write_text('{"resourceLogs": []}\n' + path.read_text() + '{"resource_metrics": [{}]}\n')
    found = vars(built(tmp_path, path)[0])
    expected = {"traces": 2, "spans": 4, "failed": 1, "incomplete": 1, "repeats": 2}
    expected |= {"id_clashes": 1, "other_signals": 2, "loose_links": 1}
    assert {name: found[name] for name in expected} == expected


def test_own_time_leaves_out_the_union_of_the_children_within_the_span(tmp_path):
    children = [
        span(n, 1, ms=ms) for n, ms in enumerate([(-5, 1), (2, 5), (3, 4), (4, 6), (9, 20)], 2)
    ]
    assert spans_in(tmp_path, write(tmp_path / "in", [span(1), *children]))["1"]["selfMs"] == 4


def test_a_name_that_comes_twice_or_text_that_is_cut_loses_nothing(tmp_path):
    found = message([span(1, attributes={"url": "a", "cut": "é"})])
    found.resource_spans[0].scope_spans[0].spans[0].attributes.extend(pairs({"url": "b"}) * 2)
    (tmp_path / "in").write_bytes(found.SerializeToString().replace("é".encode(), b"a\xc3"))
    own = spans_in(tmp_path, tmp_path / "in")["1"]
    assert (own["url"], own["url~2"], own["cut"], "url~3" in own) == ("a", "b", b"a\xc3", False)


def test_a_resources_digest_stays_what_databases_hold(tmp_path):
    nodes = cormel_import.build_csv(write(tmp_path / "in", [span(1)]), out=tmp_path / "csv").nodes
    (file,) = (tmp_path / "csv").glob("Resource-[!h]*")
    assert nodes["Resource"] == 1 and "4daa95ba22e553fe467b5ef6aba6675b" in file.read_text()


def test_spans_that_the_real_sdk_makes(tmp_path):
    exporter, tracers = InMemorySpanExporter(), {}
    for service in ("shop", "bank"):
        provider = TracerProvider(resource=Resource.create({"service.name": service}))
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        tracers[service] = provider.get_tracer("library", "1.2", attributes={"flavour": "x"})
    with tracers["shop"].start_as_current_span("earlier") as earlier:
        pass
    link = Link(earlier.get_span_context(), {"why": "retry"})
    with (
        pytest.raises(KeyError),
        tracers["shop"].start_as_current_span("order", kind=SpanKind.SERVER, links=[link]) as order,
        tracers["bank"].start_as_current_span("pay", attributes={"sums": (1.5, 2.0), "n": 3}),
    ):
        raise KeyError("no funds")
    (tmp_path / "in").write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
    result, nodes, relationships = built(tmp_path, tmp_path / "in")
    named = {own["name"]: own for label, _, own in nodes if label == "Span"}
    assert (result.traces, result.failed, result.incomplete) == (2, 1, 0)
    assert named["order"]["start"] == order.start_time and named["order"]["kind"] == "server"
    assert named["pay"]["parentSpanId"] == f"{order.get_span_context().span_id:016x}"
    said = {"sums": [1.5, 2.0], "n": 3, "otel.scope.version": "1.2", "flavour": "x", "failed": True}
    assert {name: named["pay"][name] for name in said} == said
    assert [own["exception.type"] for label, _, own in nodes if label == "SpanEvent"] == [
        "KeyError"
    ] * 2
    assert {kind: own for kind, _, _, own in relationships if own} == {
        "LINKS_TO": {"why": "retry"},
        "CALLS": {"calls": 1, "failed": 1},
    }


def test_jaegers_parent_is_the_first_child_of_and_other_references_are_links(tmp_path):
    def own(id, *references, **more):
        said = [{"refType": kind, "traceID": trace, "spanID": to} for kind, trace, to in references]
        return {"traceID": "a", "spanID": id, "processID": "p1", "references": said, **more}

    tags = [
        {"key": "n", "type": "float64", "value": 1},
        {"key": "error", "type": "bool", "value": "true"},
    ]
    spans = [
        own("1", startTime=T0 // 1000, duration=5, tags=tags),
        own("2", ("FOLLOWS_FROM", "a", "1"), startTime=T0 // 1000, duration=2**64 - T0 // 1000),
        own("3", ("CHILD_OF", "b", "1"), ("FOLLOWS_FROM", "a", "1"), ("CHILD_OF", "a", "2")),
    ]
    trace = {"spans": spans, "processes": {"p1": {"serviceName": "web"}}}
    (tmp_path / "in").write_text(json.dumps({"data": trace}))
    found = spans_in(tmp_path, tmp_path / "in")
    assert [found[id]["parentSpanId"][-1] for id in "23"] == ["1", "2"]
    assert (found["2"]["start"], found["2"].get("durationMs")) == (T0, None)
    assert found["3"]["otel.link_count"] == 2 and "start" not in found["3"]
    assert repr([found["1"][name] for name in ("n", "error", "failed")]) == "[1.0, True, True]"


def test_zipkins_fragments_and_shared_ids_across_files(tmp_path):
    def row(id, service, parent=None, **more):
        return {
            "traceId": "a",
            "id": id,
            "parentId": parent,
            "localEndpoint": {"serviceName": service},
            **more,
        }

    at = T0 // 1000
    files = [
        [row("1", "web", kind="CLIENT", timestamp=at, duration=9_000), row("3", "web", "1")],
        [row("1", "api", shared=True, tags={"error": ""}), row("2", "api", "1", duration=2_000)],
        [
            row(
                "1",
                "api",
                kind="SERVER",
                shared=True,
                name="get",
                timestamp=at + 1000,
                duration=5_000,
            )
        ],
    ]
    paths = [tmp_path / str(number) for number in range(3)]
    for path, rows in zip(paths, files, strict=True):
        path.write_text(json.dumps(rows))
    found = spans_in(tmp_path, *paths)
    parents = {id: own.get("parentSpanId", "").lstrip("0") for id, own in found.items()}
    assert parents == {"1": "", "1~2": "1", "2": "1~2", "3": "1"}
    assert [found["1~2"][n] for n in ("name", "failed", "start")] == ["get", True, T0 + MS]
    assert (found["2"]["durationMs"], "start" in found["2"], found["1"]["selfMs"]) == (2, False, 4)
