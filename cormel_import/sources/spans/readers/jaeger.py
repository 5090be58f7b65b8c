"""Translate many traces or spans in Jaeger's JSON into OTLP's protobuf, column by column.

Jaeger's *process* is OTLP's resource, its *tags* are attributes, and its *logs* are events. One of
a span's *references* names its parent, and the others become links.
"""

import base64
from dataclasses import replace
from typing import Any

import numpy as np

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.wire import Int64Array, RepeatedField
from cormel_import.formats.otlp.wire_writer import FieldColumn, write_messages
from cormel_import.sources.spans.readers.otlp_columns import (
    Ids,
    Nanoseconds,
    checked_texts,
    lengthen_ids,
    read_ids,
    read_microseconds,
    read_numbers,
    time_field,
    time_fields,
    write_attributes,
    write_distinct_resources,
    write_ids,
    write_otlp_ids,
    write_traces,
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
from cormel_import.sources.spans.values.tree import ABSENT, DOUBLE, NULL, TEXT

# The types of reference that can name a parent, the preferred one first.
_PARENT_REFERENCE_TYPES = ("CHILD_OF", "FOLLOWS_FROM")
# In nanoseconds, this is where a 64-bit count of microseconds wraps around.
_WRAP_AROUND = 1000 << 64
_TAG_TYPES = ("string", "float64", "bool", "int64", "binary")
_STRING, _FLOAT = range(2)
_SPAN_FIELDS = (
    *("traceID", "spanID", "operationName", "references", "startTime", "duration"),
    *("tags", "logs", "processID", "process", "tag", "parentSpanID"),
)

# A column for each of the _SPAN_FIELDS.
_SpanColumns = dict[str, Values]


def is_jaeger_trace(value: JsonObject) -> bool:
    """Return True for a whole trace, as Jaeger's API and its download button give it."""
    return isinstance(value.get("spans"), list)


def is_jaeger_span(value: JsonObject) -> bool:
    """Return True for a span that stands alone, as Jaeger stores it in Elasticsearch."""
    return "traceID" in value and "spanID" in value and isinstance(value.get("process"), dict)


def from_jaeger_traces(traces: Values) -> Int64Array:
    """Write a message for each trace. A `processID` has a meaning only within its trace."""
    span_lists, processes = traces.fields("spans", "processes")
    trace_rows, spans = span_lists.items()
    return _translate(spans, trace_rows, processes)


def from_jaeger_spans(spans: Values) -> Int64Array:
    """Write a message for each span that stands alone."""
    return _translate(spans, np.arange(len(spans)), Values.absent(spans.tree, len(spans)))


def _translate(spans: Values, trace_rows: Int64Array, process_maps: Values) -> Int64Array:
    """Write a message for each trace. `process_maps` has a row for each."""
    span = dict(zip(_SPAN_FIELDS, spans.fields(*_SPAN_FIELDS), strict=True))
    processes = _find_processes(span, trace_rows, process_maps.members())
    id_fields = _ids_and_links(span, trace_rows)
    kinds, tags = _take_kinds(_all_tags(span["tags"], span["tag"]), len(spans))
    duration = span["duration"]
    starts = np.maximum(_signed_nanoseconds(span["startTime"], "startTime"), 0)
    fields: list[FieldColumn] = [
        *id_fields,
        *time_fields(starts, _signed_nanoseconds(duration, "duration"), duration.kinds > NULL),
        ("events", _write_events(span["logs"])),
        ("name", checked_texts(span["operationName"], "Span", "name").payloads),
        ("kind", kinds),
        *attributes_and_status(tags, len(spans), any_error_fails=False),
    ]
    written = write_messages(spans.tree.buffer, "Span", len(spans), fields)
    origins = write_distinct_resources(processes, _resource_attributes)
    return write_traces(spans.tree, written, origins, trace_rows, len(process_maps))


def _find_processes(span: _SpanColumns, trace_rows: Int64Array, listed: Pairs) -> Values:
    """Return each span's process: the one that its trace lists under its id, or else its own."""
    wanted = Pairs(trace_rows, span["processID"], span["process"])
    # The listed names are distinct and come first, so each has its own row as its place.
    places = Pairs.concat([listed, wanted]).distinct_names()[1][len(listed) :]
    is_listed = places < len(listed)
    is_missing = ~is_listed & ~span["process"].is_truthy()
    if is_missing.any():
        (process_id,) = span["processID"][is_missing][:1].to_list()
        (span_id,) = span["spanID"][is_missing][:1].required("spanID").to_list()
        raise ValueError(f"it has no process {process_id} for {span_id}")
    return span["process"].with_rows(is_listed, listed.values[places[is_listed]])


def _resource_attributes(processes: Values) -> Pairs:
    services, tag_lists, tag_objects = processes.fields("serviceName", "tags", "tag")
    names = Pairs.named("service.name", services, services.required("serviceName").kinds > ABSENT)
    return Pairs.concat([names, _all_tags(tag_lists, tag_objects)])


def _ids_and_links(span: _SpanColumns, trace_rows: Int64Array) -> list[FieldColumn]:
    """Return the fields for the spans' own ids, their parents and their links."""
    tree = span["spanID"].tree
    count = len(trace_rows)
    reported_ids, span_ids = _read_ids(span["traceID"], span["spanID"])
    trace_ids = lengthen_ids(reported_ids, trace_rows, reported_ids, trace_rows)
    owners, references = span["references"].items()
    type_names, *target_ids = references.fields("refType", "traceID", "spanID")
    target_traces, target_spans = _read_ids(*target_ids)
    target_traces = lengthen_ids(target_traces, trace_rows[owners], reported_ids, trace_rows)
    types = np.where(type_names.kinds == ABSENT, 0, type_names.index_in(*_PARENT_REFERENCE_TYPES))

    is_in_trace = (target_traces == trace_ids[owners]).all(axis=1)
    preferred, other = (
        first_of_each_owner(owners, is_in_trace & (types == number), count)
        for number in range(len(_PARENT_REFERENCE_TYPES))
    )
    parents = np.where(preferred >= 0, preferred, other)
    has_parent = parents >= 0
    target_slices = write_ids(tree, target_spans, SPAN_ID_DIGITS)
    parent_ids = np.zeros(count, np.int64)
    parent_ids[has_parent] = target_slices[parents[has_parent]]
    is_stated = ~has_parent & span["parentSpanID"].is_truthy()
    if is_stated.any():
        stated = span["parentSpanID"][is_stated]
        parent_ids[is_stated] = write_otlp_ids(stated, "Span", "parentSpanId", SPAN_ID_DIGITS)

    # A reference that repeats the parent's is no link either.
    names_parent = has_parent[owners] & is_in_trace & (types == types[parents[owners]])
    names_parent &= target_spans[:, 1] == target_spans[parents[owners], 1]
    link_rows = np.flatnonzero(~names_parent)
    link_fields = [
        ("traceId", write_ids(tree, target_traces[link_rows], TRACE_ID_DIGITS)),
        ("spanId", target_slices[link_rows]),
    ]
    links = write_messages(tree.buffer, "Link", len(link_rows), link_fields)
    return [
        ("traceId", write_ids(tree, trace_ids, TRACE_ID_DIGITS)),
        ("spanId", write_ids(tree, span_ids, SPAN_ID_DIGITS)),
        ("parentSpanId", parent_ids),
        ("links", RepeatedField(owners[link_rows], links)),
    ]


def _read_ids(trace_ids: Values, span_ids: Values) -> tuple[Ids, Ids]:
    return (
        read_ids(trace_ids, TRACE_ID_DIGITS, "traceID"),
        read_ids(span_ids, SPAN_ID_DIGITS, "spanID"),
    )


def _take_kinds(tags: Pairs, count: int) -> tuple[Int64Array, Pairs]:
    """Return each span's kind, and the other tags. A `span.kind` that we do not know stays."""
    rows = np.flatnonzero(tags.names.index_in("span.kind") == 0)
    owners = tags.owners[rows]
    kinds = np.full(count, kind_number("internal"))
    # Of several such tags, the last is assigned last.
    kinds[owners] = read_numbers(tags.values[rows], kind_number)
    is_kept = np.ones(len(tags), np.bool_)
    is_kept[rows] = kinds[owners] < 0
    return np.maximum(kinds, 0), tags[is_kept]


def _signed_nanoseconds(values: Values, field: str) -> Nanoseconds:
    """Read times. Jaeger writes a negative one as unsigned, as for a span that never ended."""
    times = read_microseconds(values, field)
    if times.dtype == object:
        times[times >= _WRAP_AROUND // 2] -= _WRAP_AROUND
    return times


def _write_events(log_lists: Values) -> RepeatedField:
    """Write an event for each log. Its name is the text of the first field called `event`."""
    owners, logs = log_lists.items()
    if not len(logs):
        return RepeatedField(owners, owners)
    timestamps, field_lists = logs.fields("timestamp", "fields")
    pairs = _tag_pairs(field_lists)
    may_be_name = (pairs.names.index_in("event") == 0) & (pairs.values.kinds == TEXT)
    name_rows = first_of_each_owner(pairs.owners, may_be_name, len(logs))
    name_rows = name_rows[name_rows >= 0]
    fields: list[FieldColumn] = [
        time_field("timeUnixNano", read_microseconds(timestamps, "timestamp")),
        ("name", RepeatedField(pairs.owners[name_rows], pairs.values.payloads[name_rows])),
        ("attributes", write_attributes(pairs[np.delete(np.arange(len(pairs)), name_rows)])),
    ]
    return RepeatedField(owners, write_messages(logs.tree.buffer, "Event", len(logs), fields))


def _all_tags(tag_lists: Values, tag_objects: Values) -> Pairs:
    """Return the `tags` list and the `tag` object, in whose names Jaeger writes a dot as `@`."""
    if not tag_objects.is_truthy().any():
        return _tag_pairs(tag_lists)
    members = tag_objects.members()
    dotted_names = members.names.mapped(lambda name: name.replace("@", "."))
    return Pairs.concat([_tag_pairs(tag_lists), replace(members, names=dotted_names)])


def _tag_pairs(tag_lists: Values) -> Pairs:
    owners, tags = tag_lists.items()
    keys, values, type_names = tags.fields("key", "value", "type")
    names = checked_texts(keys.required("key"), "KeyValue", "key")
    types = type_names.index_in(*_TAG_TYPES)
    has_its_type = (types == _STRING) | np.where(
        types > _FLOAT, values.kinds != TEXT, values.kinds == DOUBLE
    )
    rows = np.flatnonzero(~has_its_type)
    if len(rows):
        converted, places = map_distinct(_convert_value, values[rows], type_names[rows])
        values = values.with_rows(rows, Values.from_python(tags.tree, converted)[places])
    return Pairs(owners, names, values)


def _convert_value(value: Any, type_name: Any) -> Any:
    """Give a tag's value its declared type.

    JSON writes a whole double as an integer, and some versions of Jaeger write every value as text.
    """
    declared_type = str(type_name).lower()
    if declared_type == "float64" and value is not None:
        return float(value)
    if not isinstance(value, str):
        return value
    if declared_type == "bool":
        return value.lower() == "true"
    if declared_type == "int64":
        return int(value)
    return base64.b64decode(value) if declared_type == "binary" else value
