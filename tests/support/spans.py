"""Spans for tests, and the same ones written in each form. Protobuf is the official library's."""

import base64
import csv
import json
import random
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from cormel_import.files.decompression import zstd

T0, MS = 1_700_000_000_000_000_000, 1_000_000
KINDS = [None, "internal", "server", "client", "producer", "consumer"]


@dataclass(frozen=True)
class Span:
    """An event is a time, a name and attributes; a link is two ids and attributes."""

    trace: str
    id: str
    parent: str | None
    service: str
    name: str
    kind: str | None
    start: int
    end: int
    error: str | None = None
    attributes: dict = field(default_factory=dict)
    resource: dict = field(default_factory=dict)
    events: tuple = ()
    links: tuple = ()


def span(id, parent=None, service="web", ms=(0, 10), trace=1, name="work", kind="internal", **more):
    start, end = (T0 + round(own * MS) for own in ms)
    ids = f"{trace:032x}", f"{id:016x}", parent and f"{parent:016x}"
    return Span(*ids, service, name, kind, start, end, **more)


VALUES = [
    *("", "plain", 'q"uo,te\\', "line\nbreak", "é𝄞", "=1+1", "x" * 300),
    *(0, -1, 2**63 - 1, -(2**63), 1.0, -0.0, 1e300, 0.1, float("inf"), True, False, b"\x00\xff"),
    *([], ["a", ""], [1, 2], [1.5], [True], [1, "a"], [[1]], {"a": {"b": [1]}}),
]
NAMES = ["http.status", "a:b", "name", "attr.name", "error", "digest", "", "*", "x~2", "é `(x)"]


def random_spans(seed, traces=12, plain=False):
    """With gaps and repeats. Unless `plain`, also with all that only OTLP can say."""
    rng, spans = random.Random(seed), []

    def attributes():
        if plain:
            return {name: rng.choice(VALUES[1:6]) for name in rng.sample(NAMES[:4], 2)}
        return {name: rng.choice(VALUES) for name in rng.sample(NAMES, rng.randrange(4))}

    resources = [(rng.choice("abc"), {} if plain else attributes()) for _ in range(5)]
    for trace in range(1, traces + 1):
        size = rng.randint(1, 9)
        for number in range(1, size + 1):
            start, (service, resource) = rng.randrange(50_000) / 1000, rng.choice(resources)
            parent = rng.randrange(1, number) if number > 1 else None
            own = span(number, parent, service, (start, start + rng.randrange(1, 30)), trace << 60)
            own = replace(
                own,
                name=rng.choice(["get", "put", "ü"]),
                kind=rng.choice(KINDS[plain:]),
                error=rng.choice([None] * 8 + ["", "boom"]),
                attributes=attributes(),
                resource=resource,
                events=tuple((own.start + 1000 * n, f"e{n}", {}) for n in range(rng.randrange(3))),
            )
            if not plain:
                link = f"{rng.randint(1, traces) << 60:032x}", f"{rng.randint(1, 4):016x}"
                own = replace(
                    own,
                    start=own.start + rng.randrange(1000),
                    parent=f"{rng.randint(1, size):016x}" if rng.random() < 0.05 else own.parent,
                    events=tuple((time, name, attributes()) for time, name, _ in own.events),
                    links=((*link, attributes()),) if rng.random() < 0.2 else (),
                )
                if rng.random() < 0.1:
                    kind = "server" if own.kind == "client" else own.kind
                    spans.append(replace(own, start=own.start + 1, kind=kind, service="twin"))
            spans += [own] * rng.choice([0, 1, 1, 1, 1, 1, 1, 2])
    rng.shuffle(spans)
    return spans


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value={"values": list(map(any_value, value))})
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": pairs(value)})
    kind = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}[type(value)]
    return AnyValue(**{f"{kind}_value": value})


def pairs(attributes):
    return [KeyValue(key=name, value=any_value(value)) for name, value in attributes.items()]


def message(spans):
    found = trace_pb2.TracesData()
    for own in spans:
        resource = {"attributes": pairs({"service.name": own.service} | own.resource)}
        found.resource_spans.add(resource=resource).scope_spans.add().spans.add(
            trace_id=bytes.fromhex(own.trace),
            span_id=bytes.fromhex(own.id),
            parent_span_id=bytes.fromhex(own.parent or ""),
            name=own.name,
            kind=KINDS.index(own.kind),
            start_time_unix_nano=own.start,
            end_time_unix_nano=own.end,
            attributes=pairs(own.attributes),
            events=[
                {"time_unix_nano": t, "name": n, "attributes": pairs(a)} for t, n, a in own.events
            ],
            links=[
                {"trace_id": bytes.fromhex(t), "span_id": bytes.fromhex(s), "attributes": pairs(a)}
                for t, s, a in own.links
            ],
            status=None if own.error is None else {"code": 2, "message": own.error},
        )
    return found


def protobuf(spans):
    return message(spans).SerializeToString()


def otlp_json(spans, hex_ids=True, **spelling):
    return as_otlp_json(message(spans), hex_ids, **spelling)


def as_otlp_json(protobuf_message, hex_ids=True, **spelling):
    def with_hex(value):
        if isinstance(value, list):
            return list(map(with_hex, value))
        if not isinstance(value, dict):
            return value
        return {
            name: base64.b64decode(own).hex() if name.endswith(("Id", "_id")) else with_hex(own)
            for name, own in value.items()
        }

    found = MessageToDict(protobuf_message, **spelling)
    return with_hex(found) if hex_ids else found


def framed(*messages):
    return b"".join(len(own).to_bytes(4) + own for own in messages)


def jaeger(spans):
    def tags(values):
        kinds = {str: "string", bool: "bool", int: "int64", float: "float64"}
        return [{"key": n, "type": kinds[type(v)], "value": v} for n, v in values.items()]

    traces = {}
    for own in spans:
        ids = {"traceID": own.trace.lstrip("0"), "spanID": own.id}
        trace = traces.setdefault(own.trace, ids | {"spans": [], "processes": {}})
        process = f"p{len(trace['processes'])}"
        trace["processes"][process] = {"serviceName": own.service, "tags": tags(own.resource)}
        status = {"error": True, "otel.status_code": "ERROR", "otel.status_description": own.error}
        said = own.attributes | {"span.kind": own.kind} | ({} if own.error is None else status)
        parent = [ids | {"refType": "CHILD_OF", "spanID": own.parent}] if own.parent else []
        logs = [
            {"timestamp": t // 1000, "fields": tags({"event": n} | a)} for t, n, a in own.events
        ]
        trace["spans"].append(
            ids
            | {"operationName": own.name, "references": parent, "processID": process}
            | {"startTime": own.start // 1000, "duration": (own.end - own.start) // 1000}
            | {"tags": tags(said), "logs": logs}
        )
    return list(traces.values())


def zipkin(spans):
    rows = []
    for own in spans:
        status = {} if own.error is None else {"otel.status_code": "ERROR", "error": own.error}
        row = {"traceId": own.trace, "id": own.id, "parentId": own.parent, "name": own.name}
        row |= {"timestamp": own.start // 1000, "duration": (own.end - own.start) // 1000}
        row |= {"localEndpoint": {"serviceName": own.service}, "tags": own.attributes | status}
        row["kind"] = None if own.kind == "internal" else own.kind.upper()
        row["annotations"] = [{"timestamp": t // 1000, "value": n} for t, n, _ in own.events]
        rows.append({name: value for name, value in row.items() if value})
    return rows


def clickhouse(spans, moment=lambda time: str(np.datetime64(time, "ns")).replace("T", " ")):
    return [
        {
            "Timestamp": moment(own.start),
            **{"TraceId": own.trace, "SpanId": own.id, "ParentSpanId": own.parent or ""},
            **{"SpanName": own.name, "SpanKind": own.kind.title(), "ServiceName": own.service},
            "ResourceAttributes": {"service.name": own.service} | own.resource,
            "SpanAttributes": own.attributes,
            "Duration": own.end - own.start,
            "StatusCode": "Unset" if own.error is None else "STATUS_CODE_ERROR",
            "StatusMessage": own.error or "",
            "Events.Timestamp": [moment(time) for time, _, _ in own.events],
            "Events.Name": [name for _, name, _ in own.events],
        }
        for own in spans
    ]


def _clickhouse_csv(path, spans):
    def cell(value):
        if isinstance(value, dict):
            return (
                "{"
                + ",".join(f"{cell([n])[1:-1]}:{cell([v])[1:-1]}" for n, v in value.items())
                + "}"
            )
        if isinstance(value, list):
            escapes = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n"})
            return "[" + ",".join(f"'{own.translate(escapes)}'" for own in value) + "]"
        return value

    rows = clickhouse(spans)
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([rows[0], *(map(cell, row.values()) for row in rows)])


def _clickhouse_parquet(path, spans):
    rows, time = clickhouse(spans, moment=int), pa.timestamp("ns", "UTC")
    types = {"Timestamp": time, "Events.Timestamp": pa.list_(time), "Duration": pa.uint64()}
    types |= dict.fromkeys(
        ("ResourceAttributes", "SpanAttributes"), pa.map_(pa.string(), pa.string())
    )
    columns = {name: pa.array([row[name] for row in rows], types.get(name)) for name in rows[0]}
    pyarrow.parquet.write_table(pa.table(columns), path)


def _fives(spans):
    return [spans[at : at + 5] for at in range(0, len(spans), 5)]


def _lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def _old_tempo(spans):
    text = json.dumps(otlp_json(spans, hex_ids=False), indent=1)
    return (
        text.replace("resourceSpans", "batches")
        .replace("scopeSpans", "instrumentationLibrarySpans")
        .encode()
    )


_BYTES = {
    "bare": protobuf,
    "framed": lambda s: framed(*map(protobuf, _fives(s))),
    "framed zstd": lambda s: framed(*(zstd.compress(protobuf(own)) for own in _fives(s))),
    "zstd stream": lambda s: zstd.compress(framed(*map(protobuf, _fives(s)))),
    "lines": lambda s: _lines(otlp_json(own, use_integers_for_enums=True) for own in _fives(s)),
    "framed JSON": lambda s: framed(*(zstd.compress(_lines([otlp_json(o)])) for o in _fives(s))),
    "snake case": lambda s: _lines([{"result": otlp_json(s, preserving_proto_field_name=True)}]),
    "UTF-16": lambda s: json.dumps({"trace": otlp_json(s)}, ensure_ascii=False).encode("utf-16"),
    "list of OTLP": lambda s: _lines([list(map(otlp_json, _fives(s)))]),
    "old Tempo": _old_tempo,
    "Jaeger": lambda s: _lines([{"data": jaeger(s), "errors": None}]),
    "bare Jaeger": lambda s: _lines(jaeger(s)),
    "Zipkin": lambda s: _lines([zipkin(s)]),
    "Zipkin lists": lambda s: _lines([list(map(zipkin, _fives(s)))]),
    "ClickHouse JSON": lambda s: _lines(clickhouse(s)),
}
_TABLES = {"ClickHouse CSV": _clickhouse_csv, "ClickHouse Parquet": _clickhouse_parquet}
FORMS = [*_BYTES, *_TABLES]
OTLP_FORMS = FORMS[: FORMS.index("Jaeger")]


def write(path, spans, form="bare"):
    path.parent.mkdir(exist_ok=True)
    if form in _TABLES:
        _TABLES[form](path, spans)
    else:
        path.write_bytes(_BYTES[form](spans))
    return path
