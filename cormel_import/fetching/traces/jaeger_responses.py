"""Split a response of either of Jaeger's APIs into traces, without decoding their attributes."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import msgspec

from cormel_import.fetching.spool import json_line
from cormel_import.fetching.traces.backend import Download, FoundTrace, Search

# Jaeger's collector adds this tag to each span, to note the protocol that it came by. Within a
# JSON string, its quotes would be escaped.
_FORMAT_TAG = rb'\{"key":"internal\.span\.format",(?:[^{}]*|"value":\{[^{}]*\})\}'
_FORMAT_TAG_IN_LIST = re.compile(rb",%s|%s,?" % (_FORMAT_TAG, _FORMAT_TAG))
_NO_OBJECT = msgspec.Raw(b"{}")


@dataclass
class JaegerResponse:
    """Holds the traces of a response."""

    traces: list[FoundTrace] = field(default_factory=list)
    # The number of spans of the searched service that start in the searched window.
    matching_spans: int = 0
    # The JSON of an error beside the traces, if any.
    error: Any = None


class _UiResponse(msgspec.Struct):
    data: list[msgspec.Raw] | None
    errors: Any = None


class _UiSpan(msgspec.Struct):
    start: int = msgspec.field(name="startTime")
    process_id: str = msgspec.field(name="processID", default="")
    references: list[msgspec.Raw] | None = None


class _UiProcess(msgspec.Struct, rename="camel"):
    service_name: str = ""


class _UiTrace(msgspec.Struct):
    id: str = msgspec.field(name="traceID")
    spans: list[_UiSpan]
    processes: dict[str, _UiProcess] = {}


def read_ui_response(body: bytes, search: Search) -> JaegerResponse:
    """Read Jaeger's own JSON, which is a list of traces. Raise ValueError if it is not that."""
    decoded = msgspec.json.decode(body, type=_UiResponse)
    response = JaegerResponse(error=decoded.errors)
    for text in decoded.data or []:
        trace = msgspec.json.decode(text, type=_UiTrace)
        process_ids = {
            process_id
            for process_id, process in trace.processes.items()
            if process.service_name == search.service
        }
        service_starts = [span.start for span in trace.spans if span.process_id in process_ids]
        response.matching_spans += sum(start in search.window for start in service_starts)
        if starts := [span.start for span in trace.spans]:
            root_starts = [span.start for span in trace.spans if not span.references]
            download = partial(_as_download, text)
            response.traces.append(
                FoundTrace.of(trace.id, starts, root_starts, download, service_starts)
            )
    return response


class _SpanHeader(msgspec.Struct, rename="camel"):
    trace_id: str
    parent_span_id: str | None = None
    start_time_unix_nano: str | int = 0


class _Attribute(msgspec.Struct):
    key: str = ""
    value: dict[str, Any] | None = None


class _Resource(msgspec.Struct):
    attributes: list[_Attribute] | None = None


class _ScopeSpans(msgspec.Struct, rename="camel", omit_defaults=True):
    scope: msgspec.Raw = _NO_OBJECT
    schema_url: str = ""
    spans: list[msgspec.Raw] = []


class _ResourceSpans(msgspec.Struct, rename="camel", omit_defaults=True):
    resource: msgspec.Raw = _NO_OBJECT
    schema_url: str = ""
    scope_spans: list[_ScopeSpans] = []


class _TracesData(msgspec.Struct, rename="camel"):
    resource_spans: list[_ResourceSpans] = []


class _Message(msgspec.Struct):
    result: _TracesData | None = None
    error: Any = None


@dataclass(slots=True)
class _OtlpTrace:
    """Collects one trace from a response, in which it may be spread among others."""

    # Its spans, with the resource and the scope that each run of them is in.
    runs: list[tuple[_ResourceSpans, _ScopeSpans, list[msgspec.Raw]]] = field(default_factory=list)
    span_starts: list[int] = field(default_factory=list)
    root_starts: list[int] = field(default_factory=list)
    service_starts: list[int] = field(default_factory=list)

    def add(self, resource: _ResourceSpans, scope: _ScopeSpans, span: msgspec.Raw) -> None:
        if not self.runs or self.runs[-1][1] is not scope:
            self.runs.append((resource, scope, []))
        self.runs[-1][2].append(span)

    def download(self) -> Download:
        resources = [
            _ResourceSpans(
                resource.resource,
                resource.schema_url,
                [_ScopeSpans(scope.scope, scope.schema_url, spans)],
            )
            for resource, scope, spans in self.runs
        ]
        return _as_download(msgspec.json.encode(_TracesData(resources)))


_MESSAGES = msgspec.json.Decoder(_Message)
_SPAN_HEADER = msgspec.json.Decoder(_SpanHeader)


def read_otlp_response(body: bytes, search: Search) -> JaegerResponse:
    """Read OTLP's JSON, as one message or one on each line. Raise ValueError if it is not that."""
    response = JaegerResponse()
    traces: defaultdict[str, _OtlpTrace] = defaultdict(_OtlpTrace)
    for message in _MESSAGES.decode_lines(body):
        if message.result is None and not message.error:
            raise ValueError("a message has no `result`")
        response.error = response.error or message.error
        for resource in message.result.resource_spans if message.result else []:
            is_of_service = _service_of(bytes(resource.resource)) == search.service
            _add_to_traces(resource, is_of_service, traces)
    for trace_id, trace in traces.items():
        response.matching_spans += sum(start in search.window for start in trace.service_starts)
        response.traces.append(
            FoundTrace.of(
                trace_id, trace.span_starts, trace.root_starts, trace.download, trace.service_starts
            )
        )
    return response


def _add_to_traces(
    resource: _ResourceSpans, is_of_service: bool, traces: defaultdict[str, _OtlpTrace]
) -> None:
    """Add each span of a resource to its trace."""
    for scope in resource.scope_spans:
        for span in scope.spans:
            header = _SPAN_HEADER.decode(span)
            start = int(header.start_time_unix_nano) // 1000
            trace = traces[header.trace_id]
            trace.add(resource, scope, span)
            trace.span_starts.append(start)
            if not header.parent_span_id:
                trace.root_starts.append(start)
            if is_of_service:
                trace.service_starts.append(start)


@lru_cache(maxsize=1024)
def _service_of(resource: bytes) -> str | None:
    for attribute in msgspec.json.decode(resource, type=_Resource).attributes or []:
        if attribute.key == "service.name" and attribute.value:
            return str(attribute.value.get("stringValue"))
    return None


def _as_download(trace: bytes | msgspec.Raw) -> Download:
    return Download(_FORMAT_TAG_IN_LIST.sub(b"", json_line(trace)))
