"""Write the same spans in each form, repeated under new trace ids, for the benchmarks of traces."""

import csv
import io
import json
import random
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet

from cormel_import.files.decompression import zstd
from cormel_import.formats.otlp.framing import WHOLE_FILE, Framing, read_messages
from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import as_attributes, decode, to_python
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS, STATUSES
from cormel_import.sources.spans.synthetic import FilePlan, write_file

# These digits start every trace id, until a copy gets its own.
MARK = "c0e3e1fa57ab"
_JAEGER_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}
_TEXT_MAP = pa.map_(pa.string(), pa.string())
_TIME = pa.timestamp("ns", "UTC")
_PARQUET_TYPES = {
    "Timestamp": _TIME,
    "ResourceAttributes": _TEXT_MAP,
    "SpanAttributes": _TEXT_MAP,
    "Events.Timestamp": pa.list_(_TIME),
    "Events.Attributes": pa.list_(_TEXT_MAP),
}


class Span(NamedTuple):
    """One span in OTLP's JSON, with the attributes of its resource, and its scope."""

    fields: dict
    resource: dict
    scope: dict

    @property
    def start(self):
        return int(self.fields["startTimeUnixNano"])

    @property
    def duration(self):
        return int(self.fields["endTimeUnixNano"]) - self.start

    @property
    def kind(self):
        return SPAN_KINDS[self.fields.get("kind", 0)]

    @property
    def status(self):
        return self.fields.get("status", {})

    @property
    def events(self):
        return self.fields.get("events", ())

    def tags(self):
        """Return the attributes, with the scope and the status as an exporter adds them."""
        tags = _attributes(self.fields) | {"otel.scope.name": self.scope.get("name", "")}
        if self.status.get("code") == ERROR:
            tags["otel.status_code"] = "ERROR"
            tags["otel.status_description"] = self.status.get("message", "")
        return tags


def captured_messages(path):
    """Return, as OTLP's JSON, the protobuf messages of a file that has each behind its length."""
    messages = read_messages(path, Framing.LENGTH_PREFIXED, WHOLE_FILE)
    return _marked([decode(message, "Traces") for _, message in messages])


def synthetic_messages(folder, traces):
    """Return the synthetic shop's messages, with as many attributes as instrumented code adds."""
    path = folder / "shop.jsonl"
    write_file(FilePlan(path, traces, seed=1, minute=1, minutes=2, cause="link"))
    messages = list(map(json.loads, path.read_text().splitlines()))
    path.unlink()
    pick = random.Random(1)
    for span in spans_of(messages):
        usual = {
            "network.peer.address": f"10.0.{pick.randrange(4)}.{pick.randrange(250)}",
            "network.peer.port": pick.randrange(30_000, 60_000),
            "url.full": f"http://shop.example/api/items/{pick.randrange(10**6)}?currency=EUR",
            "user_agent.original": "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/140.0",
            "thread.name": f"worker-{pick.randrange(16)}",
            "session.id": pick.randbytes(16).hex(),
            "cache.hit": pick.random() < 0.5,
        }
        span.fields["attributes"] += as_attributes(usual.items())
    return _marked(messages)


def spans_of(messages):
    """Yield each span of these messages."""
    for entry in (entry for message in messages for entry in message["resourceSpans"]):
        resource = _attributes(entry.get("resource", {}))
        for scope_spans in entry["scopeSpans"]:
            for fields in scope_spans["spans"]:
                yield Span(fields, resource, scope_spans.get("scope", {}))


def write_copies(folder, messages, copies, form):
    """Write a file for each copy of the messages, and return the files."""
    folder.mkdir()
    content = _WRITERS[form](messages)
    for number in range(copies):
        path = folder / f"{number:04}"
        digits = f"{number + 1:0{len(MARK)}x}"
        if form == "Parquet":
            trace_ids = pyarrow.compute.replace_substring(content["TraceId"], MARK, digits)
            pyarrow.parquet.write_table(content.set_column(1, "TraceId", trace_ids), path)
        elif isinstance(content, str):
            path.write_text(content.replace(MARK, digits))
        else:
            copy = content.replace(bytes.fromhex(MARK), bytes.fromhex(digits))
            path.write_bytes(zstd.compress(copy, 1) if form == "zstd" else copy)
    return sorted(folder.iterdir())


def _marked(messages):
    for span in spans_of(messages):
        span.fields["traceId"] = MARK + span.fields["traceId"][len(MARK) :]
    return messages


def _attributes(owner):
    return {pair["key"]: to_python(pair.get("value", {})) for pair in owner.get("attributes", ())}


def _as_texts(attributes):
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in attributes.items()
    }


def _lines(values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values)


def _protobuf(messages):
    return b"".join(len(message).to_bytes(4) + message for message in encode(messages))


def _jaeger_tags(attributes):
    return [
        {"key": name, "type": _JAEGER_TYPES[type(value)], "value": value}
        if type(value) in _JAEGER_TYPES
        else {"key": name, "type": "string", "value": json.dumps(value)}
        for name, value in attributes.items()
    ]


def _jaeger_span(span, process_id):
    ids = {"traceID": span.fields["traceId"], "spanID": span.fields["spanId"]}
    parent_id = span.fields.get("parentSpanId")
    logs = [
        {
            "timestamp": int(event["timeUnixNano"]) // 1000,
            "fields": _jaeger_tags({"event": event.get("name", "")} | _attributes(event)),
        }
        for event in span.events
    ]
    return ids | {
        "operationName": span.fields["name"],
        "references": [{"refType": "CHILD_OF", **ids, "spanID": parent_id}] if parent_id else [],
        "startTime": span.start // 1000,
        "duration": span.duration // 1000,
        "tags": _jaeger_tags(span.tags() | {"span.kind": span.kind}),
        "logs": logs,
        "processID": process_id,
        "warnings": None,
    }


def _jaeger(messages):
    spans_by_trace = defaultdict(list)
    for span in spans_of(messages):
        spans_by_trace[span.fields["traceId"]].append(span)
    traces = []
    for trace_id, spans in spans_by_trace.items():
        trace = {"traceID": trace_id, "spans": [], "processes": {}, "warnings": None}
        process_ids = {}
        for span in spans:
            process_id = process_ids.setdefault(repr(span.resource), f"p{len(process_ids) + 1}")
            tags = dict(span.resource)
            service = tags.pop("service.name")
            trace["processes"][process_id] = {"serviceName": service, "tags": _jaeger_tags(tags)}
            trace["spans"].append(_jaeger_span(span, process_id))
        traces.append(trace)
    return _lines([{"data": traces, "total": 0, "limit": 0, "offset": 0, "errors": None}])


def _zipkin(messages):
    rows_by_trace = defaultdict(list)
    for span in spans_of(messages):
        row = {
            "traceId": span.fields["traceId"],
            "parentId": span.fields.get("parentSpanId"),
            "id": span.fields["spanId"],
            "kind": None if span.kind in SPAN_KINDS[:2] else span.kind.upper(),
            "name": span.fields["name"],
            "timestamp": span.start // 1000,
            "duration": span.duration // 1000,
            "localEndpoint": {"serviceName": span.resource["service.name"]},
            "annotations": [
                {"timestamp": int(event["timeUnixNano"]) // 1000, "value": event.get("name", "")}
                for event in span.events
            ],
            "tags": _as_texts(span.tags()),
        }
        rows_by_trace[row["traceId"]].append({name: value for name, value in row.items() if value})
    return _lines([list(rows_by_trace.values())])


def _time_as_text(nanoseconds):
    return f"{np.datetime64(nanoseconds, 'ns')}Z"


def _clickhouse_rows(messages, as_time=_time_as_text):
    return [
        {
            "Timestamp": as_time(span.start),
            "TraceId": span.fields["traceId"],
            "SpanId": span.fields["spanId"],
            "ParentSpanId": span.fields.get("parentSpanId", ""),
            "SpanName": span.fields["name"],
            "SpanKind": span.kind.title(),
            "ServiceName": span.resource["service.name"],
            "ResourceAttributes": _as_texts(span.resource),
            "ScopeName": span.scope.get("name", ""),
            "ScopeVersion": span.scope.get("version", ""),
            "SpanAttributes": _as_texts(_attributes(span.fields)),
            "Duration": span.duration,
            "StatusCode": STATUSES[span.status.get("code", 0)].title(),
            "StatusMessage": span.status.get("message", ""),
            "Events.Timestamp": [as_time(int(event["timeUnixNano"])) for event in span.events],
            "Events.Name": [event.get("name", "") for event in span.events],
            "Events.Attributes": [_as_texts(_attributes(event)) for event in span.events],
        }
        for span in spans_of(messages)
    ]


def _parquet(messages):
    rows = _clickhouse_rows(messages, as_time=int)
    return pa.table(
        {name: pa.array([row[name] for row in rows], _PARQUET_TYPES.get(name)) for name in rows[0]}
    )


def _clickhouse_literal(value):
    if isinstance(value, dict):
        pairs = (":".join(map(_clickhouse_literal, pair)) for pair in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_clickhouse_literal, value))}]"
    escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
    return f"'{escaped}'"


def _csv(messages):
    rows = _clickhouse_rows(messages)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(
            _clickhouse_literal(cell) if isinstance(cell, dict | list) else cell
            for cell in row.values()
        )
    return text.getvalue()


_WRITERS = {
    "protobuf": _protobuf,
    "zstd": _protobuf,
    "OTLP JSON": _lines,
    "Jaeger": _jaeger,
    "Zipkin": _zipkin,
    "Parquet": _parquet,
    "CSV": _csv,
    "JSON Lines": lambda messages: _lines(_clickhouse_rows(messages)),
}
FORMS = list(_WRITERS)
