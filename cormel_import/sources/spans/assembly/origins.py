"""Where spans come from: their resources, and the scopes of the libraries that made them."""

import hashlib
import json
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl

from cormel_import.formats.otlp.attributes import Attributes, read_attributes
from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import JsonObject, as_attributes, decode, to_python
from cormel_import.formats.otlp.schema import MalformedError
from cormel_import.formats.otlp.wire import consecutive_slices, join_padded, read_messages
from cormel_import.graph.schema import MAX_INDEXED_BYTES
from cormel_import.sources.spans.model import RESOURCE, UNKNOWN_SERVICE, column_of

# What a span says in fields that the graph has no property for, with the names that
# OpenTelemetry gives them in other formats.
SAID = {
    "traceState": "w3c.tracestate",
    "droppedAttributesCount": "otel.dropped_attributes_count",
    "droppedEventsCount": "otel.dropped_events_count",
    "droppedLinksCount": "otel.dropped_links_count",
    "status": "otel.status_code",
}


class Identity(NamedTuple):
    digest: str
    service: str


@lru_cache(maxsize=1 << 12)
def identify(resource: bytes) -> Identity:
    """Databases hold this digest, so it must not change. It ignores the order of attributes."""
    pairs = [
        (own.get("key", ""), own.get("value") or {"stringValue": ""})
        for own in decode(resource, "Resource").get("attributes", ())
    ]
    texts = sorted({json.dumps(pair, sort_keys=True) for pair in pairs})
    named = next((to_python(value) for key, value in pairs if key == "service.name"), None)
    service = UNKNOWN_SERVICE if named in (None, "") else str(named)
    if len(service.encode()) > MAX_INDEXED_BYTES:
        raise MalformedError(f"has a service name over the limit of {MAX_INDEXED_BYTES:,} bytes")
    return Identity(hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32], service)


def as_further_attributes(rows: list[JsonObject]) -> list[bytes]:
    """Each has a `scope`, and what its spans have of SAID. The result may follow their protobuf."""
    spans = []
    for row in rows:
        scope = decode(row["scope"], "Scope")
        pairs = [(f"otel.scope.{name}", scope.get(name)) for name in ("name", "version")]
        pairs += [(name, row[field]) for field, name in SAID.items()]
        said = as_attributes(pair for pair in pairs if pair[1])
        spans.append({"attributes": [*said, *scope.get("attributes", ())]})
    return encode(spans, "Span")


def resource_attributes(resources: pl.Series) -> Attributes:
    data = join_padded(resources)
    found = read_messages(data, consecutive_slices(resources.bin.size()), "Resource")
    return read_attributes(data, found.items["attributes"])


def described_resources(origins: pl.DataFrame) -> pl.DataFrame:
    """Each distinct one, as a node."""
    origins = origins.unique("digest", keep="first", maintain_order=True)
    attributes = resource_attributes(origins["resource"])
    columns = attributes.columns(len(origins), partial(column_of, RESOURCE))
    return origins.select("digest").hstack(columns)
