"""Log lines for tests, and the same ones written in each form."""

import csv
import gzip
import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from opentelemetry.proto.logs.v1 import logs_pb2
from spans import MS, T0, any_value, as_otlp_json, framed, pairs

from cormel_import.files.decompression import zstd
from cormel_import.sources.detect import detect_files
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.store import Detail

SEVERITY_NUMBERS = {None: 0, "DEBUG": 5, "INFO": 9, "WARN": 13, "ERROR": 17}
PINO_LEVELS = {"DEBUG": 20, "INFO": 30, "WARN": 40, "ERROR": 50}


@dataclass(frozen=True)
class Line:
    trace: str
    span: str
    time: int
    body: object
    severity: str | None = "INFO"
    service: str = "web"
    attributes: dict = field(default_factory=dict)


def line(span, body="done", trace=1, ms=1, **more):
    """Return a line. A trace or a span of None is absent, and one of 0 is all zeros."""
    trace_id = "" if trace is None else f"{trace:032x}"
    span_id = "" if span is None else f"{span:016x}"
    return Line(trace_id, span_id, T0 + ms * MS, body, **more)


def log_message(lines):
    message = logs_pb2.LogsData()
    for item in lines:
        resource = {"attributes": pairs({"service.name": item.service})}
        message.resource_logs.add(resource=resource).scope_logs.add().log_records.add(
            trace_id=bytes.fromhex(item.trace),
            span_id=bytes.fromhex(item.span),
            time_unix_nano=item.time,
            severity_number=SEVERITY_NUMBERS[item.severity],
            body=any_value(item.body),
            attributes=pairs(item.attributes),
        )
    return message


def json_lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def _protobuf(lines):
    return log_message(lines).SerializeToString()


def _iso(item):
    return f"{np.datetime64(item.time, 'ns')}Z"


def _python_json_logger(item):
    return {
        "asctime": _iso(item)[:23].replace("T", " ").replace(".", ","),
        "levelname": item.severity.replace("WARN", "WARNING"),
        "message": item.body,
        "otelTraceID": item.trace or "0",
        "otelSpanID": item.span or "0",
        "otelServiceName": item.service,
        **item.attributes,
    }


def _ecs(item):
    ids = {"trace": {"id": item.trace}, "span": {"id": item.span}} if item.trace else {}
    return {
        "@timestamp": _iso(item),
        "log": {"level": item.severity.lower()},
        "message": item.body,
        "service": {"name": item.service},
        **ids,
        **item.attributes,
    }


def _pino(item):
    ids = {"trace_id": item.trace, "span_id": item.span} if item.trace else {}
    header = {"level": PINO_LEVELS[item.severity], "time": item.time // MS, "service": item.service}
    return {**header, **ids, "msg": item.body, **item.attributes}


def _zap(item):
    header = {"level": item.severity.lower(), "ts": item.time / 1e9, "service": item.service}
    ids = {"traceId": item.trace or None, "spanId": item.span or None}
    return {**header, **ids, "msg": item.body, **item.attributes}


def _clickhouse(item):
    return {
        "Timestamp": _iso(item),
        "TraceId": item.trace,
        "SpanId": item.span,
        "SeverityText": "",
        "SeverityNumber": SEVERITY_NUMBERS[item.severity],
        "ServiceName": item.service,
        "Body": item.body,
        "ResourceAttributes": {"service.name": item.service},
        "LogAttributes": item.attributes,
    }


def _write_csv(path, lines):
    rows = list(map(_clickhouse, lines))
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])


def _write_parquet(path, lines):
    rows = [_clickhouse(item) | {"Timestamp": item.time} for item in lines]
    types = dict.fromkeys(
        ("ResourceAttributes", "LogAttributes"), pa.map_(pa.string(), pa.string())
    )
    types["Timestamp"] = pa.timestamp("ns", "UTC")
    columns = {name: pa.array([row[name] for row in rows], types.get(name)) for name in rows[0]}
    pyarrow.parquet.write_table(pa.table(columns), path)


_BYTES = {
    "bare": _protobuf,
    "framed zstd": lambda lines: framed(*(zstd.compress(_protobuf([item])) for item in lines)),
    "lines": lambda lines: json_lines(as_otlp_json(log_message([item])) for item in lines),
    "snake case": lambda lines: json_lines(
        [as_otlp_json(log_message(lines), hex_ids=False, preserving_proto_field_name=True)]
    ),
    "python-json-logger": lambda lines: json_lines(map(_python_json_logger, lines)),
    "ECS": lambda lines: json_lines(map(_ecs, lines)),
    "pino": lambda lines: gzip.compress(json_lines(map(_pino, lines))),
    "zap": lambda lines: json_lines([list(map(_zap, lines))]),
    "ClickHouse JSON": lambda lines: json_lines(map(_clickhouse, lines)),
}
_TABLES = {"ClickHouse CSV": _write_csv, "ClickHouse Parquet": _write_parquet}
LOG_FORMS = [*_BYTES, *_TABLES]


def write_logs(path, lines, form="bare"):
    path.parent.mkdir(exist_ok=True)
    if form in _TABLES:
        _TABLES[form](path, lines)
    else:
        path.write_bytes(_BYTES[form](lines))
    return path


def logs_in(*inputs, **settings):
    """Return the frame of log lines that the report would get."""
    with detect_files(InputSettings(inputs, **settings)).open_store() as store:
        return store.read(Detail(logs=True)).frames.logs
