"""Show a record for `inspect --show` as an indented tree, with one line for each nested record."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from cormel_import.formats.otlp.objects import to_python
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS

_CLIENT = SPAN_KINDS.index("client")
_SERVER = SPAN_KINDS.index("server")
# The letter that stands for the CorMel segments in each field.
_SEGMENT_LETTERS = {
    "TSegment": "T",
    "TSegments": "T",
    "HSegments": "H",
    "ASegment": "A",
    "ESegment": "E",
}
_INDENT = "  "


class _Span(NamedTuple):
    service: str
    # The span as an object of OTLP JSON.
    fields: dict[str, Any]


def tree_lines(record: Any) -> Iterator[str]:
    """Yield the lines of an Avro record, or of a trace in OTLP JSON."""
    if isinstance(record, dict) and list(record) == ["resourceSpans"]:
        return _trace_lines(record["resourceSpans"])
    return _record_lines(record)


def _record_lines(record: Any) -> Iterator[str]:
    is_cormel_tree = isinstance(record, dict) and {"DcxId", "TreeId", "TSegment"} <= record.keys()
    stack = [(0, "U" if is_cormel_tree else "record", record)]
    while stack:
        depth, name, value = stack.pop()
        words = [name]
        children = []
        for field, content in value.items() if isinstance(value, dict) else [("value", value)]:
            items = content if isinstance(content, list) else [content]
            if all(isinstance(item, dict) for item in items):
                children += [
                    (depth + 1, _SEGMENT_LETTERS.get(field, field), item) for item in items
                ]
            elif content is not None:
                words.append(f"{field}={json.dumps(content, ensure_ascii=False)}")
        yield _INDENT * depth + " ".join(words)
        stack += reversed(children)


def _trace_lines(resources: list[Any]) -> Iterator[str]:
    spans = [
        _Span(str(_attributes(resource["resource"]).get("service.name", "")), span)
        for resource in resources
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    spans.sort(key=lambda span: int(span.fields.get("startTimeUnixNano", 0)))
    span_ids = {span.fields["spanId"] for span in spans}
    # In Zipkin, a server span may share its client's id. It is then the client's child, and the
    # parent of the spans in its own service that name that id.
    client_ids = {fields["spanId"] for _, fields in spans if fields.get("kind") == _CLIENT}
    shared = {
        (service, fields["spanId"])
        for service, fields in spans
        if fields.get("kind") == _SERVER and fields["spanId"] in client_ids
    }

    def node_key(service: str, span_id: str) -> str:
        return f"{span_id} {service}" if (service, span_id) in shared else span_id

    # The roots are listed under the empty key.
    children: dict[str, list[_Span]] = defaultdict(list)
    for span in spans:
        service, fields = span
        if fields.get("kind") == _SERVER and (service, fields["spanId"]) in shared:
            children[fields["spanId"]].append(span)
        elif fields.get("parentSpanId") in span_ids:
            children[node_key(service, fields["parentSpanId"])].append(span)
        else:
            children[""].append(span)

    yield f"trace {spans[0].fields['traceId']}"
    # Spans in a cycle are below no root, so they are left over for further rounds.
    while children:
        stack = [(1, span) for span in reversed(children.pop(min(children)))]
        while stack:
            depth, span = stack.pop()
            yield _INDENT * depth + _describe_span(span)
            key = span.fields["spanId"]
            if span.fields.get("kind") == _SERVER:
                key = node_key(span.service, key)
            stack += [(depth + 1, child) for child in reversed(children.pop(key, []))]


def _describe_span(span: _Span) -> str:
    service, fields = span
    words = [f"{service}: {fields.get('name', '')}", fields["spanId"]]
    if "startTimeUnixNano" in fields and "endTimeUnixNano" in fields:
        nanoseconds = int(fields["endTimeUnixNano"]) - int(fields["startTimeUnixNano"])
        words.append(f"{nanoseconds / 1e6:,.3f} ms")
    if fields.get("status", {}).get("code") == ERROR:
        words.append(f"ERROR {fields['status'].get('message', '')}".strip())
    for name, value in _attributes(fields).items():
        words.append(f"{name}={json.dumps(value, ensure_ascii=False, default=bytes.hex)}")
    return " ".join(words)


def _attributes(owner: Any) -> dict[str, Any]:
    """Return the attributes of a span or a resource as plain values, by name."""
    pairs = owner.get("attributes", ())
    return {pair.get("key", ""): to_python(pair.get("value", {})) for pair in pairs}
