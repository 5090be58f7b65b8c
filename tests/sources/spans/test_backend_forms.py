"""Spans as backends store and return them, and what their responses admit to lack."""

import io
import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, SpanKind, StatusCode
from spans import MS, T0, jaeger, otlp_json, span, zipkin
from trace_graphs import built, csv_lines, reference, spans_in

SPANS = [
    span(1, kind="server", attributes={"http.route": "/"}, resource={"host.name": "h"}),
    span(2, 1, "orders", (2, 8), kind="server", error="no stock"),
]
LONG_ID = "a755d4c13a902931cd447e35b8b6d8fe"


def saved(path, *values):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, values)))
    return path


def documents():
    """Return SPANS as Jaeger stores them in Elasticsearch, with tags as fields."""

    def with_fields(owner):
        fields = {tag["key"].replace(".", "@"): tag["value"] for tag in owner["tags"]}
        return owner | {"tags": [], "tag": fields}

    (trace,) = jaeger(SPANS)
    processes = (with_fields(trace["processes"][row.pop("processID")]) for row in trace["spans"])
    return [
        with_fields(row) | {"process": p}
        for p, row in zip(list(processes), trace["spans"], strict=True)
    ]


def response(sources, total=2, **more):
    hits = [{"_id": json.dumps(source), "_source": source} for source in sources]
    return {"hits": {"total": {"value": total, "relation": "eq"}, "hits": hits}, **more}


@pytest.mark.parametrize(
    "values",
    [
        [response(documents())],
        [{"responses": [response(documents())]}],
        [response(zipkin(SPANS[1:]) + documents()[:1])],
        response(documents())["hits"]["hits"],
        documents(),
        [documents()],
        [{"traceID": "1", "spans": documents()}],
    ],
    ids=["search", "multi-search", "Zipkin", "hits", "lines", "list", "trace"],
)
def test_spans_from_elasticsearch_need_no_option(tmp_path, values):
    path = saved(tmp_path / "in.json", *values)
    assert csv_lines(tmp_path, path) == reference(SPANS)
    assert built(tmp_path, path)[0].notices == []


def test_a_search_that_fell_short_is_noted_unless_its_pages_add_up(tmp_path):
    first, second = (response([document], _scroll_id="s") for document in documents())
    saved(tmp_path / "in" / "1.json", first | {"timed_out": True})
    assert built(tmp_path, tmp_path / "in")[0].notices == [
        "1.json: the query timed out with 1 hits.",
        "1.json: it holds 1 of 2 hits.",
    ]
    saved(tmp_path / "in" / "1.json", first)
    saved(tmp_path / "in" / "2.json", second)
    assert built(tmp_path, tmp_path / "in")[0].notices == []


def test_log_records_in_hits_are_no_spans(tmp_path):
    saved(tmp_path / "in" / "spans.json", otlp_json(SPANS))
    saved(tmp_path / "in" / "logs.json", response([{"traceId": "1", "spanId": "9", "body": "x"}]))
    assert csv_lines(tmp_path, tmp_path / "in") == reference(SPANS)


@pytest.mark.parametrize("status", ["PARTIAL", 1])
def test_tempos_partial_trace_is_noted_with_its_message(tmp_path, status):
    value = {"message": "too large", "status": status, "trace": otlp_json(SPANS)}
    result = built(tmp_path, saved(tmp_path / "in.json", value))[0]
    assert result.spans == 2
    assert result.notices == ["in.json: Tempo calls its trace partial (too large)."]


@pytest.mark.parametrize("order", [1, -1])
def test_jaegers_errors_beside_its_traces_are_noted(tmp_path, order):
    members = [("data", jaeger(SPANS)), ("errors", [{"msg": "timeout", "traceID": "beef"}])]
    result = built(tmp_path, saved(tmp_path / "in.json", dict(members[::order])))[0]
    assert result.spans == 2
    assert result.notices == ["in.json: Jaeger reports an error for the trace beef (timeout)."]


def test_the_python_sdks_console_gives_what_its_otlp_gives(tmp_path):
    console, exporter = io.StringIO(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
    for destination in (ConsoleSpanExporter(out=console), exporter):
        provider.add_span_processor(SimpleSpanProcessor(destination))
    tracer = provider.get_tracer("library")
    with tracer.start_as_current_span(
        "order", kind=SpanKind.SERVER, start_time=T0, end_on_exit=False
    ) as order:
        link = Link(order.get_span_context(), {"why": "retry"})
        pay = tracer.start_span("pay", attributes={"n": [1, 2]}, links=[link], start_time=T0 + MS)
    pay.add_event("retry", {"attempt": 1}, T0 + 2 * MS)
    pay.set_status(StatusCode.ERROR, "no funds")
    pay.end(T0 + 3 * MS)
    order.end(T0 + 4 * MS)
    (tmp_path / "console").write_text(console.getvalue())
    message = encode_spans(exporter.get_finished_spans())
    # The console does not show a span's scope.
    message.resource_spans[0].scope_spans[0].ClearField("scope")
    (tmp_path / "otlp").write_bytes(message.SerializeToString())
    assert csv_lines(tmp_path, tmp_path / "console") == csv_lines(tmp_path, tmp_path / "otlp")


@pytest.mark.parametrize(
    ("tags", "failed"),
    [
        ({"otel.status_code": "STATUS_CODE_ERROR"}, True),
        ({"otel.status_code": "Error"}, True),
        ({"otel.status_code": "2"}, True),
        ({"status.code": "STATUS_CODE_ERROR"}, True),
        ({"otel.status_code": "UNSET", "error": "timeout"}, True),
        ({"otel.status_code": "Ok"}, False),
    ],
)
def test_a_status_tag_in_any_spelling(tmp_path, tags, failed):
    path = saved(tmp_path / "in.json", zipkin([span(1, attributes=tags)]))
    assert spans_in(tmp_path, path)["1"]["failed"] == failed


def zipkin_row(id, endpoint, **more):
    return {"traceId": LONG_ID, "id": id, "localEndpoint": endpoint, **more}


@pytest.mark.parametrize(
    ("late", "spans"),
    [
        ({"serviceName": "orders"}, 1),
        ({"serviceName": "orders", "port": 80}, 1),
        ({"ipv4": "192.0.2.7", "port": 0}, 1),
        ({"serviceName": "orders", "ipv4": "192.0.2.8"}, 2),
    ],
)
def test_zipkins_fragments_are_one_span_unless_their_endpoints_conflict(tmp_path, late, spans):
    first = zipkin_row("1", {"serviceName": "orders", "ipv4": "192.0.2.7"}, kind="SERVER")
    rows = [first, zipkin_row("1", late, tags={"error": "no stock"})]
    result = built(tmp_path, saved(tmp_path / "in.json", rows))[0]
    assert (result.spans, result.nodes["Resource"], result.failed) == (spans, spans, 1)


def test_a_child_of_a_shared_id_stays_in_its_service(tmp_path):
    rows = [
        zipkin_row("1", {"serviceName": "web"}, kind="CLIENT"),
        zipkin_row("1", {"serviceName": "orders", "port": 80}, kind="SERVER", shared=True),
        zipkin_row("2", {"serviceName": "orders"}, parentId="1"),
    ]
    found = spans_in(tmp_path, saved(tmp_path / "in.json", rows))
    assert found["2"]["parentSpanId"] == found["1~2"]["spanId"]


def test_a_service_that_reports_64_bits_of_the_id_joins_its_trace(tmp_path):
    expected = [span(1, trace=int(LONG_ID, 16)), span(2, 1, "orders", trace=int(LONG_ID, 16))]
    first, second = zipkin(expected)
    saved(tmp_path / "zipkin" / "web.json", [first])
    saved(tmp_path / "zipkin" / "orders.json", [second | {"traceId": LONG_ID[16:]}])
    assert csv_lines(tmp_path, tmp_path / "zipkin") == reference(expected)
    (trace,) = jaeger(expected)
    trace["spans"][1]["traceID"] = trace["spans"][1]["references"][0]["traceID"] = LONG_ID[16:]
    assert csv_lines(tmp_path, saved(tmp_path / "jaeger.json", trace)) == reference(expected)
