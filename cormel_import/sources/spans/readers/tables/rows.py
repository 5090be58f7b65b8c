"""Translate many rows of a span table into OTLP's protobuf, column by column.

A column that holds no known field of a span becomes an attribute. So does a cell that cannot be
kept in its field, such as an id that is not hex.
"""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS
from cormel_import.formats.otlp.wire import Int64Array, RepeatedField
from cormel_import.formats.otlp.wire_writer import FieldColumn, write_messages
from cormel_import.sources.spans.readers.otlp_columns import (
    Nanoseconds,
    Origins,
    checked_texts,
    read_numbers,
    time_field,
    time_fields,
    write_attributes,
    write_otlp_ids,
    write_resources,
    write_traces,
)
from cormel_import.sources.spans.readers.otlp_json import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    kind_number,
)
from cormel_import.sources.spans.readers.tables.cells import (
    as_text,
    attribute_pairs,
    cells_as_texts,
    has_value,
    list_items,
    parse_collections,
    strip_zero_fraction,
)
from cormel_import.sources.spans.readers.tables.columns import Column
from cormel_import.sources.spans.readers.tables.ids import check_ids_differ, write_id_column
from cormel_import.sources.spans.readers.tables.layouts import (
    EVENT_FIELDS,
    LINK_FIELDS,
    TableLayout,
)
from cormel_import.sources.spans.readers.tables.statuses import read_statuses, says_failed
from cormel_import.sources.spans.readers.tables.times import (
    DurationParser,
    any_time_lacks_zone,
    read_times,
)
from cormel_import.sources.spans.values.columns import Pairs, Values, distinct, map_distinct
from cormel_import.sources.spans.values.tree import LIST, OBJECT

# Data Prepper and GreptimeDB give each attribute a column. The former writes a dot as `@`.
_ATTRIBUTE_COLUMN = re.compile(r"(?P<owner>span|resource)[._]attributes\.(?P<name>.+)")
# Rows that agree in these fields, and in their resource's attributes, share a resource and a scope.
_ORIGIN_FIELDS = ("resource", "service", "podname", "scopename", "scopeversion")
_EVENT_TIME_COLUMN = Column("time of an event")
# What Kubernetes adds to a service's name to name one of its pods.
_POD_SUFFIX = re.compile(r"(-[a-z0-9]{6,10})?-[a-z0-9]{5}\Z|-[0-9]+\Z")
_NO_ZONE_WARNING = (
    "its times name no zone, and are read as UTC. If the ClickHouse server has another zone, "
    "export again with SETTINGS date_time_output_format = 'iso'"
)

# Some rows' cells by field. A field that the table lacks gives absent values.
_Cells = defaultdict[str, Values]


class RowConverter:
    """Converts rows that have one layout, and remembers what can be judged only after the last."""

    def __init__(self, layout: TableLayout) -> None:
        self._layout = layout
        self._columns = dict(layout.columns)
        duration_column = self._columns.get("duration")
        self._durations = DurationParser(duration_column) if duration_column else None
        # ClickHouse writes a time as text in its server's zone, without saying which that is.
        self._has_times_without_zone = False

    def convert(self, rows: Values) -> Int64Array:
        """Write one message for rows that are objects. Raise if a row cannot be used."""
        tree = rows.tree
        # The user may name one column for two fields.
        names = list(dict.fromkeys(column.name for column in self._columns.values()))
        cells_by_name = dict(zip(names, rows.fields(*names), strict=True))
        cells: _Cells = defaultdict(lambda: Values.absent(tree, len(rows)))
        cells.update((field, cells_by_name[column.name]) for field, column in self._columns.items())
        span_columns, resource_columns = self._attribute_columns(rows, names)
        attributes = [attribute_pairs(cells["attributes"]), span_columns]
        starts = self._read_times(cells, "start")
        if self._layout.is_clickhouse and not self._has_times_without_zone:
            self._has_times_without_zone = any_time_lacks_zone(cells["start"])
        check_ids_differ(cells["spanId"], cells["parentSpanId"])
        fields: list[FieldColumn] = [
            *self._time_fields(cells, starts),
            ("status", self._write_statuses(rows, cells, attributes)),
            ("traceId", self._write_ids("traceId", cells, attributes)),
            ("spanId", self._write_ids("spanId", cells, attributes)),
            ("name", cells_as_texts(cells["name"]).payloads),
            ("kind", self._read_kinds(cells["kind"], attributes)),
            ("traceState", cells_as_texts(cells["tracestate"]).payloads),
            ("events", _write_events(cells)),
            ("links", _write_links(cells)),
            ("parentSpanId", self._write_ids("parentSpanId", cells, [])),
            ("attributes", write_attributes(Pairs.concat(attributes))),
        ]
        spans = write_messages(tree.buffer, "Span", len(rows), fields)
        origins = write_origins(cells, resource_columns.as_objects(len(rows)))
        return write_traces(tree, spans, origins, np.zeros(len(rows), np.int64), count=1)

    def warnings(self) -> list[str]:
        """Return what the table does not say, in phrases that follow its file's name."""
        warnings = [_NO_ZONE_WARNING] if self._has_times_without_zone else []
        for field in self._layout.missing_fields:
            warnings.append(
                f"no column is read as the spans' {field}. If there is one, pass "
                f"--column {field}=COLUMN"
            )
        return warnings

    def check(self) -> None:
        """Raise ValueError if the rows, taken together, could be read in two ways."""
        if self._durations:
            self._durations.check()

    def _column_name(self, field: str) -> str:
        return self._columns[field].name if field in self._columns else ""

    def _attribute_columns(self, rows: Values, field_columns: list[str]) -> tuple[Pairs, Pairs]:
        """Return the filled cells of the columns that hold no field: the span's, the resource's."""
        cells = (rows if self._layout.has_attribute_columns else rows[:0]).members()
        cells = cells[(cells.names.index_in(*field_columns) < 0) & has_value(cells.values)]
        parsed, places = map_distinct(_parse_attribute_column, cells.names)
        names = Values.from_python(rows.tree, [name for name, _ in parsed])[places]
        is_resources = np.array([is_resources for _, is_resources in parsed], np.bool_)[places]
        attributes = replace(cells, names=names)
        return attributes[~is_resources], attributes[is_resources]

    def _read_times(self, cells: _Cells, field: str) -> Nanoseconds:
        return read_times(cells[field], self._columns.get(field, Column(field)), field)

    def _time_fields(self, cells: _Cells, starts: Nanoseconds) -> list[FieldColumn]:
        if self._durations and not self._layout.uses_end:
            return time_fields(starts, *self._durations.read(cells["duration"]))
        ends = self._read_times(cells, "end")
        return [time_field("startTimeUnixNano", starts), time_field("endTimeUnixNano", ends)]

    def _write_statuses(
        self, rows: Values, cells: _Cells, attributes: list[Pairs]
    ) -> RepeatedField:
        """Write each row's status. An HTTP status is also added to `attributes`."""
        codes, messages, http_statuses = read_statuses(
            cells["status"], cells["statusMessage"], self._column_name("status")
        )
        attributes.append(http_statuses)
        for column in self._layout.other_status_columns:
            codes[says_failed(rows.field(column), column)] = ERROR
        fields = [("message", cells_as_texts(messages).payloads), ("code", codes)]
        statuses = write_messages(rows.tree.buffer, "Status", len(rows), fields)
        return RepeatedField(np.arange(len(rows)), statuses)

    def _write_ids(self, field: str, cells: _Cells, attributes: list[Pairs]) -> Int64Array:
        """Write one field's ids. A cell that is replaced by its digest is added to `attributes`."""
        digits = TRACE_ID_DIGITS if field == "traceId" else SPAN_ID_DIGITS
        is_parent = field == "parentSpanId"
        ids, digested = write_id_column(cells[field], self._column_name(field), digits, is_parent)
        attributes.append(digested)
        return ids

    def _read_kinds(self, cells: Values, attributes: list[Pairs]) -> Int64Array:
        """Return OTLP's number for each kind. An unknown kind is added to `attributes` instead."""
        kinds = read_numbers(cells, _parse_kind)
        attributes.append(Pairs.named(self._column_name("kind"), cells, kinds < 0))
        return np.maximum(kinds, 0)


def _parse_kind(cell: Any) -> int | None:
    text = as_text(strip_zero_fraction(cell)).strip() or "0"
    if text.isdecimal() and int(text) < len(SPAN_KINDS):
        return int(text)
    return kind_number(text)


def _parse_attribute_column(column: str) -> tuple[str, bool]:
    """Return the name of the attribute in a column, and whether it is the resource's."""
    match = _ATTRIBUTE_COLUMN.fullmatch(column)
    if match is None:
        return column, False
    return match["name"].replace("@", "."), match["owner"] == "resource"


def write_origins(cells: _Cells, resource_columns: Values) -> Origins:
    """Write each distinct resource with its scope. `resource_columns` has an object per row."""
    first_rows, places = distinct(resource_columns, *(cells[field] for field in _ORIGIN_FIELDS))
    maps, services, pods, scope_names, scope_versions = (
        cells[field][first_rows] for field in _ORIGIN_FIELDS
    )
    attributes = Pairs.concat(
        [
            attribute_pairs(_unwrap_resources(maps)),
            resource_columns[first_rows].all_members(),
            Pairs.named("k8s.pod.name", pods, pods.is_truthy()),
        ]
    )
    names, name_places = map_distinct(_service_name, services, pods)
    services = Values.from_python(maps.tree, names)[name_places]
    is_needed = services.is_truthy()
    is_needed[attributes.owners[attributes.names.index_in("service.name") == 0]] = False
    attributes = Pairs.concat([Pairs.named("service.name", services, is_needed), attributes])
    scope_fields = [
        ("name", cells_as_texts(scope_names).payloads),
        ("version", cells_as_texts(scope_versions).payloads),
    ]
    scopes = write_messages(maps.tree.buffer, "Scope", len(first_rows), scope_fields)
    return Origins(write_resources(attributes, len(first_rows)), places, scopes)


def _unwrap_resources(cells: Values) -> Values:
    """Return the map in each cell, or the map that it has under `attributes`, as in OTLP."""
    maps = parse_collections(cells)
    rows = np.flatnonzero(maps.kinds == OBJECT)
    inner = maps[rows].field("attributes")
    is_wrapped = inner.kinds >= LIST
    return maps.with_rows(rows[is_wrapped], inner[is_wrapped])


def _service_name(service: Any, pod: Any) -> str:
    """Return the service's name. Without one, it is derived from the pod's."""
    return as_text(service) or _POD_SUFFIX.sub("", as_text(pod))


def _write_events(cells: _Cells) -> RepeatedField:
    owners, (times, names, maps) = _zip_lists(cells, EVENT_FIELDS)
    if not len(owners):
        return RepeatedField(owners, owners)
    fields: list[FieldColumn] = [
        time_field("timeUnixNano", read_times(times, _EVENT_TIME_COLUMN, field="")),
        ("name", checked_texts(names, "Event", "name").payloads),
        ("attributes", write_attributes(attribute_pairs(maps))),
    ]
    return RepeatedField(owners, write_messages(maps.tree.buffer, "Event", len(owners), fields))


def _write_links(cells: _Cells) -> RepeatedField:
    owners, (trace_ids, span_ids, trace_states, maps) = _zip_lists(cells, LINK_FIELDS)
    if not len(owners):
        return RepeatedField(owners, owners)
    fields: list[FieldColumn] = [
        ("traceId", write_otlp_ids(trace_ids, "Link", "traceId", TRACE_ID_DIGITS)),
        ("spanId", write_otlp_ids(span_ids, "Link", "spanId", SPAN_ID_DIGITS)),
        ("traceState", checked_texts(trace_states, "Link", "traceState").payloads),
        ("attributes", write_attributes(attribute_pairs(maps))),
    ]
    return RepeatedField(owners, write_messages(maps.tree.buffer, "Link", len(owners), fields))


def _zip_lists(cells: _Cells, fields: tuple[str, ...]) -> tuple[Int64Array, list[Values]]:
    """Return the rows and the items of the parallel lists in these fields, padding shorter ones."""
    row_count = len(cells[fields[0]])
    lists = [list_items(cells[field]) for field in fields]
    lengths = [np.bincount(owners, minlength=row_count) for owners, _ in lists]
    longest = np.max(lengths, axis=0)
    columns = []
    for (owners, items), length in zip(lists, lengths, strict=True):
        padding = longest - length
        places = np.arange(len(items)) + (padding.cumsum() - padding)[owners]
        columns.append(Values.absent(items.tree, int(longest.sum())).with_rows(places, items))
    return np.repeat(np.arange(row_count), longest), columns
