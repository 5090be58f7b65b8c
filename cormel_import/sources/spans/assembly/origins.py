"""Read the *origin* of spans: the resource they ran on, and the library (scope) that made them.

A frame of origins has the `file` number, the `resource` and the `scope` as protobuf, their schema
URLs (`url` and `scope_url`), and the resource's `digest` and `service`. A resource becomes a node.
A scope has no node, and becomes *extra attributes* of each of its spans.
"""

import hashlib
import json
from functools import lru_cache, partial
from typing import Any, NamedTuple

import polars as pl

from cormel_import.formats.otlp.attributes import Attributes, read_attributes
from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import JsonObject, as_attributes, decode, to_python
from cormel_import.formats.otlp.schema import MalformedError
from cormel_import.formats.otlp.wire import consecutive_slices, join_padded, read_messages
from cormel_import.graph.schema import MAX_INDEXED_BYTES
from cormel_import.sources.spans.model import RESOURCE, UNKNOWN_SERVICE, attribute_column_name

# The graph has no property for these fields of a span. They become extra attributes, under the
# names that OpenTelemetry gives them in other formats.
ATTRIBUTE_BY_SPAN_FIELD = {
    "traceState": "w3c.tracestate",
    "droppedAttributesCount": "otel.dropped_attributes_count",
    "droppedEventsCount": "otel.dropped_events_count",
    "droppedLinksCount": "otel.dropped_links_count",
    "status": "otel.status_code",
}
_DIGEST_DIGITS = 32


class ResourceIdentity(NamedTuple):
    """Holds the key of a Resource node, and the name of its service."""

    digest: str
    service: str


@lru_cache(maxsize=1 << 12)
def identify_resource(resource: bytes) -> ResourceIdentity:
    """Digest a resource's attributes, in whatever order they come, and find its service.

    Databases hold this digest, so it must never change.
    """
    pairs = [
        (attribute.get("key", ""), attribute.get("value") or {"stringValue": ""})
        for attribute in decode(resource, "Resource").get("attributes", ())
    ]
    service_name = next((to_python(value) for key, value in pairs if key == "service.name"), None)
    service = UNKNOWN_SERVICE if service_name in (None, "") else str(service_name)
    if len(service.encode()) > MAX_INDEXED_BYTES:
        raise MalformedError(f"has a service name over the limit of {MAX_INDEXED_BYTES:,} bytes")
    lines = sorted({json.dumps(pair, sort_keys=True) for pair in pairs})
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:_DIGEST_DIGITS]
    return ResourceIdentity(digest, service)


def encode_extra_attributes(rows: list[JsonObject]) -> list[bytes]:
    """Encode each row as a span that has only attributes, to be appended to a span's protobuf.

    A row has a `scope` as protobuf, and the fields in ATTRIBUTE_BY_SPAN_FIELD.
    """
    spans = []
    for row in rows:
        pairs = [(name, row[field]) for field, name in ATTRIBUTE_BY_SPAN_FIELD.items()]
        spans.append(_with_scope_attributes(row["scope"], pairs))
    return encode(spans, "Span")


def encode_scope_attributes(scopes: pl.Series) -> pl.Series:
    """Encode each scope as a log record that has only attributes, to be appended to a line's."""
    distinct = scopes.unique()
    records = encode((_with_scope_attributes(scope, []) for scope in distinct), "LogRecord")
    return scopes.replace_strict(distinct, pl.Series(records, dtype=pl.Binary))


def _with_scope_attributes(scope_protobuf: bytes, other_pairs: list[tuple[str, Any]]) -> JsonObject:
    """Return an object whose `attributes` are those that a scope gives, and some others."""
    scope = decode(scope_protobuf, "Scope")
    pairs = [(f"otel.scope.{field}", scope.get(field)) for field in ("name", "version")]
    attributes = as_attributes((name, value) for name, value in pairs + other_pairs if value)
    return {"attributes": [*attributes, *scope.get("attributes", ())]}


def read_resource_attributes(resources: pl.Series) -> Attributes:
    """Parse the attributes of resources that are given as protobuf."""
    data = join_padded(resources)
    messages = read_messages(data, consecutive_slices(resources.bin.size()), "Resource")
    return read_attributes(data, messages.items["attributes"])


def resource_nodes(origins: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each distinct resource, with its digest and its attributes."""
    origins = origins.unique("digest", keep="first", maintain_order=True)
    attributes = read_resource_attributes(origins["resource"])
    columns = attributes.columns(len(origins), partial(attribute_column_name, RESOURCE))
    return origins.select("digest").hstack(columns)
