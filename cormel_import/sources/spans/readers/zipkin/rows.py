"""Translate many rows in version 2 of Zipkin's JSON into OTLP's protobuf, column by column.

A *row* is one object in Zipkin's list. It is not always a whole span: `zipkin.fragments` tells
which rows belong together. A row's *side* is its kind, such as client or server.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.wire import Int64Array, RepeatedField
from cormel_import.formats.otlp.wire_writer import FieldColumn, write_messages
from cormel_import.jit.words import u64
from cormel_import.sources.spans.readers.otlp_columns import (
    Ids,
    Nanoseconds,
    Origins,
    read_ids,
    read_microseconds,
    read_numbers,
    time_field,
    time_fields,
    write_distinct_resources,
    write_ids,
)
from cormel_import.sources.spans.readers.otlp_json import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    kind_number,
)
from cormel_import.sources.spans.readers.status_tags import attributes_and_status
from cormel_import.sources.spans.values.columns import (
    Pairs,
    Values,
    first_of_each_owner,
    map_distinct,
)
from cormel_import.sources.spans.values.tree import ABSENT, NULL, OBJECT

# OpenTelemetry's attribute for each field of an endpoint.
_LOCAL_ENDPOINT_ATTRIBUTES = {
    "serviceName": "service.name",
    "ipv4": "net.host.ip",
    "ipv6": "net.host.ipv6",
    "port": "net.host.port",
}
_REMOTE_ENDPOINT_ATTRIBUTES = {
    "serviceName": "peer.service",
    "ipv4": "net.peer.ip",
    "ipv6": "net.peer.ipv6",
    "port": "net.peer.port",
}
_FIELDS = (
    *("traceId", "id", "parentId", "name", "kind", "shared", "timestamp", "duration"),
    *("localEndpoint", "remoteEndpoint", "tags", "annotations", "binaryAnnotations"),
)


@dataclass(frozen=True)
class Rows:
    """Holds valid rows: each of their fields as it was written, and what is read from those."""

    fields: dict[str, Values]
    trace_ids: Ids
    span_ids: Ids
    # A row without a parent has 0.
    parent_ids: Ids
    # The kind in upper case, or empty text.
    sides: Values
    starts: Nanoseconds
    durations: Nanoseconds
    # The row, the time and the name of each annotation.
    event_rows: Int64Array
    event_times: Int64Array
    event_names: Values


@dataclass(frozen=True)
class Fragments:
    """Says which rows make up each span. The spans are numbered from 0."""

    # The rows, with those of one span adjacent and its most specific first, and the span of each.
    rows: Int64Array
    spans: Int64Array
    # For each span, its trace id, and any row of a client that shares its id or else -1.
    trace_ids: Ids
    client_rows: Int64Array


def is_zipkin_row(value: JsonObject) -> bool:
    """Return True if an object has its ids under Zipkin's names."""
    return "traceId" in value and "id" in value and "spanId" not in value


def read_rows(objects: Values) -> Rows:
    """Read rows, and raise if one could not become a span."""
    fields = dict(zip(_FIELDS, objects.fields(*_FIELDS), strict=True))
    event_rows, annotations = fields["annotations"].items()
    event_times, event_names, event_endpoints = annotations.fields("timestamp", "value", "endpoint")
    if (fields["binaryAnnotations"].kinds > ABSENT).any() or (event_endpoints.kinds > ABSENT).any():
        raise ValueError("it is of Zipkin's version 1. Ask Zipkin for it under /api/v2")
    sides, side_places = map_distinct(_read_side, fields["kind"], fields["shared"])
    trace_ids = read_ids(fields["traceId"], TRACE_ID_DIGITS, "traceId")
    span_ids = read_ids(fields["id"], SPAN_ID_DIGITS, "id")
    has_parent = fields["parentId"].is_truthy()
    parent_ids = np.zeros((len(objects), 2), u64)
    parent_ids[has_parent] = read_ids(fields["parentId"][has_parent], SPAN_ID_DIGITS, "parentId")
    durations = read_microseconds(fields["duration"], "duration")
    starts = read_microseconds(fields["timestamp"], "timestamp")
    # These calls raise now, while the row's location is still known.
    time_fields(starts, durations, fields["duration"].kinds > NULL)
    for name in ("localEndpoint", "remoteEndpoint", "tags"):
        fields[name].checked_slices(OBJECT)
    return Rows(
        fields,
        trace_ids,
        span_ids,
        parent_ids,
        Values.from_python(objects.tree, sides)[side_places],
        starts,
        durations,
        event_rows,
        time_field("timeUnixNano", read_microseconds(event_times, "timestamp"))[1],
        event_names.required("value").as_texts(str),
    )


def write_spans(rows: Rows, fragments: Fragments) -> tuple[Int64Array, Origins]:
    """Merge the fragments of each span, and write it and its resource.

    The span's times are those of the longest fragment, or else of the earliest.
    """
    tree = rows.sides.tree
    count = len(fragments.trace_ids)
    first_places = np.searchsorted(fragments.spans, np.arange(count))
    most_specific = fragments.rows[first_places]
    ranked = fragments.rows
    if len(ranked) > count:
        ranked = ranked[np.lexsort((rows.starts[ranked], -rows.durations[ranked], fragments.spans))]
    longest = ranked[first_places]

    def first_row_with(field: str) -> Int64Array:
        is_given = rows.fields[field].is_truthy()
        places = first_of_each_owner(fragments.spans, is_given[ranked], count)
        return np.where(places >= 0, ranked[places], longest)

    sides = rows.sides[most_specific]
    # A server that has its client's id and parent is later placed under that client.
    shares_id = (sides.index_in("SERVER") == 0) & (fragments.client_rows >= 0)
    parent_rows = np.where(shares_id, fragments.client_rows, first_row_with("parentId"))
    has_parent = rows.fields["parentId"].is_truthy()[parent_rows]
    parent_ids = write_ids(tree, rows.parent_ids[parent_rows], SPAN_ID_DIGITS)
    names = rows.fields["name"][first_row_with("name")].as_texts(lambda name: str(name or ""))
    starts = rows.starts[first_row_with("timestamp")]
    has_end = rows.fields["duration"].kinds[longest] > NULL
    remote_endpoints = _filled_members(rows.fields["remoteEndpoint"][ranked])
    tags = Pairs.concat(
        [
            rows.fields["tags"][ranked].members(),
            _renamed(remote_endpoints, _REMOTE_ENDPOINT_ATTRIBUTES),
        ]
    )
    fields: list[FieldColumn] = [
        ("traceId", write_ids(tree, fragments.trace_ids, TRACE_ID_DIGITS)),
        ("spanId", write_ids(tree, rows.span_ids[longest], SPAN_ID_DIGITS)),
        ("parentSpanId", np.where(has_parent, parent_ids, 0)),
        ("name", names.payloads),
        ("kind", read_numbers(sides, lambda side: kind_number(side or "internal"))),
        *time_fields(starts, rows.durations[longest], has_end),
        *attributes_and_status(tags.owned_by(fragments.spans), count, any_error_fails=True),
        ("events", _write_events(rows, fragments)),
    ]
    return write_messages(tree.buffer, "Span", count, fields), _write_origins(rows, fragments)


def _read_side(kind: Any, is_shared: Any) -> str:
    """Return a row's side. Only a server marks its id `shared`."""
    if kind and kind_number(kind) is None:
        raise ValueError(f"its kind is {kind!r:.50}")
    return str(kind or ("SERVER" if is_shared else "")).upper()


def _write_events(rows: Rows, fragments: Fragments) -> RepeatedField:
    """Write an event for each distinct annotation of a span, in the order of their times."""
    if not len(rows.event_rows):
        return RepeatedField(rows.event_rows, rows.event_rows)
    span_by_row = np.full(len(rows.sides), -1)
    span_by_row[fragments.rows] = fragments.spans
    spans = span_by_row[rows.event_rows]
    order = np.flatnonzero(spans >= 0)
    # Only the names of events at the same time need comparing, which is rare.
    order = order[np.lexsort((rows.event_times[order], spans[order]))]
    if ((np.diff(spans[order]) == 0) & (np.diff(rows.event_times[order]) == 0)).any():
        keys = {"span": spans, "time": rows.event_times, "name": rows.event_names.texts()}
        events = pl.DataFrame(keys).with_row_index()[order].unique(list(keys)).sort(list(keys))
        order = events["index"].to_numpy()
    fields = [("timeUnixNano", rows.event_times[order]), ("name", rows.event_names.payloads[order])]
    written = write_messages(rows.sides.tree.buffer, "Event", len(order), fields)
    return RepeatedField(spans[order], written)


def _write_origins(rows: Rows, fragments: Fragments) -> Origins:
    """Write each span's resource, which has all that its fragments say of their endpoint."""
    count = len(fragments.trace_ids)
    endpoints = rows.fields["localEndpoint"][fragments.rows]
    if len(endpoints) > count:
        members = _filled_members(endpoints).owned_by(fragments.spans)
        endpoints = members.last_of_each_name().as_objects(count)
    return write_distinct_resources(
        endpoints, lambda values: _renamed(_filled_members(values), _LOCAL_ENDPOINT_ATTRIBUTES)
    )


def _filled_members(endpoints: Values) -> Pairs:
    members = endpoints.members()
    return members[members.values.is_truthy()]


def _renamed(members: Pairs, attribute_names: dict[str, str]) -> Pairs:
    return replace(
        members, names=members.names.mapped(lambda name: attribute_names.get(name, name))
    )
